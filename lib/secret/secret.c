#include "secret/secret.h"
#include "base/error.h"
#include "base/text.h"
#include "policy/pattern.h"
#include "secret/wipe.h"

#include <sys/random.h>

#define USUAL_STAND_IN "sbx-cs-{rand}"
#define NEEDED_VARIABLES                                                                           \
    "^(PATH|HOME|USER|SHELL|TERM|LANG|TMPDIR|LD_.*|(?i:(https?|no)_proxy)|SSL_CERT_FILE|"          \
    "SSH_AUTH_SOCK|IS_SANDBOX|SANDBOX_(NAME|ID)|WORKSPACE_DIR)\\z"
#define REFRESH_MAX_MS ((guint64)30 * 24 * 3600 * 1000)

enum {
    USUAL_REFRESH_MS = 55 * 60 * 1000,
    RANDOM_LETTERS = 24,
    NAME_MAX_BYTES = 128,
    HEADERS_MAX = 32,
};

char *sbx_random_letters(gsize count)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
    char *text = g_malloc0(count + 1);
    if (getentropy(text, count) < 0)
        g_error("the kernel gives no random bytes");
    for (gsize i = 0; i < count; i++)
        text[i] = letters[(guchar)text[i] % strlen(letters)];
    return text;
}

static const SbxService *find_service(const char *name, gboolean *is_sign_in)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    *is_sign_in = g_str_has_suffix(lower, SBX_OAUTH_SUFFIX);
    if (*is_sign_in)
        *strrchr(lower, '.') = '\0';
    const SbxService *service = sbx_service_find(lower, NULL);
    /* A name that could be a variable's is taken for that. */
    g_autoptr(JsonObject) unknown_endpoint = *is_sign_in ? json_object_new() : NULL;
    if (!service && (*is_sign_in || strchr(lower, '-')) && sbx_service_name_is_valid(lower))
        return sbx_service_define(lower, unknown_endpoint);
    return service && (service->sign_in || !*is_sign_in) ? service : NULL;
}

char *sbx_secret_normalize_name(const char *name, GError **error)
{
    gboolean is_sign_in = FALSE;
    if (!sbx_check_given(name, "the secret's name", error))
        return NULL;
    if (find_service(name, &is_sign_in))
        return g_ascii_strdown(name, -1);
    if (strlen(name) <= NAME_MAX_BYTES &&
        g_regex_match_simple("^[A-Za-z_][A-Za-z0-9_]*\\z", name, G_REGEX_RAW, 0))
        return g_strdup(name);
    sbx_error_set(error, SBX_ERROR_INVALID,
                  "a secret is named for a service, or for a variable of up to %d letters, digits "
                  "and '_'",
                  NAME_MAX_BYTES);
    return NULL;
}

void sbx_secret_set_service(SbxSecret *secret, const SbxService *service, gboolean is_sign_in)
{
    secret->service = service;
    secret->kind = is_sign_in       ? SBX_SECRET_SIGN_IN
                   : service->signs ? SBX_SECRET_AWS
                                    : SBX_SECRET_KEY;
    secret->in_query |= service->in_query;
    g_free(secret->stand_in);
    secret->stand_in = g_strdup(is_sign_in ? service->sign_in->access : SBX_STAND_IN);
}

SbxSecret *sbx_secret_new_named(const char *name)
{
    gboolean is_sign_in = FALSE;
    const SbxService *service = find_service(name, &is_sign_in);
    SbxSecret *secret = g_new(SbxSecret, 1);
    *secret = (SbxSecret){.name = g_strdup(name),
                          .kind = SBX_SECRET_CUSTOM,
                          .hosts = sbx_strings_new(),
                          .headers = sbx_strings_new(),
                          .refresh_ms = USUAL_REFRESH_MS};
    if (service)
        sbx_secret_set_service(secret, service, is_sign_in);
    return secret;
}

static SbxSecret *new_with_flags(const char *name, guint32 flags)
{
    SbxSecret *secret = sbx_secret_new_named(name);
    secret->in_query |= (flags & SBX_SECRET_IN_QUERY) != 0;
    secret->in_body = (flags & SBX_SECRET_IN_BODY) != 0;
    return secret;
}

