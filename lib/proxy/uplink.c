#include "proxy/uplink.h"
#include "net/route.h"
#include "proxy/io/tls.h"

enum {
    HANDSHAKES_TIMEOUT_MS = 30000
};

gboolean sbx_uplink_fail(SbxUplink *uplink, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    uplink->problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    uplink->is_done = TRUE;
    return FALSE;
}

static void finish(void *data)
{
    SbxUplink *uplink = data;
    sbx_timer_clear(&uplink->timer);
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    uplink->is_done = TRUE;
    /* Asked again, as the rules may have changed meanwhile. */
    if (uplink->problem ||
        sbx_proxy_server_decide(uplink->proxy, &uplink->target).verdict != SBX_VERDICT_ALLOWED)
        sbx_connection_clear(&uplink->connection);
    if (uplink->connection)
        sbx_connection_set_handler(uplink->connection, NULL, NULL);
    uplink->done(uplink->data);
}

static void time_out(void *uplink)
{
    sbx_uplink_fail(uplink, "the handshake timed out");
    finish(uplink);
}

static gboolean shake_hands(SbxUplink *uplink, const char *peer)
{
    g_autoptr(GError) error = NULL;
    return sbx_tls_handshake(uplink->connection, &error) ||
           (error && sbx_uplink_fail(uplink, "%s%s", peer, error->message));
}

static gboolean await_server(SbxUplink *uplink)
{
    if (shake_hands(uplink, ""))
        uplink->is_done = TRUE;
    return FALSE;
}

static gboolean await_upstream_proxy(SbxUplink *uplink)
{
    if (!shake_hands(uplink, "the upstream proxy: "))
        return FALSE;
    uplink->step = sbx_uplink_greet_upstream_proxy;
    return TRUE;
}

static gboolean begin_tls(SbxUplink *uplink, const SbxEndpoint *host, gboolean offers_http2,
                          SbxUplinkStep next)
{
    g_autoptr(GError) error = NULL;
    const GPtrArray *trusts = uplink->proxy->trusts;
    uplink->step = next;
    return sbx_tls_connect(uplink->connection, trusts->pdata[trusts->len - 1], host, offers_http2,
                           &error) ||
           sbx_uplink_fail(uplink, "%s", error->message);
}

gboolean sbx_uplink_reach_server(SbxUplink *uplink)
{
    uplink->is_done = uplink->use < SBX_UPLINK_TLS_HTTP1;
    return !uplink->is_done && begin_tls(uplink, &uplink->target.destination,
                                         uplink->use == SBX_UPLINK_TLS, await_server);
}

static gboolean secure_upstream_proxy(SbxUplink *uplink)
{
    return begin_tls(uplink, &uplink->upstream_proxy->server, FALSE, await_upstream_proxy);
}

static void advance(void *data)
{
    SbxUplink *uplink = data;
    while (uplink->step(uplink)) {
    }
    if (uplink->is_done)
        finish(uplink);
}

static gboolean vet(const SbxEndpoint *address, void *data)
{
    SbxUplink *uplink = data;
    SbxTarget *target = &uplink->target;
    target->has_address = TRUE;
    target->address = *address;
    target->role = sbx_address_get_role(&address->address, target->role);
    return sbx_proxy_server_decide(uplink->proxy, target).verdict == SBX_VERDICT_ALLOWED;
}

static void on_dialled(int fd, const SbxEndpoint *address, const char *problem, void *data)
{
    SbxUplink *uplink = data;
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    if (problem)
        sbx_uplink_fail(uplink, "%s%s", uplink->upstream_proxy ? "the upstream proxy: " : "",
                        problem);
    if (fd < 0) {
        finish(uplink);
        return;
    }
    if (!uplink->upstream_proxy)
        vet(address, uplink);
    uplink->step = !uplink->upstream_proxy ? sbx_uplink_reach_server
                   : uplink->upstream_proxy->kind == SBX_UPSTREAM_HTTPS
                       ? secure_upstream_proxy
                       : sbx_uplink_greet_upstream_proxy;
    uplink->connection = sbx_connection_new(fd);
    uplink->timer = g_timeout_add_once(HANDSHAKES_TIMEOUT_MS, time_out, uplink);
    sbx_connection_set_handler(uplink->connection, advance, uplink);
}

