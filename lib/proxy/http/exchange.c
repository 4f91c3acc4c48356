#include "proxy/http/exchange.h"

#include <string.h>

#include "base/text.h"
#include "proxy/credentials/injection.h"

enum {
    INTERIM_MAX = 16
};

SbxExchange *sbx_exchange_new(SbxSession *session, SbxConnection *downstream, SbxHead *request)
{
    SbxExchange *exchange = g_rc_box_new0(SbxExchange);
    exchange->session = session;
    exchange->downstream = downstream;
    exchange->request = request;
    exchange->up.ended = !request->has_body;
    return exchange;
}

static void clear(void *data)
{
    SbxExchange *exchange = data;
    if (exchange->injection)
        exchange->hooks->free(g_steal_pointer(&exchange->injection));
    sbx_head_free(exchange->request);
    sbx_url_path_clear(&exchange->path);
    sbx_flow_clear(&exchange->up);
    sbx_flow_clear(&exchange->down);
    g_queue_clear_full(&exchange->responses, (GDestroyNotify)sbx_head_free);
}

void sbx_exchange_unref(SbxExchange *exchange)
{
    g_rc_box_release_full(exchange, clear);
}

static void queue_response(SbxExchange *exchange, SbxHead *response)
{
    gboolean is_final = response->status >= 200 || response->status == 101;
    exchange->heard = TRUE;
    exchange->answered |= is_final;
    if (is_final || exchange->responses.length < INTERIM_MAX)
        g_queue_push_tail(&exchange->responses, response);
    else
        sbx_head_free(response);
    sbx_connection_schedule(exchange->downstream);
}

void sbx_exchange_respond(SbxExchange *exchange, SbxHead *response)
{
    /* A server's answer that comes after one of ours goes nowhere. */
    if (exchange->answered) {
        sbx_head_free(response);
        return;
    }
    if (exchange->injection)
        exchange->hooks->take_answer(exchange->injection, response);
    queue_response(exchange, response);
}

static SbxFlow *read_through(SbxFilter *filter, SbxFlow *flow)
{
    if (filter)
        sbx_filter_run(filter);
    return filter ? &filter->out : flow;
}

SbxFlow *sbx_exchange_read_up(SbxExchange *exchange)
{
    return read_through(exchange->injection ? exchange->injection->up : NULL, &exchange->up);
}

SbxFlow *sbx_exchange_read_down(SbxExchange *exchange)
{
    return read_through(exchange->injection ? exchange->injection->down : NULL, &exchange->down);
}

SbxHead *sbx_exchange_pop_response(SbxExchange *exchange)
{
    sbx_exchange_read_down(exchange);
    gboolean is_held = exchange->injection &&
                       exchange->injection->held_answer == g_queue_peek_head(&exchange->responses);
    return is_held ? NULL : g_queue_pop_head(&exchange->responses);
}

void sbx_exchange_meet_expectation(SbxExchange *exchange)
{
    const char *expected = sbx_fields_find(exchange->request->fields, "expect");
    if (!expected || g_ascii_strcasecmp(expected, "100-continue") != 0)
        return;
    SbxHead *go_on = sbx_head_new();
    go_on->status = 100;
    sbx_fields_set(exchange->request->fields, "expect", NULL);
    queue_response(exchange, go_on);
}

const char *sbx_status_get_reason(guint status)
{
    static const struct {
        guint status;
        const char *reason;
    } reasons[] = {{100, "Continue"},
                   {200, "OK"},
                   {400, "Bad Request"},
                   {403, "Forbidden"},
                   {408, "Request Timeout"},
                   {413, "Content Too Large"},
                   {431, "Request Header Fields Too Large"},
                   {502, "Bad Gateway"},
                   {503, "Service Unavailable"},
                   {504, "Gateway Timeout"}};
    for (gsize i = 0; i < G_N_ELEMENTS(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].reason;
    return "";
}

void sbx_exchange_answer(SbxExchange *exchange, guint status, const char *type, const char *body)
{
    exchange->waits = FALSE;
    sbx_connection_schedule(exchange->downstream);
    if (exchange->injection)
        exchange->hooks->cancel(exchange->injection);
    if (exchange->answered) {
        exchange->broken = TRUE;
        return;
    }
    SbxHead *head = sbx_head_new();
    head->status = status;
    head->length = (gint64)strlen(body);
    sbx_fields_set(head->fields, "Content-Type", type);
    sbx_fields_set(head->fields, "Cache-Control", "no-store");
    queue_response(exchange, head);
    if (g_strcmp0(exchange->request->method, "HEAD") != 0)
        sbx_flow_add(&exchange->down, body, strlen(body));
    exchange->down.ended = TRUE;
}

void sbx_exchange_refuse(SbxExchange *exchange, guint status, const char *body)
{
    sbx_exchange_answer(exchange, status, "text/plain; charset=utf-8", body);
}

void sbx_exchange_reject(SbxExchange *exchange, guint status, const char *cause)
{
    const SbxEndpoint *destination = &exchange->target.destination;
    g_autofree char *host = *destination->host ? sbx_endpoint_print(destination) : NULL;
    g_autofree char *body = g_strdup_printf("The proxy refuses this request: %s\n", cause);
    sbx_audit_add(exchange->session->proxy->owner.audit, "rejected", "host", host, "reason", cause,
                  NULL);
    sbx_exchange_refuse(exchange, status, body);
}

gboolean sbx_exchange_drops_body(const SbxExchange *exchange)
{
    return exchange->answered && !exchange->upstream;
}

void sbx_exchange_join_upstream(SbxExchange *exchange, SbxConnection *upstream)
{
    g_rc_box_acquire(exchange);
    exchange->waits = FALSE;
    exchange->upstream = upstream;
    sbx_connection_schedule(upstream);
}

void sbx_exchange_leave_upstream(SbxExchange *exchange, const char *problem, gboolean may_retry)
{
    const SbxHead *request = exchange->request;
    exchange->upstream = NULL;
    sbx_connection_schedule(exchange->downstream);
    if (exchange->downstream && !exchange->down.ended && !exchange->broken) {
        exchange->waits = may_retry && !exchange->heard && !exchange->retried &&
                          !request->has_body &&
                          sbx_text_is_one_of(request->method, "GET HEAD OPTIONS");
        exchange->retried = TRUE;
        g_autofree char *body = exchange->waits
                                    ? NULL
                                    : sbx_proxy_server_record_failure(exchange->session->proxy,
                                                                      &exchange->target, problem);
        if (body)
            sbx_exchange_refuse(exchange, 502, body);
    }
    sbx_exchange_unref(exchange);
}
