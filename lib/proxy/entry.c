/* The ways in for a client that knows of the proxy: CONNECT, SOCKS5, and plain HTTP. */
#include <string.h>

#include "proxy/peer.h"
#include "proxy/socks.h"
#include "proxy/tunnel.h"

static void reply_socks(SbxTunnel *tunnel, guint8 code)
{
    SbxEndpoint nowhere;
    sbx_endpoint_init(&nowhere, "0.0.0.0", 0, NULL);
    g_autoptr(GByteArray) reply = sbx_socks_write(code, &nowhere);
    sbx_connection_write(tunnel->connection, reply->data, reply->len);
}

static void reply_connect(SbxTunnel *tunnel, guint status, const char *body)
{
    g_autofree char *reply =
        body ? g_strdup_printf("HTTP/1.1 %u %s\r\nContent-Type: text/plain; charset=utf-8\r\n"
                               "Content-Length: %zu\r\nConnection: close\r\n\r\n%s",
                               status, sbx_status_get_reason(status), strlen(body), body)
             : g_strdup("HTTP/1.1 200 Connection established\r\n\r\n");
    sbx_connection_write(tunnel->connection, reply, strlen(reply));
}

gboolean sbx_entry_reply(SbxTunnel *tunnel)
{
    const SbxRefusal *refusal = &tunnel->refusal;
    SbxOwed owed = tunnel->owes;
    tunnel->owes = SBX_OWES_NOTHING;
    /* Clients show a refusal's text only if it comes through the tunnel. */
    gboolean goes_on = !refusal->body || owed == SBX_OWES_NOTHING ||
                       (sbx_tunnel_expects_web(tunnel) && owed == SBX_OWES_CONNECT_REPLY &&
                        refusal->status != 503);
    if (owed == SBX_OWES_CONNECT_REPLY)
        reply_connect(tunnel, refusal->status, goes_on ? NULL : refusal->body);
    if (owed == SBX_OWES_SOCKS_REPLY)
        reply_socks(tunnel, goes_on                  ? SBX_SOCKS_SUCCEEDED
                            : refusal->status == 403 ? SBX_SOCKS_NOT_ALLOWED
                            : refusal->status == 502 ? SBX_SOCKS_UNREACHABLE
                                                     : SBX_SOCKS_FAILED);
    return goes_on;
}

static gboolean read_socks_request(SbxTunnel *tunnel)
{
    SbxEndpoint *destination = &tunnel->target.destination;
    const guint8 *data = NULL;
    gssize size = 0;
    for (gssize have = 0; size == 0; size = sbx_socks_read(data, (gsize)have, destination))
        if ((have = sbx_connection_peek(tunnel->connection, (gsize)have, &data)) <= 0)
            return sbx_tunnel_wait(tunnel, have);
    if (size < 0 || data[1] != SBX_SOCKS_CONNECT || !*destination->host || !destination->port) {
        reply_socks(tunnel, size > 0 && data[1] != SBX_SOCKS_CONNECT ? SBX_SOCKS_UNSUPPORTED
                                                                     : SBX_SOCKS_FAILED);
        return sbx_tunnel_say_goodbye(tunnel);
    }
    sbx_connection_consume(tunnel->connection, (gsize)size);
    sbx_proxy_server_restore_name(tunnel->proxy, &tunnel->target.destination);
    tunnel->target.entry = "socks5";
    tunnel->owes = SBX_OWES_SOCKS_REPLY;
    tunnel->stage = sbx_tunnel_admit;
    return TRUE;
}

static gboolean turn_away(SbxTunnel *tunnel)
{
    sbx_audit_add(tunnel->proxy->owner.audit, "failure", "reason",
                  "a client that is not the proxy's owner did not present its token", NULL);
    return sbx_tunnel_say_goodbye(tunnel);
}

/* RFC 1929: a version, and then a name and a password, each after its length. */
static gboolean read_socks_password(SbxTunnel *tunnel)
{
    const guint8 *data = NULL;
    gsize size = 1;
    gssize have = 0;
    for (int field = 0;
         field < 2 && (have = sbx_connection_peek(tunnel->connection, size, &data)) > 0; field++)
        size += 1 + (gsize)data[size];
    if (have <= 0 || (have = sbx_connection_peek(tunnel->connection, size - 1, &data)) <= 0)
        return sbx_tunnel_wait(tunnel, have);
    const guint8 *password = data + 2 + data[1];
    gboolean agrees =
        !tunnel->needs_token || sbx_token_matches(tunnel->proxy->token, password + 1, *password);
    sbx_connection_consume(tunnel->connection, size);
    sbx_connection_write(tunnel->connection, (const guint8[]){SBX_SOCKS_PASSWORD_VERSION, !agrees},
                         2);
    tunnel->stage = read_socks_request;
    return agrees || turn_away(tunnel);
}

