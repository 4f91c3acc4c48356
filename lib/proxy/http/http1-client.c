/* Speaks HTTP/1.1 to a server, one request at a time. */
#include "base/text.h"
#include "proxy/http/session.h"

enum {
    /* With more upstreams than this, one that falls idle is closed. */
    KEPT_MAX = 16
};

typedef struct {
    SbxUpstream *upstream;
    SbxConnection *connection;
    gboolean is_used;
    SbxExchange *exchange;
    SbxHttp1Reader reader;
    gboolean sent_head;
    gboolean chunked;
    gboolean sent_all;
    gboolean reads_body;
    gboolean closes;
    const char *problem;
} Client;

static void write_head(Client *client)
{
    const SbxHead *request = client->exchange->request;
    const SbxUplink *uplink = client->upstream->uplink;
    gboolean whole_url = uplink->ends_at_upstream_proxy;
    g_autofree char *line = g_strconcat(
        request->method, " ", whole_url ? "http://" : "", whole_url ? request->authority : "",
        whole_url && *request->target == '*' ? "" : request->target, " HTTP/1.1", NULL);
    g_autoptr(GString) extra = g_string_new(NULL);
    g_string_printf(extra, "Host: %s\r\n", request->authority);
    client->chunked = request->has_body && sbx_http1_needs_chunks(request);
    if (client->chunked)
        g_string_append(extra, "Transfer-Encoding: chunked\r\n");
    else if (request->length >= 0 || sbx_text_is_one_of(request->method, "POST PUT PATCH"))
        g_string_append_printf(extra, "Content-Length: %ld\r\n", MAX(request->length, 0));
    if (request->takes_trailers)
        g_string_append(extra, "TE: trailers\r\nConnection: TE\r\n");
    if (whole_url)
        sbx_uplink_authorize(uplink, extra);
    sbx_http1_write_head(client->connection, line, request, extra->str);
    client->sent_head = TRUE;
}

static void write_request(Client *client)
{
    SbxExchange *exchange = client->exchange;
    if (!client->sent_head)
        write_head(client);
    /* The downstream opens this direction again when it has passed the upgrade on. */
    if (exchange->upgraded && exchange->responses.length > 0)
        return;
    if (!client->sent_all)
        client->sent_all = sbx_http1_write_body(client->connection, sbx_exchange_read_up(exchange),
                                                client->chunked, exchange->downstream);
    if (client->sent_all && exchange->upgraded)
        sbx_connection_end(client->connection);
}

static gboolean take_head(Client *client, SbxHead *head)
{
    SbxExchange *exchange = client->exchange;
    gboolean upgrades = head->status == 101;
    if ((upgrades && (!exchange->request->upgrade || !head->upgrade)) ||
        (head->status == 407 && client->upstream->uplink->ends_at_upstream_proxy)) {
        client->problem =
            upgrades ? "it switched protocols unasked" : "the upstream proxy answered 407";
        exchange->heard = TRUE;
        sbx_head_free(head);
        return FALSE;
    }
    if (!upgrades)
        g_clear_pointer(&head->upgrade, g_free);
    if (upgrades || head->status >= 200) {
        gboolean is_empty = head->status == 204 || head->status == 304 ||
                            g_str_equal(exchange->request->method, "HEAD");
        sbx_http1_expect_body(&client->reader, head->chunked && !is_empty && !upgrades,
                              upgrades   ? -1
                              : is_empty ? 0
                                         : head->length);
        client->reads_body = TRUE;
        client->closes = head->closes || client->reader.state == SBX_BODY_TO_THE_END;
        client->sent_all &= !upgrades;
        exchange->upgraded = upgrades;
    }
    sbx_exchange_respond(exchange, head);
    return TRUE;
}

static gboolean read_response(Client *client)
{
    SbxExchange *exchange = client->exchange;
    SbxHttp1Result result = SBX_HTTP1_DONE;
    if (!client->reads_body) {
        SbxHead *head = NULL;
        gsize size = 0;
        result = sbx_http1_peek_head(&client->reader, client->connection, FALSE, &head, &size);
        if (result == SBX_HTTP1_DONE)
            sbx_connection_consume(client->connection, size);
        if (result == SBX_HTTP1_DONE && !take_head(client, head))
            return FALSE;
        if (result == SBX_HTTP1_DONE && !client->reads_body)
            sbx_connection_schedule(client->connection);
    }
    if (client->reads_body)
        result = sbx_http1_read_body(&client->reader, client->connection, &exchange->down,
                                     exchange->downstream);
    if (result == SBX_HTTP1_FAULT) {
        exchange->heard = TRUE;
        client->problem = client->reader.fault.cause;
    }
    return result == SBX_HTTP1_WAIT || result == SBX_HTTP1_DONE;
}

static gboolean step(void *data)
{
    Client *client = data;
    SbxExchange *exchange = client->exchange;
    const guint8 *unused = NULL;
    /* An idle server has nothing to say but goodbye. */
    if (!exchange)
        return sbx_connection_peek(client->connection, 0, &unused) == SBX_CONNECTION_WAIT;
    if (!exchange->downstream || exchange->broken || (exchange->answered && !client->reads_body))
        return FALSE;
    write_request(client);
    if (!read_response(client))
        return FALSE;
    if (!exchange->down.ended)
        return TRUE;
    if (exchange->upgraded)
        return !sbx_connection_has_failed(client->connection) &&
               !(client->sent_all && sbx_connection_is_flushed(client->connection));
    if (client->closes || !client->sent_all || client->upstream->session->upstreams->len > KEPT_MAX)
        return FALSE;
    sbx_exchange_leave_upstream(exchange, NULL, FALSE);
    *client = (Client){client->upstream, client->connection, .is_used = TRUE};
    return step(client);
}

static gboolean take(void *data, SbxExchange *exchange)
{
    Client *client = data;
    if (client->exchange ||
        (exchange->request->upgrade && client->upstream->uplink->ends_at_upstream_proxy))
        return FALSE;
    client->exchange = exchange;
    sbx_exchange_join_upstream(exchange, client->connection);
    return TRUE;
}

static void free_client(void *data)
{
    Client *client = data;
    /* A server may close a kept connection just as we use it. */
    if (client->exchange)
        sbx_exchange_leave_upstream(client->exchange,
                                    client->problem ? client->problem : "it closed the connection",
                                    client->is_used);
    g_free(client);
}

void sbx_http1_call(SbxUpstream *upstream)
{
    static const SbxProtocol protocol = {step, free_client, take};
    upstream->protocol = &protocol;
    upstream->speaker =
        g_memdup2(&(Client){upstream, upstream->uplink->connection}, sizeof(Client));
}
