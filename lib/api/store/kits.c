/* The public list of kits, and what can be learnt of it without a sandbox. */
#include "provision/loader.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "oci/reference.h"
#include "provision/built-in.h"
#include "state/variables.h"
#include "vm/bootstrap.h"

enum {
    KITS_MAX = 64,
    ARGUMENT_MAX = 64 << 10,
    SECRET_MAX = 500 << 10,
};

SbxKits *sbx_kits_new(void)
{
    SbxKits *kits = g_atomic_rc_box_new0(SbxKits);
    *kits = (SbxKits){
        sbx_strings_new(), json_object_new(), sbx_strings_new(),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref)};
    return kits;
}

static void clear_kits(void *data)
{
    SbxKits *kits = data;
    sbx_kits_set_consent_handler(kits, NULL, NULL, NULL);
    g_ptr_array_unref(kits->references);
    json_object_unref(kits->args);
    g_ptr_array_unref(kits->rejected);
    g_hash_table_unref(kits->secrets);
}

void sbx_kits_free(SbxKits *kits)
{
    if (kits)
        g_atomic_rc_box_release_full(kits, clear_kits);
}

char *sbx_kit_normalize_reference(const char *reference, GError **error)
{
    if (!sbx_check_given(reference, "the kit", error) || !reference)
        return NULL;
    if (sbx_reference_is_path(reference)) {
        g_autofree char *path = sbx_path_resolve(reference);
        if (g_utf8_validate(path, -1, NULL))
            return g_steal_pointer(&path);
    }
    g_autoptr(SbxReference) parsed = sbx_reference_parse(reference, error);
    if (parsed && parsed->tag && parsed->digest)
        return g_strdup_printf("%s/%s:%s@%s", parsed->registry, parsed->repository, parsed->tag,
                               parsed->digest);
    return parsed ? g_strdup(parsed->name) : NULL;
}

bool sbx_kits_add(SbxKits *kits, const char *reference, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gboolean is_here = reference && access(reference, F_OK) == 0;
    g_autofree char *normal =
        is_here ? g_strdup(reference) : sbx_kit_normalize_reference(reference, error);
    if (normal && kits->references->len == KITS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d kits", KITS_MAX);
    if (normal && !g_utf8_validate(reference, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the kit's path is not UTF-8");
    if (normal)
        sbx_strings_add_once(kits->references, reference);
    return normal != NULL;
}

static gboolean check_argument(const char *name, const char *value, GError **error)
{
    if (!sbx_text_matches(name, "([A-Za-z0-9._-]+\\.)?[A-Za-z_][A-Za-z0-9_]*"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a kit's argument is NAME or KIT.NAME, of letters, digits and '_'");
    return (value && strlen(value) <= ARGUMENT_MAX && g_utf8_validate(value, -1, NULL)) ||
           sbx_fail(error, SBX_ERROR_INVALID, "the argument '%s' needs UTF-8 text of up to %d KiB",
                    name, ARGUMENT_MAX >> 10);
}

bool sbx_kits_set_arg(SbxKits *kits, const char *name, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!check_argument(name, value, error))
        return false;
    json_object_set_string_member(kits->args, name, value);
    return true;
}

bool sbx_kits_read_args_file(SbxKits *kits, const char *path, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) lines = sbx_strings_new();
    g_autoptr(JsonObject) args = sbx_json_copy(kits->args);
    if (!sbx_variables_read_file(lines, path, error))
        return false;
    for (guint i = 0; i < lines->len; i++) {
        g_auto(GStrv) sides = g_strsplit(lines->pdata[i], "=", 2);
        if (!check_argument(sides[0], sides[1], error))
            return sbx_fail_prefix(error, "%s", path);
        json_object_set_string_member(args, sides[0], sides[1]);
    }
    json_object_unref(kits->args);
    kits->args = g_steal_pointer(&args);
    return true;
}

bool sbx_kits_set_build_secret(SbxKits *kits, const char *id, const void *value, size_t size,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_text_matches(id, "[A-Za-z_][A-Za-z0-9_]{0,127}") || !value || size > SECRET_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a build secret has an ID of letters, digits and '_', and up to %d KiB",
                        SECRET_MAX >> 10);
    g_hash_table_insert(kits->secrets, g_strdup(id), g_bytes_new(value, size));
    return true;
}

bool sbx_kits_reject(SbxKits *kits, const char *type, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gboolean is_known =
        sbx_text_matches(type, "(?!com\\.docker\\.sandbox/)[a-z0-9.-]+/[a-z0-9-]+@[0-9]+");
    const char *name =
        type && g_str_has_prefix(type, SBX_CAPABILITY_NAMESPACE) ? strchr(type, '/') + 1 : type;
    for (const SbxCapability *const *each = sbx_capabilities; *each; each++)
        is_known |= g_strcmp0((*each)->name, name) == 0;
    if (is_known)
        sbx_strings_add_once(kits->rejected, type);
    return is_known ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "'%s' is not a capability's type, such as ssh-agent@1", type ? type : "");
}

static gboolean set_pull(SbxPull *field, SbxPull pull, GError **error)
{
    if (pull != SBX_PULL_MISSING && pull != SBX_PULL_ALWAYS && pull != SBX_PULL_NEVER)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown way to pull: %d", pull);
    *field = pull;
    return TRUE;
}

bool sbx_kits_set_pull(SbxKits *kits, SbxPull pull, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return set_pull(&kits->pull, pull, error);
}

bool sbx_spec_set_pull(SbxSpec *spec, SbxPull pull, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return set_pull(&spec->pull, pull, error);
}

void sbx_kits_set_consent_handler(SbxKits *kits, SbxConsentFunc handler, void *user_data,
                                  SbxDestroyFunc destroy)
{
    if (kits->destroy_consent_data)
        kits->destroy_consent_data(kits->consent_data);
    kits->consent = handler;
    kits->consent_data = user_data;
    kits->destroy_consent_data = destroy;
}

void sbx_spec_set_kits(SbxSpec *spec, SbxKits *kits)
{
    g_autoptr(SbxKits) earlier = spec->kits;
    spec->kits = kits ? g_atomic_rc_box_acquire(kits) : NULL;
}

bool sbx_spec_set_image(SbxSpec *spec, const char *image, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const char *built_in = sbx_boot_image_get_name(image);
    char *name = built_in ? g_strdup(built_in) : sbx_kit_normalize_reference(image, error);
    if (!name)
        return false;
    g_free(spec->image);
    spec->image = name;
    return true;
}

char *sbx_kits_inspect(SbxClient *client, const char *reference, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxLoader) loader = sbx_check_given(reference, "the kit", error)
                                      ? sbx_loader_new(client, NULL, TRUE, cancel, error)
                                      : NULL;
    g_autoptr(SbxKit) kit = loader ? sbx_loader_open(loader, reference, error) : NULL;
    if (!kit)
        return NULL;
    g_autoptr(GPtrArray) requests = sbx_requests_new();
    sbx_requests_add(requests, kit, kit->descriptor);
    for (guint i = 0; i < requests->len; i++) {
        const SbxRequest *request = requests->pdata[i];
        if (!request->capability || !request->capability->apply)
            sbx_strings_add_printf(kit->warnings, "%s: libsandbox does not give %s, so a launch %s",
                                   request->path, request->type,
                                   request->is_optional ? "skips it" : "is refused");
    }
    g_autoptr(JsonObject) object = json_object_new();
    json_object_set_string_member(object, "reference", reference);
    json_object_set_string_member(object, "name", kit->stem);
    sbx_json_copy_members(object, kit->descriptor, "kind");
    json_object_set_string_member(object, "digest", kit->image ? kit->image->digest : NULL);
    json_object_set_object_member(object, "descriptor", json_object_ref(kit->descriptor));
    sbx_json_set_strings(object, "warnings", sbx_strv(kit->warnings));
    return sbx_json_print_object(object);
}