static gboolean read_socks_greeting(SbxTunnel *tunnel)
{
    const guint8 *data = NULL;
    gssize have = sbx_connection_peek(tunnel->connection, 1, &data);
    gsize size = have > 0 ? 2 + (gsize)data[1] : 0;
    if (have <= 0 || (have = sbx_connection_peek(tunnel->connection, size - 1, &data)) <= 0)
        return sbx_tunnel_wait(tunnel, have);
    guint8 method = !tunnel->needs_token && memchr(data + 2, SBX_SOCKS_NO_AUTHENTICATION, size - 2)
                        ? SBX_SOCKS_NO_AUTHENTICATION
                    : tunnel->proxy->token && memchr(data + 2, SBX_SOCKS_PASSWORD, size - 2)
                        ? SBX_SOCKS_PASSWORD
                        : SBX_SOCKS_NO_METHOD;
    sbx_connection_consume(tunnel->connection, size);
    sbx_connection_write(tunnel->connection, (const guint8[]){SBX_SOCKS_VERSION, method}, 2);
    tunnel->stage = method == SBX_SOCKS_PASSWORD ? read_socks_password : read_socks_request;
    return method != SBX_SOCKS_NO_METHOD ||
           (tunnel->needs_token ? turn_away(tunnel) : sbx_tunnel_say_goodbye(tunnel));
}

static gboolean ask_for_token(SbxTunnel *tunnel)
{
    static const char body[] =
        "This proxy serves only its owner, and clients that give its token as "
        "their password. The owner gets that with: sbx proxy token\n";
    g_autofree char *reply = g_strdup_printf(
        "HTTP/1.1 407 Proxy Authentication Required\r\nProxy-Authenticate: Basic realm=\"sbx\"\r\n"
        "Content-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\nConnection: "
        "close\r\n\r\n%s",
        strlen(body), body);
    sbx_connection_write(tunnel->connection, reply, strlen(reply));
    return turn_away(tunnel);
}

static gboolean read_connect(SbxTunnel *tunnel)
{
    g_autoptr(SbxHead) head = NULL;
    gsize size = 0;
    SbxHttp1Result result =
        sbx_http1_peek_head(&tunnel->reader, tunnel->connection, TRUE, &head, &size);
    if (result == SBX_HTTP1_WAIT && !tunnel->is_late)
        return FALSE;
    if (tunnel->needs_token &&
        !(head && sbx_token_is_presented(tunnel->proxy->token, head->proxy_authorization)))
        return ask_for_token(tunnel);
    /* The session refuses whatever is malformed or late. */
    if (!head || !g_str_equal(head->method, "CONNECT")) {
        tunnel->target.entry = "http";
        return sbx_tunnel_open_session(tunnel, FALSE);
    }
    if (head->has_body || !sbx_endpoint_parse(&tunnel->target.destination, head->target, NULL) ||
        !tunnel->target.destination.port) {
        reply_connect(tunnel, 400,
                      "CONNECT takes HOST:PORT, with an IPv6 address in brackets, and no body\n");
        return sbx_tunnel_say_goodbye(tunnel);
    }
    sbx_connection_consume(tunnel->connection, size);
    tunnel->has_web_client = sbx_fields_find(head->fields, "user-agent") != NULL;
    sbx_proxy_server_restore_name(tunnel->proxy, &tunnel->target.destination);
    tunnel->target.entry = "connect";
    tunnel->owes = SBX_OWES_CONNECT_REPLY;
    tunnel->stage = sbx_tunnel_admit;
    return TRUE;
}

gboolean sbx_entry_read(SbxTunnel *tunnel)
{
    const guint8 *data = NULL;
    gssize have = sbx_connection_peek(tunnel->connection, 0, &data);
    if (have <= 0)
        return sbx_tunnel_wait(tunnel, have);
    if (*data < '\n' && *data != SBX_SOCKS_VERSION)
        return sbx_tunnel_wait(tunnel, SBX_CONNECTION_FAILED);
    tunnel->stage = *data == SBX_SOCKS_VERSION ? read_socks_greeting : read_connect;
    return TRUE;
}
