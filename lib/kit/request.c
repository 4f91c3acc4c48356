/* Lists the capability requests in a descriptor. */
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "kit/capability.h"
#include "kit/expand.h"

static void free_request(void *data)
{
    SbxCapabilityRequest *request = data;
    g_free(request->path);
    g_free(request->refusal);
    g_free(request);
}

GPtrArray *sbx_requests_new(void)
{
    return g_ptr_array_new_with_free_func(free_request);
}

gboolean sbx_request_is(const SbxCapabilityRequest *request, const char *name_prefix)
{
    return request->capability && g_str_has_prefix(request->capability->name, name_prefix);
}

gboolean sbx_request_has_reference(const SbxCapabilityRequest *request)
{
    g_autofree char *text = sbx_json_print_sorted(request->config);
    return sbx_has_reference(text);
}

gboolean sbx_request_fail(const SbxCapabilityRequest *request, const char *key, GError **error,
                          const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *path = g_strconcat(request->path, key ? ".config." : NULL, key, NULL);
    return sbx_kit_fail(request->kit, path, error, "%s", problem);
}

char *sbx_request_dup_source(const SbxCapabilityRequest *request)
{
    return g_strdup_printf("%s (%s)", request->kit->reference, request->path);
}

typedef struct {
    const SbxCapabilityRequest *request;
    char *value;
} Claim;

struct SbxClaims {
    GHashTable *by_what;
    gboolean are_one_block;
    const SbxCapabilityRequest *request;
    GError **error;
};

static void free_claim(void *data)
{
    g_free(((Claim *)data)->value);
    g_free(data);
}

void sbx_claim(SbxClaims *claims, SbxClaimKind kind, const char *value, const char *what, ...)
{
    va_list arguments;
    va_start(arguments, what);
    g_autofree char *key = g_strdup_vprintf(what, arguments);
    va_end(arguments);
    const Claim *other = g_hash_table_lookup(claims->by_what, key);
    if (*claims->error || (claims->are_one_block && kind == SBX_CLAIM_SELECTED))
        return;
    if (!other) {
        g_hash_table_insert(claims->by_what, g_steal_pointer(&key),
                            g_memdup2(&(Claim){claims->request, g_strdup(value)}, sizeof(Claim)));
        return;
    }
    gboolean agrees = value && g_strcmp0(value, other->value) == 0;
    g_autofree char *first = sbx_request_dup_source(other->request);
    g_autofree char *second = sbx_request_dup_source(claims->request);
    if (claims->are_one_block && (kind == SBX_CLAIM_KEY || !agrees))
        sbx_request_fail(claims->request, NULL, claims->error, "%s is declared already, at %s", key,
                         other->request->path);
    else if (!agrees)
        sbx_error_set(claims->error, SBX_ERROR_INVALID, "the kits %s and %s conflict over %s",
                      first, second, key);
}

gboolean sbx_requests_check_claims(const GPtrArray *requests, gboolean are_one_block,
                                   GError **error)
{
    g_autoptr(GHashTable) by_what =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_claim);
    SbxClaims claims = {by_what, are_one_block, NULL, error};
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = claims.request = requests->pdata[i];
        g_autofree char *config = sbx_json_print_sorted(request->config);
        if (request->capability && !request->capability->claim)
            sbx_claim(&claims, SBX_CLAIM_KEY, "", "%s", request->capability->name);
        else if (!request->capability || sbx_request_has_reference(request))
            sbx_claim(&claims, SBX_CLAIM_KEY, "", "%s with the config %s", request->type, config);
        else
            request->capability->claim(request, &claims);
    }
    return !*error;
}

void sbx_claim_config(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *config = sbx_json_print_sorted(request->config);
    g_autofree char *value = g_strconcat(request->type, config, NULL);
    const char *name = request->capability->name;
    sbx_claim(claims, SBX_CLAIM_KEY, value, "%.*s", (int)strcspn(name, "@"), name);
}

void sbx_claim_storage(const SbxCapabilityRequest *request, SbxClaims *claims, const char *value)
{
    g_autofree char *path = sbx_request_dup_clean_path(request);
    sbx_claim(claims, SBX_CLAIM_KEY, value, "the storage at %s", path);
    if (sbx_path_is_within(path, SBX_DOCKER_FOLDER))
        sbx_claim(claims, SBX_CLAIM_SHARED, "storage", "the folder " SBX_DOCKER_FOLDER);
}

gboolean sbx_request_has_phase(const SbxCapabilityRequest *request, SbxPhase phase)
{
    const char *name = sbx_phase_get_name(phase);
    return g_strcmp0(sbx_json_get_string(request->config, "phase"), name) == 0 ||
           sbx_json_lists(request->config, "phase", name);
}

char *sbx_request_dup_clean_path(const SbxCapabilityRequest *request)
{
    const char *path = sbx_json_get_string(request->config, "path");
    return g_canonicalize_filename(path + strspn(path, "/"), "/");
}

gint64 sbx_config_get_size(JsonObject *config, const char *name)
{
    static const char units[] = "kmgt";
    char *unit = NULL;
    const char *text = sbx_json_get_string_or(config, name, NULL);
    if (!text)
        return -1;
    double bytes = g_ascii_strtod(text, &unit);
    unit += strspn(unit, " ");
    for (const char *each = *unit ? strchr(units, g_ascii_tolower(*unit)) : NULL;
         each && each >= units; each--)
        bytes *= 1024;
    return (gint64)MIN(bytes, 1e18);
}

gint64 sbx_config_get_mode(JsonObject *config)
{
    return g_ascii_strtoll(sbx_json_get_string_or(config, "mode", "-1"), NULL, 8);
}

GPtrArray *sbx_config_dup_command(JsonObject *config, const char *key)
{
    const char *line = sbx_json_get_string(config, key);
    if (!line)
        return sbx_json_dup_strings(config, key);
    GPtrArray *argv = sbx_strings_new();
    sbx_strings_add(argv, "/bin/sh", "-c", line, NULL);
    return argv;
}

void sbx_describe_service(const SbxCapabilityRequest *request, JsonObject *surface)
{
    g_autofree char *config = sbx_json_print_sorted(request->config);
    g_autofree char *digest = g_str_equal(config, "{}") ? NULL : sbx_digest_text(config);
    sbx_json_add_to_set(surface, "services", "%s%s%s", request->type, digest ? "+" : "",
                        digest ? sbx_digest_get_hex(digest) : "");
}
