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
    if (!uplink->parent->user)
        return;
    g_autofree char *pair = g_strconcat(uplink->parent->user, ":", uplink->parent->password, NULL);
    g_autofree char *encoded = g_base64_encode((const guchar *)pair, strlen(pair));
    g_string_append_printf(lines, "Proxy-Authorization: Basic %s\r\n", encoded);
}

static gboolean await_connect_reply(SbxUplink *uplink)
{
    g_autoptr(SbxHead) head = NULL;
    gsize size = 0;
    SbxHttp1Result result = sbx_http1_peek_head(&uplink->reader, uplink->wire, FALSE, &head, &size);
    if (result != SBX_HTTP1_DONE)
        return result != SBX_HTTP1_WAIT && fail_closed(uplink);
    sbx_wire_consume(uplink->wire, size);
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
        if ((have = sbx_wire_peek(uplink->wire, (gsize)have, &data)) <= 0)
            return have != SBX_WIRE_WAIT && fail_closed(uplink);
    if (size < 0 || data[1] != SBX_SOCKS_SUCCEEDED)
        return sbx_uplink_fail(uplink, "the upstream proxy answered with SOCKS error %u", data[1]);
    sbx_wire_consume(uplink->wire, (gsize)size);
    return sbx_uplink_reach_server(uplink);
}

static gboolean request_socks(SbxUplink *uplink)
{
    const SbxPass *pass = &uplink->pass;
    g_autoptr(GByteArray) request =
        sbx_socks_write(SBX_SOCKS_CONNECT, pass->has_address ? &pass->address : &pass->destination);
    sbx_wire_write(uplink->wire, request->data, request->len);
    uplink->step = await_socks_reply;
    return TRUE;
}

/* The second of two bytes, or -1. */
static int take_choice(SbxUplink *uplink)
{
    const guint8 *data = NULL;
    gssize have = sbx_wire_peek(uplink->wire, 1, &data);
    if (have <= 0 && have != SBX_WIRE_WAIT)
        fail_closed(uplink);
    if (have > 0)
        sbx_wire_consume(uplink->wire, 2);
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
    const SbxParent *parent = uplink->parent;
    int method = take_choice(uplink);
    if (method <= SBX_SOCKS_NO_AUTHENTICATION)
        return method == SBX_SOCKS_NO_AUTHENTICATION && request_socks(uplink);
    if (method != SBX_SOCKS_PASSWORD || !parent->user)
        return sbx_uplink_fail(uplink, "the upstream proxy wants a sign-in that was not given");
    g_autoptr(GString) login = g_string_new("\1");
    g_string_append(g_string_append_c(login, (char)strlen(parent->user)), parent->user);
    g_string_append(g_string_append_c(login, (char)strlen(parent->password)), parent->password);
    sbx_wire_write(uplink->wire, login->str, login->len);
    uplink->step = await_socks_verdict;
    return TRUE;
}

gboolean sbx_uplink_greet_parent(SbxUplink *uplink)
{
    if (uplink->parent->kind >= SBX_PARENT_SOCKS) {
        guint8 count = uplink->parent->user ? 2 : 1;
        const guint8 methods[] = {SBX_SOCKS_VERSION, count, SBX_SOCKS_NO_AUTHENTICATION,
                                  SBX_SOCKS_PASSWORD};
        sbx_wire_write(uplink->wire, methods, 2 + count);
        uplink->step = await_socks_method;
        return TRUE;
    }
    uplink->ends_at_parent = uplink->use == SBX_UPLINK_HTTP;
    if (uplink->ends_at_parent)
        return sbx_uplink_reach_server(uplink);
    g_autofree char *host = sbx_endpoint_print(&uplink->pass.destination);
    g_autoptr(GString) request = g_string_new(NULL);
    g_string_printf(request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", host, host);
    sbx_uplink_authorize(uplink, request);
    g_string_append(request, "\r\n");
    sbx_wire_write(uplink->wire, request->str, request->len);
    uplink->step = await_connect_reply;
    return TRUE;
}
