/* Stores and refreshes OAuth sign-ins. */
#include <string.h>

#include "base/error.h"
#include "programs/secret-helper/secret-helper.h"
#include "secret/jwt.h"
#include "secret/tokens.h"

enum {
    DUE_SECONDS = 60,
    /* Whoever asks again this soon had the token before, or cannot be helped by another. */
    REST_SECONDS = 10,
    LIFETIME_MAX_SECONDS = 365 * 24 * 3600,
};

static gint64 now(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

/* A refresh's answer may leave out what has not changed. */
static void take_answer(JsonObject *sign_in, JsonObject *answer)
{
    JsonObject *tokens = sbx_json_get_object(sign_in, "tokens");
    g_autoptr(GList) names = json_object_get_members(answer);
    for (GList *name = names; name; name = name->next)
        if (!json_object_get_null_member(answer, name->data))
            json_object_set_member(tokens, name->data, json_object_dup_member(answer, name->data));
    gint64 seconds = sbx_json_get_int(answer, "expires_in", -1);
    json_object_set_int_member(sign_in, "expires_at",
                               seconds >= 0 ? now() + MIN(seconds, LIFETIME_MAX_SECONDS)
                                            : sbx_jwt_get_expiry(sbx_tokens_get_access(answer)));
}

char *sbx_sign_in_begin(const char *given, SbxMessage *request, GError **error)
{
    const char *client_id = sbx_message_get_text(request, SBX_KEY_CLIENT_ID);
    const char *client_secret = sbx_message_get_text(request, SBX_KEY_CLIENT_SECRET);
    g_autoptr(JsonObject) answer = *given == '{' ? sbx_json_parse(given, NULL) : json_object_new();
    if (*given != '{')
        json_object_set_string_member(answer, "access_token", given);
    if (!sbx_tokens_get_access(answer)) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "a sign-in is a token, or JSON with an \"access_token\"");
        return NULL;
    }
    g_autoptr(JsonObject) sign_in = json_object_new();
    sbx_json_add_object(sign_in, "tokens");
    take_answer(sign_in, answer);
    json_object_set_string_member(
        sign_in, "client_id", *client_id ? client_id : sbx_json_get_string(answer, "client_id"));
    json_object_set_string_member(sign_in, "client_secret",
                                  *client_secret ? client_secret
                                                 : sbx_json_get_string(answer, "client_secret"));
    json_object_set_boolean_member(sign_in, "as_form",
                                   sbx_message_get_number(request, SBX_KEY_AS_FORM) != 0);
    return sbx_json_print_line(sign_in);
}

/* Returns seconds. A token with no known expiry is taken to last. */
static gint64 get_time_left(JsonObject *sign_in)
{
    gint64 end = sbx_json_get_int(sign_in, "expires_at", 0);
    return end > 0 ? MIN(end - now(), LIFETIME_MAX_SECONDS) : LIFETIME_MAX_SECONDS;
}

static gboolean is_spent(JsonObject *sign_in)
{
    return !sign_in || sbx_json_get_bool(sign_in, "refused", FALSE) ||
           (get_time_left(sign_in) <= 0 &&
            !sbx_tokens_get_refresh(sbx_json_get_object(sign_in, "tokens")));
}

gboolean sbx_sign_in_is_spent(const char *value)
{
    g_autoptr(JsonObject) sign_in = sbx_json_parse(value, NULL);
    return is_spent(sign_in);
}

gboolean sbx_sign_in_unpack(const SbxService *service, const char *value, SbxMessage *answer,
                            GError **error)
{
    g_autoptr(JsonObject) sign_in = sbx_json_parse(value, NULL);
    JsonObject *tokens = sbx_json_get_object(sign_in, "tokens");
    if (!sbx_tokens_get_access(tokens))
        return sbx_fail(error, SBX_ERROR_FAILED,
                        "the stored sign-in is damaged; remove it with `sbx secret rm`");
    sbx_message_set_text(answer, SBX_KEY_VALUE, sbx_tokens_get_access(tokens));
    sbx_value_limit_lifetime(answer, get_time_left(sign_in) * 1000);
    if (json_object_has_member(tokens, "expires_in"))
        json_object_set_int_member(tokens, "expires_in", MAX(get_time_left(sign_in), 0));
    g_autofree char *shown = sbx_tokens_disguise(tokens, service->sign_in);
    sbx_message_set_text(answer, SBX_KEY_ANSWER, shown);
    return TRUE;
}