static JsonObject *resolve(SbxClient *client, const SbxKits *kits, SbxResolveMode mode,
                           SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxLoader) loader = sbx_loader_new(client, kits, TRUE, cancel, error);
    g_autoptr(GPtrArray) opened = sbx_kit_list_new();
    for (guint i = 0; loader && i < kits->references->len; i++) {
        const char *reference = kits->references->pdata[i];
        g_autoptr(JsonObject) agent = sbx_data_find("agents.json", reference, "agent", NULL);
        SbxKit *kit = agent ? sbx_built_in_describe(reference, error)
                            : sbx_loader_open(loader, reference, error);
        if (kit)
            g_ptr_array_add(opened, kit);
        if (!kit || !sbx_loader_build(loader, kit, error))
            return NULL;
    }
    g_autoptr(SbxResolution) resolution =
        loader ? sbx_resolve(&(SbxResolveInput){mode, opened, kits->args, kits->rejected}, error)
               : NULL;
    if (!resolution)
        return NULL;
    JsonObject *object = json_object_new();
    sbx_resolution_describe(resolution, object);
    json_object_set_object_member(object, "plan", json_object_ref(resolution->plan));
    return object;
}

char *sbx_kits_resolve(SbxClient *client, const SbxKits *kits, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) object = resolve(client, kits, SBX_RESOLVE_COMPOSE, cancel, error);
    return object ? sbx_json_print_object(object) : NULL;
}

char *sbx_kits_describe_grants(SbxClient *client, const SbxKits *kits, SbxCancel *cancel,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) object = resolve(client, kits, SBX_RESOLVE_SURVEY, cancel, error);
    return object ? sbx_json_print_object(sbx_json_get_object(object, "surface")) : NULL;
}

char *sbx_kits_diff_grants(const char *granted, const char *wanted, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) before = sbx_json_parse(granted ? granted : "", error);
    g_autoptr(JsonObject) after = before ? sbx_json_parse(wanted ? wanted : "", error) : NULL;
    g_autoptr(JsonArray) rows = after ? sbx_surface_diff(before, after) : NULL;
    return rows ? sbx_json_print_array(rows) : NULL;
}
