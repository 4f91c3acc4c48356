/* Storing, listing and removing secrets. */
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "secret/helper.h"
#include "secret/store.h"

enum {
    SHORT_VALUE = 8
};

static char *find_store(const SbxClient *client, const SbxSandbox *scope, GError **error)
{
    if (scope ? !sbx_sandbox_check_exists(scope, error)
              : !sbx_dir_make(client->paths->state, 0700, error))
        return NULL;
    return sbx_secret_store_path(client->paths, scope ? scope->folder : NULL);
}

static void tell_sandboxes(SbxClient *client, const SbxSandbox *scope, SbxCancel *cancel)
{
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, scope, NULL);
    if (sandboxes)
        g_ptr_array_unref(
            sbx_control_ask_each(sandboxes, SBX_MSG_RELOAD, "will follow when it goes on", cancel));
}

static gboolean check_secret(const SbxSecret *secret, GError **error)
{
    if (!secret->value && !secret->command)
        return sbx_fail(error, SBX_ERROR_INVALID, "the secret '%s' has no value and no command",
                        secret->name);
    return secret->service || secret->hosts->len > 0 ||
           sbx_fail(error, SBX_ERROR_INVALID, "the secret '%s' needs the hosts that are to get it",
                    secret->name);
}

/* A subscription's token would be refused as an API key. */
static char *choose_name(const SbxSecret *secret)
{
    const SbxSignIn *sign_in = secret->kind == SBX_SECRET_KEY ? secret->service->sign_in : NULL;
    gboolean is_token = sign_in && sign_in->token_prefix && secret->value &&
                        g_str_has_prefix(secret->value, sign_in->token_prefix);
    return g_strconcat(secret->name, is_token ? SBX_OAUTH_SUFFIX : "", NULL);
}

static void tell_if_outranked(SbxClient *client, const char *store, const char *name)
{
    g_autofree char *other = g_strconcat(name, SBX_OAUTH_SUFFIX, NULL);
    g_autoptr(SbxSecret) sign_in = sbx_secret_store_read(store, other, NULL);
    g_autofree char *notice = g_strdup_printf("commands get the sign-in '%s' instead of this key, "
                                              "until you remove it with `sbx secret rm`",
                                              other);
    if (sign_in && !sign_in->is_auxiliary && !sign_in->service->sign_in->keeps_key)
        sbx_report_notice(&client->reporter, notice);
}

/* Returns it as it is stored. */
static SbxSecret *store_secret(SbxClient *client, const char *store, const SbxSecret *secret,
                               guint32 flags, SbxCancel *cancel, GError **error)
{
    g_autofree char *name = choose_name(secret);
    g_autoptr(JsonObject) encoded = sbx_secret_encode(secret);
    g_autofree char *text = sbx_json_print_line(encoded);
    SbxMessage *request = sbx_secret_helper_new_request(SBX_MSG_STORE, store, name);
    sbx_message_set_text(request, SBX_KEY_SECRET, text);
    sbx_message_set_number(request, SBX_KEY_FLAGS, flags);
    sbx_message_set_number(request, SBX_KEY_KEEPS_STAND_IN, !secret->has_own_stand_in);
    g_autoptr(SbxMessage) done =
        sbx_secret_helper_ask(client->paths, request, secret->value, cancel, error);
    if (!done && !sbx_error_is(*error, SBX_ERROR_EXISTS))
        sbx_error_add_prefix(error, "cannot store the secret '%s'", name);
    if (!done)
        return NULL;
    if (*sbx_message_get_text(done, SBX_KEY_NOTICE))
        sbx_report_notice(&client->reporter, sbx_message_get_text(done, SBX_KEY_NOTICE));
    if (secret->value && strlen(secret->value) < SHORT_VALUE)
        sbx_report_notice(&client->reporter, "the value is short, and wherever its hosts' answers "
                                             "happen to have that text, it will be replaced");
    if (secret->service && secret->service->definition)
        sbx_report_printf(
            &client->reporter,
            "'%s' is not a built-in service, so only a kit that asks for it by that name gets it",
            secret->service->name);
    tell_if_outranked(client, store, name);
    SbxSecret *stored = sbx_secret_store_read(store, name, NULL);
    if (!stored)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "the secret '%s' was removed meanwhile", name);
    return stored;
}

char *sbx_secrets_store(SbxClient *client, SbxSandbox *scope, const SbxSecret *secret,
                        uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(secret, "the secret", error) || !secret ||
        !sbx_check_flags(flags, SBX_STORE_REPLACE | SBX_STORE_NO_VERIFY | SBX_STORE_SHOW_ERROR,
                         error) ||
        !check_secret(secret, error))
        return NULL;
    g_autofree char *store = find_store(client, scope, error);
    g_autoptr(SbxSecret) stored =
        store ? store_secret(client, store, secret, flags, cancel, error) : NULL;
    if (!stored)
        return NULL;
    tell_sandboxes(client, scope, cancel);
    g_autoptr(JsonObject) row = sbx_secret_describe(stored, scope ? scope->name : NULL);
    return sbx_json_print_object(row);
}

static const char *get_variable(const char *name)
{
    const char *value = g_getenv(name);
    /* A variable may hold our own stand-in, as it does after `sbx proxy env`. */
    return value && *value && !g_str_has_suffix(value, SBX_STAND_IN) ? value : NULL;
}