SbxSecret *sbx_secret_new(const char *name, uint32_t flags, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const SbxService *service =
        sbx_check_given(name, "the service", error) &&
                sbx_check_flags(flags, SBX_SECRET_OAUTH | SBX_SECRET_IN_QUERY | SBX_SECRET_IN_BODY,
                                error)
            ? sbx_service_find(name, sbx_service_name_is_valid(name) ? NULL : error)
            : NULL;
    if (!service && !*error)
        service = sbx_service_define(name, NULL);
    if (!service)
        return NULL;
    if (flags & SBX_SECRET_OAUTH && !service->sign_in && !service->definition) {
        sbx_error_set(error, SBX_ERROR_INVALID, "%s has no OAuth sign-in", service->name);
        return NULL;
    }
    /* That stand-in is a plain word, which any text may hold. */
    if (flags & SBX_SECRET_IN_BODY) {
        sbx_error_set(error, SBX_ERROR_INVALID, "only a custom secret can go in a body");
        return NULL;
    }
    g_autofree char *whole =
        g_strconcat(service->name, flags & SBX_SECRET_OAUTH ? SBX_OAUTH_SUFFIX : "", NULL);
    SbxSecret *secret = new_with_flags(whole, flags);
    if (!secret->service)
        sbx_secret_set_service(secret, service, FALSE);
    return secret;
}

static char *fill_stand_in(const char *pattern)
{
    g_autofree char *letters = sbx_random_letters(RANDOM_LETTERS);
    GString *text = g_string_new(pattern);
    g_string_replace(text, "{rand}", letters, 0);
    return g_string_free(text, FALSE);
}

SbxSecret *sbx_secret_new_custom(const char *variable, uint32_t flags, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *name = sbx_secret_normalize_name(variable, error);
    if (!name || !sbx_check_flags(flags, SBX_SECRET_IN_QUERY | SBX_SECRET_IN_BODY, error))
        return NULL;
    g_autoptr(SbxSecret) secret = new_with_flags(name, flags);
    if (secret->service) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "'%s' is a service's name; a variable's is letters, digits and '_'", name);
        return NULL;
    }
    if (g_regex_match_simple(NEEDED_VARIABLES, name, G_REGEX_RAW, 0)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "commands need their own %s", name);
        return NULL;
    }
    secret->stand_in = fill_stand_in(USUAL_STAND_IN);
    return g_steal_pointer(&secret);
}

void sbx_secret_free(SbxSecret *secret)
{
    if (!secret)
        return;
    sbx_wipe(secret->value);
    g_free(secret->name);
    g_free(secret->stand_in);
    g_ptr_array_unref(secret->hosts);
    g_ptr_array_unref(secret->headers);
    g_free(secret->command);
    g_free(secret->path);
    g_free(secret->keyring_item);
    g_clear_error(&secret->problem);
    g_clear_pointer(&secret->plan, sbx_plan_unref);
    g_clear_pointer(&secret->granted_hosts, g_ptr_array_unref);
    g_free(secret);
}

bool sbx_secret_add_hosts(SbxSecret *secret, const char *hosts, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(hosts, "the hosts", error))
        return false;
    g_auto(GStrv) given = sbx_text_split_list(hosts);
    g_autoptr(GPtrArray) checked = sbx_strings_new();
    if (!*given)
        return sbx_fail(error, SBX_ERROR_INVALID, "the list of hosts is empty");
    if (secret->hosts->len + g_strv_length(given) > SBX_SECRET_HOSTS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d hosts", SBX_SECRET_HOSTS_MAX);
    for (char **each = given; *each; each++) {
        SbxPattern pattern;
        if (!sbx_pattern_parse(&pattern, *each, error))
            return false;
        if (pattern.kind == SBX_MATCH_ANY)
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "a secret for every host would be no secret; name its hosts");
        g_ptr_array_add(checked, sbx_pattern_print(&pattern));
    }
    for (guint i = 0; i < checked->len; i++)
        sbx_strings_add_once(secret->hosts, checked->pdata[i]);
    return true;
}

bool sbx_secret_add_header(SbxSecret *secret, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!name || !g_regex_match_simple("^[A-Za-z0-9_.-]{1,128}\\z", name, G_REGEX_RAW, 0))
        return sbx_fail(error, SBX_ERROR_INVALID, "give a header's name alone, such as X-Api-Key");
    if (secret->headers->len == HEADERS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d headers", HEADERS_MAX);
    g_autofree char *lower = g_ascii_strdown(name, -1);
    if (sbx_text_is_one_of(lower, SBX_FRAMING_HEADERS))
        return sbx_fail(error, SBX_ERROR_INVALID, "the header %s cannot carry a secret", name);
    sbx_strings_add_once(secret->headers, lower);
    return true;
}

