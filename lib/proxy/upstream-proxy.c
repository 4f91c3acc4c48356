/* Asks an upstream proxy for a tunnel. */
#include <string.h>

#include "proxy/socks.h"
#include "proxy/uplink.h"

static gboolean fail_closed(SbxUplink *uplink)
{
    return sbx_uplink_fail(uplink, "the upstream proxy gave no proper answer");
}

void sbx_uplink_authorize(const SbxUplink *uplink, GString *lines)
{
    if (!uplink->upstream_proxy->user)
        return;
    g_autofree char *pair =
        g_strconcat(uplink->upstream_proxy->user, ":", uplink->upstream_proxy->password, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    g_string_append_printf(lines, "Proxy-Authorization: Basic %s\r\n", encoded);
}

static gboolean await_connect_reply(SbxUplink *uplink)
{
    g_autoptr(SbxHead) head = NULL;
    gsize size = 0;
    SbxHttp1Result result =
        sbx_http1_peek_head(&uplink->reader, uplink->connection, FALSE, &head, &size);
    if (result != SBX_HTTP1_DONE)
        return result != SBX_HTTP1_WAIT && fail_closed(uplink);
    sbx_connection_consume(uplink->connection, size);
    return head->status / 100 == 2
               ? sbx_uplink_reach_server(uplink)
               : sbx_uplink_fail(uplink, "the upstream proxy answered %u", head->status);
}

static gboolean await_socks_reply(SbxUplink *uplink)
{
    const guint8 *data = NULL;
    SbxEndpoint unused;
    gssize size = 0;
    for (gssize have = 0; size == 0; size = sbx_socks_read(data, (gsize)have, &unused))
        if ((have = sbx_connection_peek(uplink->connection, (gsize)have, &data)) <= 0)
            return have != SBX_CONNECTION_WAIT && fail_closed(uplink);
    if (size < 0 || data[1] != SBX_SOCKS_SUCCEEDED)
        return sbx_uplink_fail(uplink, "the upstream proxy answered with SOCKS error %u", data[1]);
    sbx_connection_consume(uplink->connection, (gsize)size);
    return sbx_uplink_reach_server(uplink);
}

static gboolean request_socks(SbxUplink *uplink)
{
    const SbxTarget *target = &uplink->target;
    g_autoptr(GByteArray) request = sbx_socks_write(
        SBX_SOCKS_CONNECT, target->has_address ? &target->address : &target->destination);
    sbx_connection_write(uplink->connection, request->data, request->len);
    uplink->step = await_socks_reply;
    return TRUE;
}

/* Returns the second of two bytes, or -1. */
static int take_choice(SbxUplink *uplink)
{
    const guint8 *data = NULL;
    gssize have = sbx_connection_peek(uplink->connection, 1, &data);
    if (have <= 0 && have != SBX_CONNECTION_WAIT)
        fail_closed(uplink);
    if (have > 0)
        sbx_connection_consume(uplink->connection, 2);
    return have > 0 ? data[1] : -1;
}

static gboolean await_socks_verdict(SbxUplink *uplink)
{
    int verdict = take_choice(uplink);
    if (verdict > 0)
        return sbx_uplink_fail(uplink, "the upstream proxy refused the user or the password");
    return verdict == 0 && request_socks(uplink);
}

static gboolean await_socks_method(SbxUplink *uplink)
{
    const SbxUpstreamProxy *upstream_proxy = uplink->upstream_proxy;
    int method = take_choice(uplink);
    if (method <= SBX_SOCKS_NO_AUTHENTICATION)
        return method == SBX_SOCKS_NO_AUTHENTICATION && request_socks(uplink);
    if (method != SBX_SOCKS_PASSWORD || !upstream_proxy->user)
        return sbx_uplink_fail(uplink, "the upstream proxy wants a sign-in that was not given");
    g_autoptr(GString) login = g_string_new("\1");
    g_string_append(g_string_append_c(login, (char)strlen(upstream_proxy->user)),
                    upstream_proxy->user);
    g_string_append(g_string_append_c(login, (char)strlen(upstream_proxy->password)),
                    upstream_proxy->password);
    sbx_connection_write(uplink->connection, login->str, login->len);
    uplink->step = await_socks_verdict;
    return TRUE;
}

gboolean sbx_uplink_greet_upstream_proxy(SbxUplink *uplink)
{
    if (uplink->upstream_proxy->kind >= SBX_UPSTREAM_SOCKS) {
        guint8 count = uplink->upstream_proxy->user ? 2 : 1;
        const guint8 methods[] = {SBX_SOCKS_VERSION, count, SBX_SOCKS_NO_AUTHENTICATION,
                                  SBX_SOCKS_PASSWORD};
        sbx_connection_write(uplink->connection, methods, 2 + count);
        uplink->step = await_socks_method;
        return TRUE;
    }
    uplink->ends_at_upstream_proxy = uplink->use == SBX_UPLINK_HTTP;
    if (uplink->ends_at_upstream_proxy)
        return sbx_uplink_reach_server(uplink);
    g_autofree char *host = sbx_endpoint_print(&uplink->target.destination);
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", host, host);
    sbx_uplink_authorize(uplink, request);
    g_string_append(request, "\r\n");
    sbx_connection_write(uplink->connection, request->str, request->len);
    uplink->step = await_connect_reply;
    return TRUE;
}
