#include "proxy/http/session.h"
#include "proxy/credentials/injection.h"
#include "proxy/io/poller.h"
#include "proxy/io/tls.h"

enum {
    UPSTREAMS_MAX = 128
};

static void free_upstream(SbxUpstream *upstream)
{
    if (upstream->protocol)
        upstream->protocol->free(upstream->speaker);
    sbx_uplink_free(upstream->uplink);
    g_free(upstream);
}

static void drop_upstream(SbxUpstream *upstream)
{
    g_ptr_array_remove(upstream->session->upstreams, upstream);
    sbx_connection_schedule(upstream->session->connection);
    free_upstream(upstream);
}

static void step_upstream(void *data)
{
    SbxUpstream *upstream = data;
    if (!upstream->protocol->step(upstream->speaker))
        drop_upstream(upstream);
}

static gboolean leads_to(const SbxUpstream *upstream, const SbxExchange *exchange)
{
    const SbxUplink *uplink = upstream->uplink;
    return (uplink->use >= SBX_UPLINK_TLS_HTTP1) == exchange->secure &&
           uplink->target.destination.port == exchange->target.destination.port &&
           g_str_equal(uplink->target.destination.host, exchange->target.destination.host);
}

static void refuse_waiting(SbxUpstream *upstream)
{
    const GPtrArray *exchanges = upstream->session->exchanges;
    guint status = 0;
    g_autofree char *body = sbx_uplink_explain(upstream->uplink, &status);
    for (guint i = 0; i < exchanges->len; i++) {
        SbxExchange *exchange = exchanges->pdata[i];
        if (exchange->waits && leads_to(upstream, exchange))
            sbx_exchange_refuse(exchange, status, body);
    }
}

static void on_connected(void *data)
{
    SbxUpstream *upstream = data;
    SbxSession *session = upstream->session;
    SbxConnection *connection = upstream->uplink->connection;
    if (!connection) {
        refuse_waiting(upstream);
        drop_upstream(upstream);
        return;
    }
    /* Without TLS nothing is negotiated, so the client's choice stands. */
    gboolean is_http2 = upstream->uplink->use >= SBX_UPLINK_TLS_HTTP1
                            ? sbx_tls_chose_http2(connection)
                            : session->is_http2;
    (is_http2 ? sbx_http2_call : sbx_http1_call)(upstream);
    session->met_http1 = !is_http2;
    sbx_connection_set_handler(connection, step_upstream, upstream);
    sbx_connection_schedule(session->connection);
}

static SbxUpstream *add_upstream(SbxSession *session)
{
    SbxUpstream *upstream = g_new0(SbxUpstream, 1);
    upstream->session = session;
    upstream->is_claimed = TRUE;
    g_ptr_array_add(session->upstreams, upstream);
    return upstream;
}

static SbxUplinkUse choose_use(const SbxSession *session, const SbxExchange *exchange)
{
    gboolean upgrades = exchange->request->upgrade != NULL;
    if (exchange->secure)
        return upgrades ? SBX_UPLINK_TLS_HTTP1 : SBX_UPLINK_TLS;
    return upgrades || session->is_http2 ? SBX_UPLINK_BYTES : SBX_UPLINK_HTTP;
}

static void place(SbxSession *session, SbxExchange *exchange)
{
    SbxUpstream *coming = NULL;
    for (guint i = 0; i < session->upstreams->len; i++) {
        SbxUpstream *upstream = session->upstreams->pdata[i];
        if (!leads_to(upstream, exchange))
            continue;
        if (upstream->protocol && upstream->protocol->take(upstream->speaker, exchange))
            return;
        /* Until a server has shown that it speaks only HTTP/1, one connection may do for all. */
        if (!upstream->protocol && (!upstream->is_claimed || !session->met_http1))
            coming = upstream;
    }
    if (coming) {
        coming->is_claimed = TRUE;
        return;
    }
    /* Such a client has one request at a time, so its other upstreams are idle. */
    while (!session->is_http2 && session->upstreams->len > 0)
        drop_upstream(session->upstreams->pdata[0]);
    if (session->upstreams->len == UPSTREAMS_MAX)
        return;
    SbxUpstream *upstream = add_upstream(session);
    upstream->uplink = sbx_uplink_new(session->proxy, &exchange->target,
                                      choose_use(session, exchange), on_connected, upstream);
}