/* The user chose the upstream proxy, so its address needs no rule. */
static gboolean accept_any(const SbxEndpoint *address, void *data)
{
    return TRUE;
}

static void dial_upstream_proxy(SbxUplink *uplink)
{
    static const SbxDialHandlers handlers = {accept_any, on_dialled};
    uplink->dial = sbx_dial_new(&uplink->upstream_proxy->server, &handlers, uplink);
}

static gboolean is_vetted(const SbxUplink *uplink)
{
    return uplink->target.has_address &&
           sbx_proxy_server_decide(uplink->proxy, &uplink->target).verdict == SBX_VERDICT_ALLOWED;
}

/* Keeps the first address that passes, and has none dialled. */
static gboolean vet_only(const SbxEndpoint *address, void *uplink)
{
    if (!is_vetted(uplink))
        vet(address, uplink);
    return FALSE;
}

static void on_looked_up(int fd, const SbxEndpoint *address, const char *problem, void *data)
{
    SbxUplink *uplink = data;
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    if (problem)
        sbx_uplink_fail(uplink, "%s", problem);
    if (is_vetted(uplink))
        dial_upstream_proxy(uplink);
    else
        finish(uplink);
}

static void begin(SbxUplink *uplink)
{
    static const SbxDialHandlers direct = {vet, on_dialled};
    static const SbxDialHandlers looking_up = {vet_only, on_looked_up};
    const SbxProxyServer *proxy = uplink->proxy;
    g_autoptr(GError) error = NULL;
    SbxRoute route;
    gboolean known = sbx_route_choose(&route, proxy->settings, proxy->connect_to,
                                      &uplink->target.destination, &error);
    uplink->target.role = route.role;
    uplink->upstream_proxy = route.upstream;
    if (!known) {
        sbx_uplink_fail(uplink, "%s", error->message);
        uplink->timer = g_timeout_add_once(0, finish, uplink);
    } else if (route.sees_address) {
        uplink->dial = sbx_dial_new(&route.target, route.upstream ? &looking_up : &direct, uplink);
    } else {
        dial_upstream_proxy(uplink);
    }
}

SbxUplink *sbx_uplink_new(SbxProxyServer *proxy, const SbxTarget *target, SbxUplinkUse use,
                          GSourceOnceFunc done, void *data)
{
    SbxUplink *uplink = g_new(SbxUplink, 1);
    *uplink = (SbxUplink){proxy, *target, use, .done = done, .data = data};
    uplink->target.has_address = FALSE;
    begin(uplink);
    /* Its owner learns of the end only through `done`. */
    uplink->is_done = FALSE;
    return uplink;
}

void sbx_uplink_free(SbxUplink *uplink)
{
    sbx_timer_clear(&uplink->timer);
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    g_clear_pointer(&uplink->upstream_proxy, sbx_upstream_proxy_free);
    sbx_connection_clear(&uplink->connection);
    g_free(uplink->problem);
    g_free(uplink);
}

char *sbx_uplink_explain(SbxUplink *uplink, guint *status)
{
    SbxPolicyQuery query = sbx_target_get_query(&uplink->target);
    SbxDecision decision = sbx_network_policy_decide(uplink->proxy->policy, &query);
    gboolean denied = !uplink->problem && decision.verdict != SBX_VERDICT_ALLOWED;
    *status = denied ? 403 : 502;
    return denied
               ? sbx_proxy_server_record_denied(uplink->proxy, &uplink->target, &query, decision)
               : sbx_proxy_server_record_failure(uplink->proxy, &uplink->target,
                                                 uplink->problem ? uplink->problem : "try again");
}