/* The secret of that name as the caller's variables give it, or NULL. */
static SbxSecret *find_in_variables(const char *name, const char **variable)
{
    g_autoptr(SbxSecret) secret = sbx_secret_new_named(name);
    const GPtrArray *names = secret->kind == SBX_SECRET_SIGN_IN
                                 ? secret->service->sign_in->variables
                                 : secret->service->variables;
    for (guint i = 0; !secret->value && i < names->len; i++) {
        const char *value = get_variable(*variable = names->pdata[i]);
        if (secret->kind != SBX_SECRET_AWS && value)
            sbx_secret_set_value(secret, value, strlen(value), NULL);
        else if (value && i == 0 && get_variable(names->pdata[1]))
            secret->value = g_strjoin(" ", value, get_variable(names->pdata[1]),
                                      get_variable("AWS_SESSION_TOKEN"), NULL);
    }
    return secret->value ? g_steal_pointer(&secret) : NULL;
}

static gboolean import_one(SbxClient *client, const char *store, const char *wanted, guint32 flags,
                           JsonArray *rows, SbxCancel *cancel, GError **error)
{
    const char *variable = NULL;
    g_autoptr(SbxSecret) secret = find_in_variables(wanted, &variable);
    if (!secret)
        return TRUE;
    g_autofree char *name = choose_name(secret);
    g_autoptr(SbxSecret) old =
        flags & SBX_STORE_REPLACE ? NULL : sbx_secret_store_read(store, name, NULL);
    gboolean stores = !old && !(flags & SBX_STORE_DRY_RUN);
    g_autoptr(SbxSecret) stored =
        stores ? store_secret(client, store, secret, flags, cancel, error) : NULL;
    JsonObject *row = sbx_json_append_object(rows);
    json_object_set_string_member(row, "name", name);
    json_object_set_string_member(row, "variable", variable);
    json_object_set_string_member(row, "result",
                                  old       ? "exists"
                                  : !stores ? "found"
                                  : stored  ? "stored"
                                            : "invalid");
    if (*error && sbx_error_is(*error, SBX_ERROR_INVALID)) {
        sbx_report_notice(&client->reporter, (*error)->message);
        g_clear_error(error);
    }
    return !*error;
}

char *sbx_secrets_import(SbxClient *client, SbxSandbox *scope, const char *name, uint32_t flags,
                         SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    const SbxService *only = name ? sbx_service_find(name, error) : NULL;
    g_autofree char *store =
        (only || !name) && sbx_check_flags(flags, SBX_STORE_REPLACE | SBX_STORE_DRY_RUN, error)
            ? find_store(client, scope, error)
            : NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    for (const SbxService *service = sbx_services_list(); store && !*error && service->name;
         service++) {
        g_autofree char *sign_in = g_strconcat(service->name, SBX_OAUTH_SUFFIX, NULL);
        if ((!only || only == service) &&
            import_one(client, store, service->name, flags, rows, cancel, error) &&
            service->sign_in)
            import_one(client, store, sign_in, flags, rows, cancel, error);
    }
    if (json_array_get_length(rows) > 0 && !(flags & SBX_STORE_DRY_RUN))
        tell_sandboxes(client, scope, cancel);
    return *error ? NULL : sbx_json_print_array(rows);
}

static gboolean list_store(JsonArray *rows, const SbxClient *client, const SbxSandbox *scope,
                           GError **error)
{
    g_autofree char *store = sbx_secret_store_path(client->paths, scope ? scope->folder : NULL);
    g_autoptr(GPtrArray) secrets = sbx_secret_store_list(store, error);
    for (guint i = 0; secrets && i < secrets->len; i++)
        json_array_add_object_element(
            rows, sbx_secret_describe(secrets->pdata[i], scope ? scope->name : NULL));
    return secrets != NULL;
}

char *sbx_secrets_list(SbxClient *client, SbxSandbox *scope, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonArray) rows = json_array_new();
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, scope, error);
    gboolean is_whole = sandboxes && list_store(rows, client, NULL, error);
    for (guint i = 0; is_whole && i < sandboxes->len; i++)
        is_whole = list_store(rows, client, sandboxes->pdata[i], error);
    return is_whole ? sbx_json_print_array(rows) : NULL;
}

char *sbx_secrets_list_services(void)
{
    g_autoptr(JsonArray) rows = json_array_new();
    for (const SbxService *service = sbx_services_list(); service->name; service++) {
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "name", service->name);
        sbx_json_set_strings(row, "variables", sbx_strv(service->variables));
        sbx_json_set_strings(row, "hosts", sbx_strv(service->hosts));
        json_object_set_boolean_member(row, "oauth", service->sign_in != NULL);
    }
    return sbx_json_print_array(rows);
}

bool sbx_secrets_remove(SbxClient *client, SbxSandbox *scope, const char *given, SbxCancel *cancel,
                        SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *name = sbx_secret_normalize_name(given, error);
    g_autofree char *store = name ? find_store(client, scope, error) : NULL;
    if (!store)
        return false;
    g_autoptr(SbxMessage) done = sbx_secret_helper_ask(
        client->paths, sbx_secret_helper_new_request(SBX_MSG_REMOVE, store, name), NULL, cancel,
        error);
    tell_sandboxes(client, scope, cancel);
    return done != NULL;
}
