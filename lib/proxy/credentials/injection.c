/* The order of things: fetch the values, gather the body if that is needed, put the values in. */
#include "proxy/credentials/injection.h"

#include "secret/wipe.h"

enum {
    /* Up to this a body whose length changes is gathered, so that the server is told its length. */
    SMALL_BODY = 1 << 20,
    HASHED_BODY_MAX = 64 << 20,
    TOKEN_REQUEST_MAX = 64 << 10,
};

static void clear_use(void *data)
{
    SbxUse *use = data;
    g_clear_pointer(&use->value, sbx_value_unref);
    sbx_credential_unref(use->credential);
    g_free(use->place);
}

void sbx_injection_cancel(SbxInjection *injection)
{
    if (injection->fetched < injection->uses->len)
        sbx_credential_cancel(g_array_index(injection->uses, SbxUse, injection->fetched).credential,
                              injection);
    if (injection->sign_in)
        sbx_credential_cancel(injection->sign_in, injection);
    injection->is_gathering = FALSE;
}

void sbx_injection_free(SbxInjection *injection)
{
    sbx_injection_cancel(injection);
    g_clear_pointer(&injection->up, sbx_filter_free);
    g_clear_pointer(&injection->down, sbx_filter_free);
    g_clear_pointer(&injection->body_substitutions, sbx_substitutions_free);
    g_clear_pointer(&injection->signed_by, sbx_aws_signature_free);
    g_clear_pointer(&injection->sign_in, sbx_credential_unref);
    sbx_substitutions_free(injection->reflected);
    g_array_unref(injection->uses);
    g_free(injection->client_id);
    g_free(injection->client_secret);
    g_free(injection->shown_key);
    g_free(injection);
}

static void note_body_uses(SbxInjection *injection)
{
    for (guint i = 0; i < injection->uses->len; i++)
        if (g_array_index(injection->uses, SbxUse, i).is_in_body)
            sbx_injection_note_use(injection, &g_array_index(injection->uses, SbxUse, i), "body");
}

static const char *adjust_head(SbxInjection *injection)
{
    sbx_redact_prepare(injection);
    return injection->exchange->secure ? sbx_inject_head(injection) : NULL;
}

static void send_on(SbxInjection *injection)
{
    SbxExchange *exchange = injection->exchange;
    if (injection->token_service && sbx_sign_in_take_request(injection))
        return;
    const char *problem =
        injection->signer ? sbx_sign_request(injection, adjust_head) : adjust_head(injection);
    if (problem) {
        sbx_injection_refuse(injection, 502, problem);
        return;
    }
    exchange->waits = TRUE;
    sbx_connection_schedule(exchange->downstream);
    /* The rules may have changed meanwhile. */
    sbx_request_review(exchange);
}

static void on_body_ended(const char *problem, void *data)
{
    SbxInjection *injection = data;
    gboolean was_gathered = injection->is_gathering;
    injection->is_gathering = FALSE;
    if (problem) {
        sbx_injection_refuse(injection, was_gathered ? 413 : 400, problem);
    } else if (was_gathered) {
        injection->exchange->request->length = (gint64)sbx_flow_get_size(&injection->up->out);
        send_on(injection);
    }
}

void sbx_injection_step(SbxInjection *injection)
{
    if (injection->is_gathering)
        sbx_filter_run(injection->up);
    if (injection->body_substitutions &&
        (injection->exchange->waits || injection->exchange->upstream))
        note_body_uses(injection);
}

static gsize choose_gathering(const SbxInjection *injection)
{
    const SbxHead *request = injection->exchange->request;
    if (injection->token_service)
        return TOKEN_REQUEST_MAX;
    if (injection->signer && sbx_sign_needs_body(injection))
        return HASHED_BODY_MAX;
    gboolean changes = injection->body_substitutions &&
                       !sbx_substitutions_keep_length(injection->body_substitutions);
    return changes && request->length >= 0 && request->length <= SMALL_BODY ? HASHED_BODY_MAX : 0;
}