static void step_downstream(void *data)
{
    SbxSession *session = data;
    if (!session->protocol->step(session->speaker)) {
        session->done(session->data);
        return;
    }
    for (guint i = 0; i < session->upstreams->len; i++)
        ((SbxUpstream *)session->upstreams->pdata[i])->is_claimed = FALSE;
    for (guint i = 0; i < session->exchanges->len; i++) {
        SbxExchange *exchange = session->exchanges->pdata[i];
        if (exchange->injection)
            sbx_injection_step(exchange->injection);
        if (exchange->waits)
            place(session, exchange);
    }
}

SbxSession *sbx_session_new(SbxProxyServer *proxy, SbxConnection *connection,
                            const SbxTarget *target, gboolean has_destination, gboolean is_http2,
                            const SbxRefusal *refusal, SbxUplink *uplink, GSourceOnceFunc done,
                            void *data)
{
    SbxSession *session = g_new(SbxSession, 1);
    *session = (SbxSession){proxy,
                            connection,
                            target,
                            has_destination,
                            is_http2,
                            refusal,
                            .exchanges = g_ptr_array_new(),
                            .upstreams = g_ptr_array_new(),
                            .done = done,
                            .data = data};
    (is_http2 ? sbx_http2_serve : sbx_http1_serve)(session);
    sbx_connection_set_handler(connection, step_downstream, session);
    if (uplink) {
        SbxUpstream *upstream = add_upstream(session);
        upstream->uplink = uplink;
        on_connected(upstream);
    }
    return session;
}

void sbx_session_free(SbxSession *session)
{
    session->protocol->free(session->speaker);
    for (guint i = 0; i < session->upstreams->len; i++)
        free_upstream(session->upstreams->pdata[i]);
    g_ptr_array_unref(session->upstreams);
    g_ptr_array_unref(session->exchanges);
    g_free(session);
}

SbxExchange *sbx_session_begin(SbxSession *session, SbxHead *request, const SbxHttpFault *fault)
{
    SbxExchange *exchange = sbx_exchange_new(session, session->connection, request);
    exchange->target = *session->target;
    g_ptr_array_add(session->exchanges, exchange);
    session->proxy->exchanges++;
    sbx_poller_note_request();
    if (fault)
        sbx_exchange_reject(exchange, fault->status, fault->cause);
    else if (session->refusal->body)
        sbx_exchange_refuse(exchange, session->refusal->status, session->refusal->body);
    else
        sbx_request_screen(exchange);
    return exchange;
}

void sbx_session_release(SbxSession *session, SbxExchange *exchange)
{
    sbx_proxy_server_unhold(session->proxy, &exchange->target);
    g_ptr_array_remove(session->exchanges, exchange);
    session->proxy->exchanges--;
    exchange->downstream = NULL;
    if (exchange->injection)
        sbx_injection_cancel(exchange->injection);
    sbx_connection_schedule(exchange->upstream);
    sbx_exchange_unref(exchange);
}

gboolean sbx_session_check_time(SbxSession *session, gint64 now)
{
    /* One that only refuses is not kept for further tries, which may be allowed by then. */
    SbxSetting limit =
        session->refusal->body ? SBX_SETTING_TIMEOUT_REQUEST : SBX_SETTING_TIMEOUT_IDLE;
    gboolean is_idle =
        !session->deadline && now - sbx_connection_get_last_activity(session->connection) >=
                                  sbx_proxy_server_get_timeout_us(session->proxy, limit);
    gboolean can_tell = FALSE;
    for (guint i = 0; is_idle && i < session->exchanges->len; i++) {
        SbxExchange *exchange = session->exchanges->pdata[i];
        can_tell |= !exchange->answered;
        sbx_proxy_server_unhold(session->proxy, &exchange->target);
        sbx_exchange_refuse(exchange, 504, "Nothing moved within the setting timeout.idle\n");
        sbx_connection_schedule(exchange->upstream);
    }
    if (session->deadline && now >= session->deadline && !session->is_late) {
        session->is_late = TRUE;
        sbx_connection_schedule(session->connection);
    }
    if (is_idle && !can_tell && session->exchanges->len > 0)
        sbx_connection_reset_on_close(session->connection);
    return !is_idle || can_tell;
}

void sbx_session_review(SbxSession *session)
{
    for (guint i = 0; i < session->exchanges->len; i++)
        sbx_request_review(session->exchanges->pdata[i]);
    for (guint i = session->upstreams->len; i-- > 0;) {
        SbxUpstream *upstream = session->upstreams->pdata[i];
        if (upstream->protocol &&
            sbx_proxy_server_decide(session->proxy, &upstream->uplink->target).verdict !=
                SBX_VERDICT_ALLOWED)
            drop_upstream(upstream);
    }
}
