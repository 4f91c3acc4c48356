/* Speaks HTTP/2 to a server. */
#include "proxy/http/http2.h"

static void on_response(SbxStream2 *stream, SbxHead *head, gboolean is_last)
{
    /* After an answer of ours it stays unset, and serve() resets the stream. */
    stream->has_head = head->status >= 200 && !stream->exchange->answered;
    if (stream->has_head && !is_last && (head->length < 0 || head->length > SBX_FLOW_ROOM))
        sbx_http2_widen(stream);
    sbx_exchange_respond(stream->exchange, head);
}

static void serve(SbxStream2 *stream)
{
    const SbxExchange *exchange = stream->exchange;
    if (!exchange->downstream || exchange->broken || (exchange->answered && !stream->has_head))
        sbx_http2_reset(stream, NGHTTP2_CANCEL);
}

static void on_close(SbxStream2 *stream, guint32 error_code)
{
    gboolean was_closed = error_code == NGHTTP2_CONNECT_ERROR;
    g_autofree char *problem = was_closed ? g_strdup("it closed the connection")
                                          : g_strconcat("its stream ended with ",
                                                        nghttp2_http2_strerror(error_code), NULL);
    sbx_exchange_leave_upstream(stream->exchange, problem,
                                was_closed || error_code == NGHTTP2_REFUSED_STREAM);
}

static gboolean take(void *data, SbxExchange *exchange)
{
    SbxHttp2 *link = data;
    const SbxHead *request = exchange->request;
    if (request->upgrade || !nghttp2_session_check_request_allowed(link->engine))
        return FALSE;
    /* Servers that honour it in HTTP/1 often pass it over in HTTP/2, and the client would wait. */
    if (!exchange->session->is_http2)
        sbx_exchange_meet_expectation(exchange);
    const char *const pseudo[] = {
        ":method",    request->method,    ":scheme", exchange->secure ? "https" : "http",
        ":authority", request->authority, ":path",   request->target,
        NULL};
    char length[24];
    g_autoptr(GArray) list = sbx_http2_list_fields(pseudo, request, length);
    SbxStream2 *stream = sbx_http2_add_stream(link);
    nghttp2_data_provider provider = sbx_http2_get_provider(stream);
    stream->id = nghttp2_submit_request(link->engine, NULL, (void *)list->data, list->len,
                                        request->has_body ? &provider : NULL, stream);
    if (stream->id < 0) {
        g_ptr_array_remove(link->streams, stream);
        g_free(stream);
        return FALSE;
    }
    stream->exchange = exchange;
    sbx_exchange_join_upstream(exchange, link->connection);
    return TRUE;
}

void sbx_http2_call(SbxUpstream *upstream)
{
    static const SbxHttp2Role role = {FALSE, on_response, serve, on_close};
    static const SbxProtocol protocol = {sbx_http2_step, sbx_http2_free, take};
    upstream->protocol = &protocol;
    upstream->speaker = sbx_http2_new(&role, upstream->session, upstream->uplink->connection);
}
