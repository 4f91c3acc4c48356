#include "proxy/http/session.h"

#include "proxy/credentials/injection.h"
#include "proxy/io/poller.h"

enum {
    BACKS_MAX = 128
};

static void free_back(SbxBack *back)
{
    if (back->protocol)
        back->protocol->free(back->speaker);
    sbx_uplink_free(back->uplink);
    g_free(back);
}

static void drop_back(SbxBack *back)
{
    g_ptr_array_remove(back->session->backs, back);
    sbx_wire_poke(back->session->wire);
    free_back(back);
}

static void step_back(void *data)
{
    SbxBack *back = data;
    if (!back->protocol->step(back->speaker))
        drop_back(back);
}

static gboolean leads_to(const SbxBack *back, const SbxExchange *exchange)
{
    const SbxUplink *uplink = back->uplink;
    return (uplink->use >= SBX_UPLINK_TLS_HTTP1) == exchange->secure &&
           uplink->pass.destination.port == exchange->pass.destination.port &&
           g_str_equal(uplink->pass.destination.host, exchange->pass.destination.host);
}

static void refuse_waiting(SbxBack *back)
{
    const GPtrArray *exchanges = back->session->exchanges;
    guint status = 0;
    g_autofree char *body = sbx_uplink_explain(back->uplink, &status);
    for (guint i = 0; i < exchanges->len; i++) {
        SbxExchange *exchange = exchanges->pdata[i];
        if (exchange->waits && leads_to(back, exchange))
            sbx_exchange_refuse(exchange, status, body);
    }
}

static void on_connected(void *data)
{
    SbxBack *back = data;
    SbxSession *session = back->session;
    SbxWire *wire = back->uplink->wire;
    if (!wire) {
        refuse_waiting(back);
        drop_back(back);
        return;
    }
    /* Without TLS nothing is negotiated, so the client's choice stands. */
    gboolean is_http2 =
        back->uplink->use >= SBX_UPLINK_TLS_HTTP1 ? sbx_tls_chose_http2(wire) : session->is_http2;
    (is_http2 ? sbx_http2_call : sbx_http1_call)(back);
    session->met_http1 = !is_http2;
    sbx_wire_set_handler(wire, step_back, back);
    sbx_wire_poke(session->wire);
}

static SbxBack *add_back(SbxSession *session)
{
    SbxBack *back = g_new0(SbxBack, 1);
    back->session = session;
    back->is_claimed = TRUE;
    g_ptr_array_add(session->backs, back);
    return back;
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
    SbxBack *coming = NULL;
    for (guint i = 0; i < session->backs->len; i++) {
        SbxBack *back = session->backs->pdata[i];
        if (!leads_to(back, exchange))
            continue;
        if (back->protocol && back->protocol->take(back->speaker, exchange))
            return;
        /* Until a server has shown that it speaks only HTTP/1, one connection may do for all. */
        if (!back->protocol && (!back->is_claimed || !session->met_http1))
            coming = back;
    }
    if (coming) {
        coming->is_claimed = TRUE;
        return;
    }
    /* Such a client has one request at a time, so its other backs are idle. */
    while (!session->is_http2 && session->backs->len > 0)
        drop_back(session->backs->pdata[0]);
    if (session->backs->len == BACKS_MAX)
        return;
    SbxBack *back = add_back(session);
    back->uplink = sbx_uplink_new(session->gate, &exchange->pass, choose_use(session, exchange),
                                  on_connected, back);
}

static void step_front(void *data)
{
    SbxSession *session = data;
    if (!session->protocol->step(session->speaker)) {
        session->done(session->data);
        return;
    }
    for (guint i = 0; i < session->backs->len; i++)
        ((SbxBack *)session->backs->pdata[i])->is_claimed = FALSE;
    for (guint i = 0; i < session->exchanges->len; i++) {
        SbxExchange *exchange = session->exchanges->pdata[i];
        if (exchange->deal)
            sbx_deal_step(exchange->deal);
        if (exchange->waits)
            place(session, exchange);
    }
}

SbxSession *sbx_session_new(SbxGate *gate, SbxWire *wire, const SbxPass *pass,
                            gboolean has_destination, gboolean is_http2, const SbxRefusal *refusal,
                            SbxUplink *uplink, GSourceOnceFunc done, void *data)
{
    SbxSession *session = g_new(SbxSession, 1);
    *session = (SbxSession){gate,
                            wire,
                            pass,
                            has_destination,
                            is_http2,
                            refusal,
                            .exchanges = g_ptr_array_new(),
                            .backs = g_ptr_array_new(),
                            .done = done,
                            .data = data};
    (is_http2 ? sbx_http2_serve : sbx_http1_serve)(session);
    sbx_wire_set_handler(wire, step_front, session);
    if (uplink) {
        SbxBack *back = add_back(session);
        back->uplink = uplink;
        on_connected(back);
    }
    return session;
}

void sbx_session_free(SbxSession *session)
{
    session->protocol->free(session->speaker);
    for (guint i = 0; i < session->backs->len; i++)
        free_back(session->backs->pdata[i]);
    g_ptr_array_unref(session->backs);
    g_ptr_array_unref(session->exchanges);
    g_free(session);
}

SbxExchange *sbx_session_begin(SbxSession *session, SbxHead *request, const SbxHttpFault *fault)
{
    SbxExchange *exchange = sbx_exchange_new(session, session->wire, request);
    exchange->pass = *session->pass;
    g_ptr_array_add(session->exchanges, exchange);
    session->gate->exchanges++;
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
    sbx_gate_unhold(session->gate, &exchange->pass);
    g_ptr_array_remove(session->exchanges, exchange);
    session->gate->exchanges--;
    exchange->front = NULL;
    if (exchange->deal)
        sbx_deal_cancel(exchange->deal);
    sbx_wire_poke(exchange->back);
    sbx_exchange_unref(exchange);
}

gboolean sbx_session_check_time(SbxSession *session, gint64 now)
{
    /* One that only refuses is not kept for further tries, which may be allowed by then. */
    SbxSetting limit =
        session->refusal->body ? SBX_SETTING_TIMEOUT_REQUEST : SBX_SETTING_TIMEOUT_IDLE;
    gboolean is_idle = !session->deadline && now - sbx_wire_get_last_activity(session->wire) >=
                                                 sbx_gate_get_timeout_us(session->gate, limit);
    gboolean can_tell = FALSE;
    for (guint i = 0; is_idle && i < session->exchanges->len; i++) {
        SbxExchange *exchange = session->exchanges->pdata[i];
        can_tell |= !exchange->answered;
        sbx_gate_unhold(session->gate, &exchange->pass);
        sbx_exchange_refuse(exchange, 504, "Nothing moved within the setting timeout.idle\n");
        sbx_wire_poke(exchange->back);
    }
    if (session->deadline && now >= session->deadline && !session->is_late) {
        session->is_late = TRUE;
        sbx_wire_poke(session->wire);
    }
    if (is_idle && !can_tell && session->exchanges->len > 0)
        sbx_wire_reset_on_close(session->wire);
    return !is_idle || can_tell;
}

void sbx_session_review(SbxSession *session)
{
    for (guint i = 0; i < session->exchanges->len; i++)
        sbx_request_review(session->exchanges->pdata[i]);
    for (guint i = session->backs->len; i-- > 0;) {
        SbxBack *back = session->backs->pdata[i];
        if (back->protocol &&
            sbx_gate_decide(session->gate, &back->uplink->pass).verdict != SBX_VERDICT_ALLOWED)
            drop_back(back);
    }
}