/* A stand-in must read the same in a header, a URL and JSON. */
static gboolean is_stand_in(const char *text)
{
    return text && g_regex_match_simple("^[A-Za-z0-9._~-]{12,256}\\z", text, G_REGEX_RAW, 0);
}

bool sbx_secret_set_stand_in(SbxSecret *secret, const char *pattern, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *text = pattern ? fill_stand_in(pattern) : NULL;
    if (secret->service)
        return sbx_fail(error, SBX_ERROR_INVALID, "a service's stand-in is fixed");
    if (!text || !is_stand_in(text) || strstr(text, SBX_STAND_IN))
        return sbx_fail(
            error, SBX_ERROR_INVALID,
            "a stand-in has 12 to 256 letters, digits and . _ ~ -, and not the words " SBX_STAND_IN
            "; {rand} gives %d letters",
            RANDOM_LETTERS);
    g_free(secret->stand_in);
    secret->stand_in = g_steal_pointer(&text);
    secret->has_own_stand_in = TRUE;
    return true;
}

bool sbx_secret_set_value(SbxSecret *secret, const void *value, size_t size, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (size > SBX_SECRET_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the value is over the limit of %d KiB",
                        SBX_SECRET_MAX >> 10);
    sbx_autowipe char *given = sbx_text_decode(value ? value : "", value ? size : 0, error);
    if (!given)
        return sbx_fail_prefix(error, "the value");
    const char *start = g_strchomp(given) + strspn(given, " \t\r\n");
    if (!*start)
        return sbx_fail(error, SBX_ERROR_INVALID, "the value is empty");
    sbx_wipe(secret->value);
    secret->value = g_strdup(start);
    g_clear_pointer(&secret->command, g_free);
    return true;
}