static void prepare(SbxInjection *injection)
{
    SbxExchange *exchange = injection->exchange;
    SbxHead *request = exchange->request;
    const char *problem = exchange->secure ? sbx_sign_plan(injection) : NULL;
    if (problem) {
        sbx_injection_refuse(
            injection, injection->signer && injection->signer->value->problem ? 502 : 403, problem);
        return;
    }
    if (!request->has_body) {
        send_on(injection);
        return;
    }
    if (exchange->secure && !injection->signed_by && (problem = sbx_inject_plan_body(injection))) {
        sbx_injection_refuse(injection, 502, problem);
        return;
    }
    gsize gathers = choose_gathering(injection);
    if (gathers && request->length > (gint64)gathers) {
        sbx_injection_refuse(injection, 413,
                             injection->signer
                                 ? "a body that must be hashed is over the limit of 64 MiB"
                                 : "its body is over the limit of 64 KiB");
        return;
    }
    if (gathers || injection->body_substitutions || injection->signer)
        injection->up = sbx_filter_new((SbxFilter){
            .in = &exchange->up,
            .producer = &exchange->downstream,
            .consumer = &exchange->upstream,
            .ended = on_body_ended,
            .data = injection,
            .gathers = gathers,
            .rewriter = injection->body_substitutions
                            ? sbx_substitution_stream_new(injection->body_substitutions, FALSE)
                            : NULL});
    injection->is_gathering = gathers > 0;
    if (injection->is_gathering) {
        sbx_exchange_meet_expectation(exchange);
        sbx_connection_schedule(exchange->downstream);
        return;
    }
    if (injection->body_substitutions &&
        !sbx_substitutions_keep_length(injection->body_substitutions))
        request->length = -1;
    send_on(injection);
}

static void fetch_next(SbxInjection *injection);

static void on_fetched(SbxValue *value, void *data)
{
    SbxInjection *injection = data;
    g_array_index(injection->uses, SbxUse, injection->fetched++).value = value;
    fetch_next(injection);
}

/* Values that this request does not use are fetched too, since the server may reflect what an
 * earlier request sent. */
static void fetch_next(SbxInjection *injection)
{
    if (injection->fetched < injection->uses->len)
        sbx_credential_fetch(g_array_index(injection->uses, SbxUse, injection->fetched).credential,
                             on_fetched, injection);
    else
        prepare(injection);
}

static const SbxService *find_token_service(const SbxExchange *exchange)
{
    const SbxService *service =
        exchange->secure
            ? sbx_credential_cache_find_token_service(exchange->session->proxy->owner.cache,
                                                      exchange->target.destination.host)
            : NULL;
    return service && g_ascii_strcasecmp(exchange->path.decoded, service->sign_in->path) == 0
               ? service
               : NULL;
}

gboolean sbx_injection_begin(SbxExchange *exchange)
{
    const SbxService *trader = exchange->secure
                                   ? sbx_service_find_by_exchange(exchange->target.destination.host,
                                                                  exchange->path.decoded)
                                   : NULL;
    const SbxService *token_service = trader ? trader : find_token_service(exchange);
    g_autoptr(GPtrArray) credentials = sbx_credential_cache_find(
        exchange->session->proxy->owner.cache, &exchange->target.destination);
    if (!credentials && !token_service)
        return FALSE;
    sbx_heap_begin_wiping();
    static const SbxInjectionHooks hooks = {.take_answer = sbx_redact_answer,
                                            .cancel = sbx_injection_cancel,
                                            .free = sbx_injection_free};
    exchange->hooks = &hooks;
    SbxInjection *injection = exchange->injection = g_new(SbxInjection, 1);
    *injection = (SbxInjection){exchange, g_array_new(FALSE, FALSE, sizeof(SbxUse)),
                                .reflected = sbx_substitutions_new(),
                                .token_service = token_service, .is_exchange = trader != NULL};
    g_array_set_clear_func(injection->uses, clear_use);
    for (guint i = 0; credentials && i < credentials->len; i++)
        g_array_append_vals(injection->uses, &(SbxUse){g_rc_box_acquire(credentials->pdata[i])}, 1);
    fetch_next(injection);
    return TRUE;
}
