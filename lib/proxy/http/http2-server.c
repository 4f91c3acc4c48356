/* Speaks HTTP/2 to a client. */
#include "proxy/http/http2.h"

static void on_request(SbxStream2 *stream, SbxHead *head, gboolean is_last)
{
    static const SbxHttpFault too_large = {431,
                                           "its header is over the limit of 64 KiB or 256 fields"};
    SbxSession *session = stream->link->session;
    gboolean fits = stream->head_size <= SBX_HEAD_MAX && head->fields->len <= SBX_FIELDS_MAX;
    head->has_body = !is_last;
    stream->has_head = TRUE;
    stream->exchange = sbx_session_begin(session, head, fits ? NULL : &too_large);
    if (head->has_body)
        sbx_http2_widen(stream);
    /* The client's next try may be allowed, and must then be a new connection. */
    if (session->refusal->body)
        nghttp2_submit_goaway(stream->link->engine, 0, stream->id, NGHTTP2_NO_ERROR, NULL, 0);
}

static void submit(SbxStream2 *stream, const SbxHead *head)
{
    nghttp2_session *engine = stream->link->engine;
    const SbxFlow *body = sbx_exchange_read_down(stream->exchange);
    char status[8];
    char length[24];
    g_snprintf(status, sizeof status, "%u", head->status);
    g_autoptr(GArray) list =
        sbx_http2_list_fields((const char *[]){":status", status, NULL}, head, length);
    const nghttp2_nv *fields = (void *)list->data;
    nghttp2_data_provider provider = sbx_http2_get_provider(stream);
    /* gRPC tells an answer that is only a status by its being one frame. */
    gboolean is_empty = body->ended && sbx_flow_get_size(body) == 0 && !body->trailers;
    if (head->status < 200)
        nghttp2_submit_headers(engine, 0, stream->id, NULL, fields, list->len, NULL);
    else
        nghttp2_submit_response(engine, stream->id, fields, list->len, is_empty ? NULL : &provider);
}

static void serve(SbxStream2 *stream)
{
    SbxExchange *exchange = stream->exchange;
    /* RFC 9113 allows a reset instead, but curl then loses the answer. */
    if (sbx_exchange_drops_body(exchange))
        sbx_flow_clear(&exchange->up);
    while (exchange->responses.length > 0 && sbx_connection_has_room(stream->link->connection)) {
        g_autoptr(SbxHead) head = sbx_exchange_pop_response(exchange);
        if (!head)
            break;
        submit(stream, head);
    }
    if (exchange->broken)
        sbx_http2_reset(stream, NGHTTP2_INTERNAL_ERROR);
}

static void on_close(SbxStream2 *stream, guint32 error_code)
{
    sbx_session_release(stream->link->session, stream->exchange);
}

/* A client that is still sending must get to read our last answer. */
static gboolean step(void *data)
{
    SbxHttp2 *link = data;
    SbxSession *session = link->session;
    if (!session->deadline && sbx_http2_step(link))
        return TRUE;
    if (!session->deadline)
        session->deadline =
            g_get_monotonic_time() +
            sbx_proxy_server_get_timeout_us(session->proxy, SBX_SETTING_TIMEOUT_REQUEST);
    return link->streams->len == 0 && sbx_connection_linger(link->connection) && !session->is_late;
}

void sbx_http2_serve(SbxSession *session)
{
    static const SbxHttp2Role role = {TRUE, on_request, serve, on_close};
    static const SbxProtocol protocol = {step, sbx_http2_free};
    session->protocol = &protocol;
    session->speaker = sbx_http2_new(&role, session, session->connection);
}
