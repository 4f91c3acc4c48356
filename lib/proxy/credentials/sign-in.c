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

static void record(const SbxDeal *deal, const char *state, const char *problem)
{
    const SbxExchange *exchange = deal->exchange;
    g_autofree char *name =
        g_strconcat(deal->token_service->name, deal->shown_key ? NULL : SBX_OAUTH_SUFFIX, NULL);
    g_autofree char *host = sbx_endpoint_print(&exchange->pass.destination);
    sbx_audit_add(exchange->session->gate->owner.audit, "secret", "state", state, "secret", name,
                  "host", host, "reason", problem, NULL);
}

/* In the words of RFC 6749, so that the agent asks its user to sign in. */
static void refuse_grant(SbxDeal *deal, const char *problem)
{
    g_autoptr(JsonObject) answer = json_object_new();
    json_object_set_string_member(answer, "error", "invalid_grant");
    json_object_set_string_member(answer, "error_description", problem);
    g_autofree char *body = sbx_json_print_line(answer);
    record(deal, "not refreshed", problem);
    sbx_exchange_answer(deal->exchange, 400, "application/json", body);
}

static void on_refreshed(SbxValue *value, void *data)
{
    SbxDeal *deal = data;
    if (value->is_gone) {
        refuse_grant(deal, value->problem);
    } else if (value->problem) {
        sbx_deal_refuse(deal, 502, value->problem);
    } else {
        record(deal, "refreshed", NULL);
        sbx_exchange_answer(deal->exchange, 200, "application/json", value->answer);
    }
    sbx_value_unref(value);
}

/* GitHub's clients may put their fields in the query. */
static char *dup_field(const SbxDeal *deal, const char *body, const char *name)
{
    const char *query = strchr(deal->exchange->request->target, '?');
    char *value = sbx_token_request_dup_field(body, name);
    return value || !query ? value : sbx_token_request_dup_field(query + 1, name);
}

gboolean sbx_sign_in_take_request(SbxDeal *deal)
{
    if (deal->is_exchange)
        return FALSE;
    const SbxGate *gate = deal->exchange->session->gate;
    g_autofree char *body = dup_body(deal->up);
    g_autofree char *token = dup_field(deal, body, "refresh_token");
    deal->client_id = dup_field(deal, body, "client_id");
    deal->client_secret = dup_field(deal, body, "client_secret");
    deal->as_form = body[strspn(body, " \t\r\n")] != '{';
    /* Another program's tokens are for hosts that would not take a stand-in. */
    if (deal->token_service->sign_in->clients)
        deal->token_service = sbx_service_find_by_token_host(
            deal->token_service->sign_in->host, deal->client_id ? deal->client_id : "");
    if (!deal->token_service || g_strcmp0(token, deal->token_service->sign_in->refresh) != 0)
        return FALSE;
    gate->owner.refresh_secrets();
    deal->sign_in = sbx_wallet_find_sign_in(gate->owner.wallet, deal->token_service);
    if (!deal->sign_in) {
        refuse_grant(deal, "no sign-in is stored on the host");
        return TRUE;
    }
    g_free(deal->sign_in->client_id);
    deal->sign_in->client_id = g_strdup(deal->client_id);
    sbx_credential_distrust(deal->sign_in, SBX_ANY_TOKEN);
    sbx_credential_fetch(deal->sign_in, on_refreshed, deal);
    return TRUE;
}

static gboolean answers_with_form(const SbxDeal *deal)
{
    const char *type = sbx_fields_find(deal->held_answer->fields, "content-type");
    return type && strcasestr(type, "x-www-form-urlencoded");
}

/* `shown` is JSON, and goes out in the form that the answer came in. */
static void release(SbxDeal *deal, const char *shown)
{
    g_autoptr(JsonObject) fields = answers_with_form(deal) ? sbx_json_parse(shown, NULL) : NULL;
    g_autofree char *form = fields ? sbx_tokens_print_form(fields) : NULL;
    sbx_scrub_release(deal, form ? form : shown);
}

static void on_stored(SbxValue *value, void *data)
{
    SbxDeal *deal = data;
    if (value->problem) {
        sbx_scrub_fail(deal, value->problem);
    } else {
        record(deal, "stored", NULL);
        deal->exchange->session->gate->owner.refresh_secrets();
        release(deal, deal->shown_key ? deal->shown_key : value->answer);
    }
    sbx_value_unref(value);
}

static void capture(SbxDeal *deal, SbxCapture what)
{
    what.service = deal->token_service;
    what.client_id = deal->client_id;
    what.client_secret = deal->client_secret;
    what.as_form = deal->as_form;
    deal->sign_in = sbx_wallet_sign_in(deal->exchange->session->gate->owner.wallet, &what);
    sbx_credential_fetch(deal->sign_in, on_stored, deal);
}

static void take_key(SbxDeal *deal, JsonObject *answer)
{
    const char *key = sbx_json_get_string(answer, deal->token_service->sign_in->exchanged_key);
    if (!key || !sbx_text_matches(key, "[\\w.~+/=-]+")) {
        sbx_scrub_fail(deal, "it may hold a key, in a form that is not understood");
        return;
    }
    g_autofree char *printed = sbx_json_print_line(answer);
    GString *shown = g_string_new(printed);
    g_string_replace(shown, key, SBX_STAND_IN, 0);
    deal->shown_key = g_string_free(shown, FALSE);
    capture(deal, (SbxCapture){.value = key, .is_key = TRUE});
}

/* Whether it lists scopes of the service's own form, and not the one that the agent works with. */
static gboolean lacks_scope(const SbxSignIn *sign_in, JsonObject *answer)
{
    const char *scope = sbx_json_get_string_or(answer, "scope", "");
    return sign_in->needs_scope && strchr(scope, ':') &&
           !sbx_text_is_one_of(sign_in->needs_scope, scope);
}

void sbx_sign_in_take_answer(SbxDeal *deal)
{
    const SbxSignIn *sign_in = deal->token_service->sign_in;
    g_autofree char *body = g_strstrip(dup_body(deal->down));
    g_autoptr(JsonObject) answer =
        answers_with_form(deal) ? sbx_tokens_parse_form(body) : sbx_json_parse(body, NULL);
    if (deal->is_exchange && sign_in->exchanged_key) {
        take_key(deal, answer);
    } else if (g_strcmp0(sbx_tokens_get_access(answer), sign_in->access) == 0) {
        /* The server has given the stored token again, and the search for echoes has found it. */
        g_autofree char *shown = sbx_tokens_disguise(answer, sign_in);
        release(deal, shown);
    } else if (sbx_tokens_get_access(answer)) {
        g_autofree char *tokens = sbx_json_print_line(answer);
        capture(deal,
                (SbxCapture){.value = tokens,
                             .is_auxiliary = deal->is_exchange || lacks_scope(sign_in, answer)});
    } else if (strcasestr(body, "access_token") || strcasestr(body, "refresh_token") ||
               strcasestr(body, "accessToken")) {
        sbx_scrub_fail(deal, "it may hold tokens, in a form that is not understood");
    } else {
        sbx_scrub_release(deal, NULL);
    }
}