static gboolean set_command(SbxSecret *secret, const char *command, GError **error)
{
    if (!command || !*command || strlen(command) > SBX_SECRET_MAX / 8 ||
        !g_utf8_validate(command, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "the command must be UTF-8 text of up to %d KiB",
                        SBX_SECRET_MAX / 8 >> 10);
    g_free(secret->command);
    secret->command = g_strdup(command);
    sbx_wipe_clear(&secret->value);
    return TRUE;
}

bool sbx_secret_set_command(SbxSecret *secret, const char *command, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return set_command(secret, command, error);
}

bool sbx_secret_set_reference(SbxSecret *secret, const char *reference, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const char *given = reference ? reference : "";
    const char *reader =
        g_str_has_prefix(given, "op://") ? "op read"
        : g_str_has_prefix(given, "arn:")
            ? "aws secretsmanager get-secret-value --query SecretString --output text --secret-id"
            : NULL;
    if (!reader)
        return sbx_fail(error, SBX_ERROR_INVALID, "a reference begins with op:// or arn:");
    g_autofree char *quoted = g_shell_quote(given);
    g_autofree char *command = g_strjoin(" ", reader, quoted, NULL);
    return set_command(secret, command, error);
}

bool sbx_secret_set_refresh_ms(SbxSecret *secret, uint64_t ms, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (ms > REFRESH_MAX_MS)
        return sbx_fail(error, SBX_ERROR_INVALID, "a command's output is kept for 30 days at most");
    secret->refresh_ms = (gint64)ms;
    return true;
}

const GPtrArray *sbx_secret_get_hosts(const SbxSecret *secret)
{
    if (secret->granted_hosts)
        return secret->granted_hosts;
    if (!secret->service || secret->hosts->len > 0)
        return secret->hosts;
    return secret->kind == SBX_SECRET_SIGN_IN && secret->service->sign_in->hosts
               ? secret->service->sign_in->hosts
               : secret->service->hosts;
}

gboolean sbx_secret_takes_header(const SbxSecret *secret, const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_strv_contains(sbx_strv(secret->headers), lower) ||
           (secret->service ? g_strv_contains(sbx_strv(secret->service->headers), lower)
                            : secret->headers->len == 0);
}

static gboolean decode_list(JsonObject *stored, const char *name, GPtrArray *into)
{
    g_autoptr(GPtrArray) list = sbx_json_dup_strings(stored, name);
    if (list)
        sbx_strings_add_all(into, sbx_strv(list));
    return list != NULL;
}

gboolean sbx_secret_decode(SbxSecret *secret, JsonObject *stored)
{
    const char *stand_in = sbx_json_get_string(stored, "stand_in");
    if (!is_stand_in(stand_in) || !decode_list(stored, "hosts", secret->hosts) ||
        !decode_list(stored, "headers", secret->headers))
        return FALSE;
    JsonObject *definition = sbx_json_get_object(stored, "service");
    gboolean is_sign_in = secret->kind == SBX_SECRET_SIGN_IN;
    if (definition && (!secret->service || secret->service->definition) &&
        is_sign_in == (sbx_json_get_object(definition, "oauth") != NULL))
        sbx_secret_set_service(
            secret,
            sbx_service_define(secret->service ? secret->service->name : secret->name,
                               sbx_json_get_object(definition, "oauth")),
            is_sign_in);
    if (!secret->service)
        secret->stand_in = g_strdup(stand_in);
    secret->in_query = sbx_json_get_bool(stored, "query", FALSE);
    secret->in_body = sbx_json_get_bool(stored, "body", FALSE);
    secret->is_auxiliary = sbx_json_get_bool(stored, "auxiliary", FALSE);
    secret->command = g_strdup(sbx_json_get_string(stored, "command"));
    secret->refresh_ms =
        CLAMP(sbx_json_get_int(stored, "refresh_ms", 0), 0, (gint64)REFRESH_MAX_MS);
    secret->keyring_item = g_strdup(sbx_json_get_string(stored, "keyring_item"));
    for (guint i = 0; i < secret->hosts->len; i++)
        if (!sbx_pattern_parse(&(SbxPattern){0}, secret->hosts->pdata[i], NULL))
            return FALSE;
    return TRUE;
}

static JsonObject *encode_shared(const SbxSecret *secret, const GPtrArray *hosts,
                                 const GPtrArray *headers)
{
    JsonObject *object = json_object_new();
    json_object_set_string_member(object, "name", secret->name);
    json_object_set_string_member(object, "stand_in", secret->stand_in);
    sbx_json_set_strings(object, "hosts", sbx_strv(hosts));
    sbx_json_set_strings(object, "headers", sbx_strv(headers));
    json_object_set_boolean_member(object, "query", secret->in_query);
    json_object_set_boolean_member(object, "body", secret->in_body);
    if (secret->command)
        json_object_set_int_member(object, "refresh_ms", secret->refresh_ms);
    else
        json_object_set_null_member(object, "refresh_ms");
    return object;
}

JsonObject *sbx_secret_encode(const SbxSecret *secret)
{
    JsonObject *stored = encode_shared(secret, secret->hosts, secret->headers);
    if (secret->service && secret->service->definition)
        json_object_set_object_member(stored, "service",
                                      sbx_json_copy(secret->service->definition));
    if (secret->is_auxiliary)
        json_object_set_boolean_member(stored, "auxiliary", TRUE);
    json_object_set_string_member(stored, "command", secret->command);
    json_object_set_string_member(stored, "keyring_item", secret->keyring_item);
    return stored;
}

JsonObject *sbx_secret_describe(const SbxSecret *secret, const char *sandbox)
{
    static const char *const kinds[] = {"key", "oauth", "aws", "custom"};
    const SbxService *service = secret->service;
    g_autoptr(GPtrArray) headers = sbx_strings_new();
    sbx_strings_add_all(headers, service ? sbx_strv(service->headers) : NULL);
    sbx_strings_add_all(headers, sbx_strv(secret->headers));
    JsonObject *row = encode_shared(secret, sbx_secret_get_hosts(secret), headers);
    json_object_set_string_member(row, "sandbox", sandbox);
    json_object_set_string_member(row, "kind", kinds[secret->kind]);
    sbx_json_set_strings(row, "variables",
                         !service ? (const char *[]){secret->name, NULL}
                         : secret->kind == SBX_SECRET_SIGN_IN
                             ? sbx_strv(service->sign_in->variables)
                             : sbx_strv(service->variables));
    json_object_set_string_member(row, "source",
                                  secret->problem        ? NULL
                                  : secret->command      ? "command"
                                  : secret->keyring_item ? "keyring"
                                                         : "file");
    json_object_set_string_member(row, "problem",
                                  secret->problem ? secret->problem->message : NULL);
    return row;
}
