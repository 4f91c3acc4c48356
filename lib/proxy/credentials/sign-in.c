/* A service's token endpoint: its tokens are kept, and a refresh is answered from the host. */
#include <string.h>

#include "base/text.h"
#include "proxy/credentials/injection.h"
#include "secret/tokens.h"

static char *dup_body(const SbxFilter *filter)
{
    return filter ? g_strndup((const char *)sbx_flow_get_data(&filter->out),
                              sbx_flow_get_size(&filter->out))
                  : g_strdup("");
}

static void record(const SbxInjection *injection, const char *state, const char *problem)
{
    const SbxExchange *exchange = injection->exchange;
    g_autofree char *name = g_strconcat(injection->token_service->name,
                                        injection->shown_key ? NULL : SBX_OAUTH_SUFFIX, NULL);
    g_autofree char *host = sbx_endpoint_print(&exchange->target.destination);
    sbx_audit_add(exchange->session->proxy->owner.audit, "secret", "state", state, "secret", name,
                  "host", host, "reason", problem, NULL);
}

/* In the words of RFC 6749, so that the agent asks its user to sign in. */
static void refuse_grant(SbxInjection *injection, const char *problem)
{
    g_autoptr(JsonObject) answer = json_object_new();
    json_object_set_string_member(answer, "error", "invalid_grant");
    json_object_set_string_member(answer, "error_description", problem);
    g_autofree char *body = sbx_json_print_line(answer);
    record(injection, "not refreshed", problem);
    sbx_exchange_answer(injection->exchange, 400, "application/json", body);
}

static void on_refreshed(SbxValue *value, void *data)
{
    SbxInjection *injection = data;
    if (value->is_gone) {
        refuse_grant(injection, value->problem);
    } else if (value->problem) {
        sbx_injection_refuse(injection, 502, value->problem);
    } else {
        record(injection, "refreshed", NULL);
        sbx_exchange_answer(injection->exchange, 200, "application/json", value->answer);
    }
    sbx_value_unref(value);
}

/* GitHub's clients may put their fields in the query. */
static char *dup_field(const SbxInjection *injection, const char *body, const char *name)
{
    const char *query = strchr(injection->exchange->request->target, '?');
    char *value = sbx_token_request_dup_field(body, name);
    return value || !query ? value : sbx_token_request_dup_field(query + 1, name);
}

gboolean sbx_sign_in_take_request(SbxInjection *injection)
{
    if (injection->is_exchange)
        return FALSE;
    const SbxProxyServer *proxy = injection->exchange->session->proxy;
    g_autofree char *body = dup_body(injection->up);
    g_autofree char *token = dup_field(injection, body, "refresh_token");
    injection->client_id = dup_field(injection, body, "client_id");
    injection->client_secret = dup_field(injection, body, "client_secret");
    injection->as_form = body[strspn(body, " \t\r\n")] != '{';
    /* Another program's tokens are for hosts that would not take a stand-in. */
    if (injection->token_service->sign_in->clients)
        injection->token_service =
            sbx_service_find_by_token_host(injection->token_service->sign_in->host,
                                           injection->client_id ? injection->client_id : "");
    if (!injection->token_service ||
        g_strcmp0(token, injection->token_service->sign_in->refresh) != 0)
        return FALSE;
    proxy->owner.refresh_secrets();
    injection->sign_in =
        sbx_credential_cache_find_sign_in(proxy->owner.cache, injection->token_service);
    if (!injection->sign_in) {
        refuse_grant(injection, "no sign-in is stored on the host");
        return TRUE;
    }
    g_free(injection->sign_in->client_id);
    injection->sign_in->client_id = g_strdup(injection->client_id);
    sbx_credential_distrust(injection->sign_in, SBX_ANY_TOKEN);
    sbx_credential_fetch(injection->sign_in, on_refreshed, injection);
    return TRUE;
}

static gboolean answers_with_form(const SbxInjection *injection)
{
    const char *type = sbx_fields_find(injection->held_answer->fields, "content-type");
    return type && strcasestr(type, "x-www-form-urlencoded");
}

/* `shown` is JSON, and goes out in the form that the answer came in. */
static void release(SbxInjection *injection, const char *shown)
{
    g_autoptr(JsonObject) fields =
        answers_with_form(injection) ? sbx_json_parse(shown, NULL) : NULL;
    g_autofree char *form = fields ? sbx_tokens_print_form(fields) : NULL;
    sbx_redact_release(injection, form ? form : shown);
}

static void on_stored(SbxValue *value, void *data)
{
    SbxInjection *injection = data;
    if (value->problem) {
        sbx_redact_fail(injection, value->problem);
    } else {
        record(injection, "stored", NULL);
        injection->exchange->session->proxy->owner.refresh_secrets();
        release(injection, injection->shown_key ? injection->shown_key : value->answer);
    }
    sbx_value_unref(value);
}

static void capture(SbxInjection *injection, SbxCapture what)
{
    what.service = injection->token_service;
    what.client_id = injection->client_id;
    what.client_secret = injection->client_secret;
    what.as_form = injection->as_form;
    injection->sign_in =
        sbx_credential_cache_sign_in(injection->exchange->session->proxy->owner.cache, &what);
    sbx_credential_fetch(injection->sign_in, on_stored, injection);
}

static void take_key(SbxInjection *injection, JsonObject *answer)
{
    const char *key = sbx_json_get_string(answer, injection->token_service->sign_in->exchanged_key);
    if (!key || !sbx_text_matches(key, "[\\w.~+/=-]+")) {
        sbx_redact_fail(injection, "it may hold a key, in a form that is not understood");
        return;
    }
    g_autofree char *printed = sbx_json_print_line(answer);
    GString *shown = g_string_new(printed);
    g_string_replace(shown, key, SBX_STAND_IN, 0);
    injection->shown_key = g_string_free(shown, FALSE);
    capture(injection, (SbxCapture){.value = key, .is_key = TRUE});
}

/* Whether it lists scopes of the service's own form, and not the one that the agent works with. */
static gboolean lacks_scope(const SbxSignIn *sign_in, JsonObject *answer)
{
    const char *scope = sbx_json_get_string_or(answer, "scope", "");
    return sign_in->needs_scope && strchr(scope, ':') &&
           !sbx_text_is_one_of(sign_in->needs_scope, scope);
}

void sbx_sign_in_take_answer(SbxInjection *injection)
{
    const SbxSignIn *sign_in = injection->token_service->sign_in;
    g_autofree char *body = g_strstrip(dup_body(injection->down));
    g_autoptr(JsonObject) answer =
        answers_with_form(injection) ? sbx_tokens_parse_form(body) : sbx_json_parse(body, NULL);
    if (injection->is_exchange && sign_in->exchanged_key) {
        take_key(injection, answer);
    } else if (g_strcmp0(sbx_tokens_get_access(answer), sign_in->access) == 0) {
        /* The server has given the stored token again, and the search for echoes has found it. */
        g_autofree char *shown = sbx_tokens_disguise(answer, sign_in);
        release(injection, shown);
    } else if (sbx_tokens_get_access(answer)) {
        g_autofree char *tokens = sbx_json_print_line(answer);
        capture(injection, (SbxCapture){.value = tokens,
                                        .is_auxiliary = injection->is_exchange ||
                                                        lacks_scope(sign_in, answer)});
    } else if (strcasestr(body, "access_token") || strcasestr(body, "refresh_token") ||
               strcasestr(body, "accessToken")) {
        sbx_redact_fail(injection, "it may hold tokens, in a form that is not understood");
    } else {
        sbx_redact_release(injection, NULL);
    }
}
