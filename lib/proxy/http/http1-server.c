/* Speaks HTTP/1 to a client, one request at a time. */
#include "proxy/http/session.h"

typedef struct {
    SbxSession *session;
    SbxHttp1Reader reader;
    SbxExchange *exchange;
    gboolean sends_body;
    gboolean chunked;
    gboolean sent_all;
    gboolean closes; /* after this answer */
    gboolean is_closing;
} Server;

static void set_deadline(SbxSession *session, gboolean running)
{
    gint64 patience = sbx_proxy_server_get_timeout_us(session->proxy, SBX_SETTING_TIMEOUT_REQUEST);
    session->is_late &= running && session->deadline;
    session->deadline = !running            ? 0
                        : session->deadline ? session->deadline
                                            : g_get_monotonic_time() + patience;
}

static void read_request(Server *server)
{
    static const SbxHttpFault late = {408,
                                      "its header did not come within the setting timeout.request"};
    SbxSession *session = server->session;
    SbxHead *head = NULL;
    gsize size = 0;
    SbxHttp1Result result =
        sbx_http1_peek_head(&server->reader, session->connection, TRUE, &head, &size);
    gboolean is_late = session->is_late;
    set_deadline(session, result == SBX_HTTP1_WAIT && server->reader.scanned > 0 && !is_late);
    server->is_closing = result == SBX_HTTP1_CLOSED;
    if (server->is_closing || (result == SBX_HTTP1_WAIT && !is_late))
        return;
    *server = (Server){session, server->reader,
                       .closes = !head || head->closes || session->refusal->body};
    if (head) {
        sbx_connection_consume(session->connection, size);
        sbx_http1_expect_body(&server->reader, head->chunked, MAX(head->length, 0));
    }
    const SbxHttpFault *fault = head                       ? NULL
                                : result == SBX_HTTP1_WAIT ? &late
                                                           : &server->reader.fault;
    server->exchange = sbx_session_begin(session, head ? head : sbx_head_new(), fault);
}

/* Returns FALSE if the client has gone. */
static gboolean read_body(Server *server)
{
    SbxExchange *exchange = server->exchange;
    SbxConnection *connection = server->session->connection;
    const guint8 *unused = NULL;
    if (exchange->up.ended || server->reader.fault.status)
        return exchange->upgraded ||
               sbx_connection_peek(connection, 0, &unused) != SBX_CONNECTION_FAILED;
    if (sbx_exchange_drops_body(exchange))
        sbx_flow_clear(&exchange->up);
    SbxHttp1Result result =
        sbx_http1_read_body(&server->reader, connection, &exchange->up, exchange->upstream);
    if (result == SBX_HTTP1_FAULT) {
        if (!sbx_exchange_drops_body(exchange))
            sbx_exchange_reject(exchange, server->reader.fault.status, server->reader.fault.cause);
        sbx_proxy_server_unhold(server->session->proxy, &exchange->target);
        sbx_connection_schedule(exchange->upstream);
    }
    return result != SBX_HTTP1_CLOSED;
}

static void write_head(Server *server, const SbxHead *head)
{
    SbxExchange *exchange = server->exchange;
    const SbxHead *request = exchange->request;
    gboolean is_interim = head->status < 200 && head->status != 101;
    gboolean is_empty = head->status < 200 || head->status == 204;
    gboolean has_body = !is_empty && head->status != 304 && g_strcmp0(request->method, "HEAD") != 0;
    if (is_interim && request->is_old)
        return;
    g_autoptr(GString) extra = g_string_new(NULL);
    if (!is_interim) {
        server->sends_body = TRUE;
        server->chunked = has_body && !request->is_old && sbx_http1_needs_chunks(head);
        server->closes |= !exchange->up.ended || head->status == 101;
    }
    if (server->chunked)
        g_string_append(extra, "Transfer-Encoding: chunked\r\n");
    else if (!is_empty && head->length >= 0)
        g_string_append_printf(extra, "Content-Length: %ld\r\n", head->length);
    if (server->closes && head->status >= 200)
        g_string_append(extra, "Connection: close\r\n");
    if (head->status == 101)
        sbx_http1_expect_body(&server->reader, FALSE, -1);
    g_autofree char *line =
        g_strdup_printf("HTTP/1.1 %u %s", head->status,
                        head->reason ? head->reason : sbx_status_get_reason(head->status));
    sbx_http1_write_head(server->session->connection, line, head, extra->str);
}

static void write_response(Server *server)
{
    SbxExchange *exchange = server->exchange;
    SbxConnection *connection = server->session->connection;
    while (exchange->responses.length > 0 && sbx_connection_has_room(connection)) {
        g_autoptr(SbxHead) head = sbx_exchange_pop_response(exchange);
        if (!head)
            break;
        write_head(server, head);
        if (head->status == 101) {
            exchange->up.ended = FALSE;
            sbx_connection_schedule(connection);
        }
    }
    if (server->sends_body && !server->sent_all)
        server->sent_all = sbx_http1_write_body(connection, sbx_exchange_read_down(exchange),
                                                server->chunked, exchange->upstream);
    if (server->sent_all && exchange->upgraded)
        sbx_connection_end(connection);
}

static gboolean serve(Server *server)
{
    SbxExchange *exchange = server->exchange;
    SbxConnection *connection = server->session->connection;
    gboolean is_there = read_body(server);
    write_response(server);
    if (!is_there || exchange->broken) {
        sbx_connection_reset_on_close(connection);
        return FALSE;
    }
    /* After an upgrade each direction ends by itself. */
    if (server->sent_all && (!exchange->upgraded || !exchange->upstream)) {
        server->is_closing = server->closes;
        sbx_session_release(server->session, g_steal_pointer(&server->exchange));
        sbx_connection_schedule(connection);
    }
    return TRUE;
}

static gboolean step(void *data)
{
    Server *server = data;
    SbxSession *session = server->session;
    if (sbx_connection_has_failed(session->connection))
        return FALSE;
    if (!server->exchange && !server->is_closing && sbx_connection_has_room(session->connection))
        read_request(server);
    if (!server->is_closing)
        return !server->exchange || serve(server);
    set_deadline(session, sbx_connection_is_flushed(session->connection));
    return sbx_connection_linger(session->connection) && !session->is_late;
}

static void free_server(void *data)
{
    Server *server = data;
    if (server->exchange)
        sbx_session_release(server->session, server->exchange);
    g_free(server);
}

void sbx_http1_serve(SbxSession *session)
{
    static const SbxProtocol protocol = {step, free_server};
    session->protocol = &protocol;
    session->speaker = g_memdup2(&(Server){session}, sizeof(Server));
}