static char *write_request(JsonObject *sign_in, const char *client_id, gboolean as_form)
{
    const char *const fields[][2] = {
        {"grant_type", "refresh_token"},
        {"refresh_token", sbx_tokens_get_refresh(sbx_json_get_object(sign_in, "tokens"))},
        {"client_id", client_id},
        {"client_secret", sbx_json_get_string_or(sign_in, "client_secret", "")},
    };
    g_autoptr(JsonObject) object = json_object_new();
    g_autoptr(GString) form = g_string_new(NULL);
    for (gsize i = 0; i < G_N_ELEMENTS(fields) && *fields[i][1]; i++) {
        json_object_set_string_member(object, fields[i][0], fields[i][1]);
        g_string_append_printf(form, "%s%s=", i > 0 ? "&" : "", fields[i][0]);
        g_string_append_uri_escaped(form, fields[i][1], NULL, FALSE);
    }
    return as_form ? g_strdup(form->str) : sbx_json_print_line(object);
}

/* Updates the sign-in, also if the service has refused it for good. */
static gboolean refresh(const SbxSignIn *endpoint, JsonObject *sign_in, const char *told_client,
                        GError **error)
{
    const char *client_id = sbx_json_get_string(sign_in, "client_id");
    gboolean as_form = sbx_json_get_bool(sign_in, "as_form", FALSE);
    g_autofree char *request = write_request(sign_in, client_id ? client_id : told_client, as_form);
    long status = 0;
    g_autofree char *body =
        sbx_post(endpoint->host, endpoint->path,
                 as_form ? "application/x-www-form-urlencoded" : "application/json", request,
                 &status, error);
    if (!body)
        return FALSE;
    g_autoptr(JsonObject) answer = body[strspn(body, " \t\r\n")] == '{'
                                       ? sbx_json_parse(body, NULL)
                                       : sbx_tokens_parse_form(body);
    if (status == 200 && sbx_tokens_get_access(answer))
        take_answer(sign_in, answer);
    else if (client_id && (status == 401 || (status == 400 && strstr(body, "invalid_grant"))))
        json_object_set_boolean_member(sign_in, "refused", TRUE);
    else
        return sbx_fail(error, SBX_ERROR_FAILED, "%s answered %ld, and gave no token",
                        endpoint->host, status);
    json_object_set_int_member(sign_in, "refreshed_at", now());
    return TRUE;
}

gboolean sbx_sign_in_renew(const char *store, SbxSecret *secret, SbxMessage *request,
                           GError **error)
{
    const SbxSignIn *endpoint = secret->service->sign_in;
    g_autoptr(JsonObject) sign_in = sbx_json_parse(secret->value, NULL);
    JsonObject *tokens = sbx_json_get_object(sign_in, "tokens");
    if (!sbx_tokens_get_access(tokens))
        return TRUE;
    g_autofree char *digest = sbx_token_digest(sbx_tokens_get_access(tokens));
    const char *rejected = sbx_message_get_text(request, SBX_KEY_REJECTED);
    gint64 rest = now() - sbx_json_get_int(sign_in, "refreshed_at", 0);
    gboolean is_wanted = get_time_left(sign_in) <= DUE_SECONDS || g_str_equal(rejected, digest) ||
                         g_str_equal(rejected, SBX_ANY_TOKEN);
    gboolean has_rested = rest < 0 || rest >= REST_SECONDS || get_time_left(sign_in) <= 0;
    if (is_wanted && has_rested && endpoint->can_refresh && sbx_tokens_get_refresh(tokens) &&
        !is_spent(sign_in)) {
        g_autoptr(GError) cause = NULL;
        /* A token that still has time may outlast the server's trouble. */
        if (!refresh(endpoint, sign_in, sbx_message_get_text(request, SBX_KEY_CLIENT_ID), &cause))
            return get_time_left(sign_in) > 0 ||
                   sbx_fail(error, SBX_ERROR_FAILED, "it has expired, and cannot be refreshed: %s",
                            cause->message);
        g_free(secret->value);
        secret->value = sbx_json_print_line(sign_in);
        if (!sbx_vault_write(store, secret, NULL, error))
            return FALSE;
    }
    return !is_spent(sign_in) ||
           sbx_fail(error, SBX_ERROR_NOT_FOUND, "it has expired or was revoked; sign in again");
}
