#include "proxy/tunnel.h"
#include "proxy/io/tls.h"
#include "proxy/peer.h"
#include "proxy/sniff.h"

/* A silent client may be waiting for the server to speak first, so it is not kept long. One that
 * has sent part of a line may be waiting for an answer to it. */
#define SILENCE_US ((gint64)2 * G_USEC_PER_SEC)
#define FRAGMENT_US ((gint64)G_USEC_PER_SEC / 4)

static gboolean sniff(SbxTunnel *tunnel);

static void end(void *tunnel)
{
    g_hash_table_remove(((SbxTunnel *)tunnel)->proxy->tunnels, tunnel);
}

static void advance(void *data)
{
    SbxTunnel *tunnel = data;
    while (tunnel->stage(tunnel)) {
    }
    if (tunnel->is_over)
        end(tunnel);
}

static gboolean enter(SbxTunnel *tunnel, SbxTunnelStage stage, gint64 patience_us)
{
    tunnel->stage = stage;
    tunnel->deadline = patience_us ? g_get_monotonic_time() + patience_us : 0;
    tunnel->is_late = FALSE;
    return TRUE;
}

static gint64 usual_patience(const SbxTunnel *tunnel)
{
    return sbx_proxy_server_get_timeout_us(tunnel->proxy, SBX_SETTING_TIMEOUT_REQUEST);
}

gboolean sbx_tunnel_wait(SbxTunnel *tunnel, gssize peeked)
{
    tunnel->is_over = peeked != SBX_CONNECTION_WAIT || tunnel->is_late;
    if (tunnel->is_over)
        sbx_connection_reset_on_close(tunnel->connection);
    return FALSE;
}

static gboolean linger(SbxTunnel *tunnel)
{
    tunnel->is_over = !sbx_connection_linger(tunnel->connection) || tunnel->is_late;
    return FALSE;
}

gboolean sbx_tunnel_say_goodbye(SbxTunnel *tunnel)
{
    return enter(tunnel, linger, SILENCE_US);
}

static gboolean is_web_port(const SbxTunnel *tunnel)
{
    return tunnel->target.destination.port == 80 || tunnel->target.destination.port == 443;
}

gboolean sbx_tunnel_expects_web(const SbxTunnel *tunnel)
{
    return tunnel->has_web_client || is_web_port(tunnel);
}

static gboolean listen_to_client(SbxTunnel *tunnel)
{
    if (!sbx_entry_reply(tunnel))
        return sbx_tunnel_say_goodbye(tunnel);
    gboolean is_refused = tunnel->refusal.body != NULL;
    gboolean expects_web = is_refused
                               ? sbx_tunnel_expects_web(tunnel)
                               : sbx_proxy_server_decide(tunnel->proxy, &tunnel->target).web_only;
    /* Once the server is connected there is no deadline, since either side may speak first. */
    return enter(tunnel, sniff,
                 tunnel->uplink && !is_refused ? 0
                 : expects_web                 ? usual_patience(tunnel)
                                               : SILENCE_US);
}

/* The refusal is given in the protocol that the client speaks. Takes `body`. */
static gboolean refuse(SbxTunnel *tunnel, guint status, char *body)
{
    g_clear_pointer(&tunnel->uplink, sbx_uplink_free);
    tunnel->refusal = (SbxRefusal){status, body};
    return listen_to_client(tunnel);
}

static gboolean deny(SbxTunnel *tunnel, const SbxPolicyQuery *query, SbxDecision decision)
{
    return refuse(tunnel, 403,
                  sbx_proxy_server_record_denied(tunnel->proxy, &tunnel->target, query, decision));
}

static SbxDecision decide(const SbxTunnel *tunnel, SbxPolicyQuery *query)
{
    *query = sbx_target_get_query(&tunnel->target);
    query->is_opaque = tunnel->is_opaque;
    return sbx_network_policy_decide(tunnel->proxy->policy, query);
}

static void wake(void *data)
{
    SbxTunnel *tunnel = data;
    tunnel->is_held = FALSE;
    sbx_connection_schedule(tunnel->connection);
}

static gboolean await_uplink(SbxTunnel *tunnel)
{
    SbxUplink *uplink = tunnel->uplink;
    if (!uplink->is_done)
        return FALSE;
    if (!uplink->connection) {
        guint status = 0;
        char *body = sbx_uplink_explain(uplink, &status);
        return refuse(tunnel, status, body);
    }
    tunnel->target = uplink->target;
    return listen_to_client(tunnel);
}

static gboolean dial(SbxTunnel *tunnel)
{
    tunnel->uplink = sbx_uplink_new(tunnel->proxy, &tunnel->target, SBX_UPLINK_BYTES, wake, tunnel);
    return enter(tunnel, await_uplink, 0);
}

gboolean sbx_tunnel_admit(SbxTunnel *tunnel)
{
    const guint8 *data = NULL;
    enter(tunnel, sbx_tunnel_admit, 0);
    if (tunnel->refusal.body)
        return listen_to_client(tunnel);
    if (tunnel->is_held) {
        gssize have = 0;
        while (have < SBX_HEAD_MAX &&
               (have = sbx_connection_peek(tunnel->connection, (gsize)have, &data)) > 0) {
        }
        /* Elsewhere it may have said all that it has to, and still wait for an answer. */
        gboolean has_left =
            have == SBX_CONNECTION_END && (tunnel->owes || tunnel->target.destination.port == 443);
        return (has_left || have == SBX_CONNECTION_FAILED) && sbx_tunnel_wait(tunnel, have);
    }
    SbxPolicyQuery query;
    SbxDecision decision = decide(tunnel, &query);
    tunnel->is_held = sbx_proxy_server_hold(tunnel->proxy, &tunnel->target, decision, wake, tunnel);
    if (tunnel->is_held)
        return TRUE;
    if (decision.verdict != SBX_VERDICT_ALLOWED)
        return deny(tunnel, &query, decision);
    /* On the web the client speaks first, and what it says may keep us from dialling at all. */
    return decision.web_only || is_web_port(tunnel) ? listen_to_client(tunnel) : dial(tunnel);
}

gboolean sbx_tunnel_open_session(SbxTunnel *tunnel, gboolean is_http2)
{
    /* A client that sends plain HTTP to the proxy names a destination in each request instead. */
    gboolean has_destination = *tunnel->target.destination.host != '\0';
    tunnel->deadline = 0;
    tunnel->session =
        sbx_session_new(tunnel->proxy, tunnel->connection, &tunnel->target, has_destination,
                        is_http2, &tunnel->refusal, g_steal_pointer(&tunnel->uplink), end, tunnel);
    return FALSE;
}

static gboolean await_handshake(SbxTunnel *tunnel)
{
    g_autoptr(GError) error = NULL;
    if (sbx_tls_handshake(tunnel->connection, &error))
        return sbx_tunnel_open_session(tunnel, sbx_tls_chose_http2(tunnel->connection));
    if (!error)
        return sbx_tunnel_wait(tunnel, SBX_CONNECTION_WAIT);
    if (!tunnel->refusal.body)
        g_free(sbx_proxy_server_record_failure(
            tunnel->proxy, &tunnel->target,
            "the client ended TLS with the proxy; it may not trust its CA"));
    return sbx_tunnel_say_goodbye(tunnel);
}

static gboolean open_tls(SbxTunnel *tunnel, const SbxEndpoint *server_name)
{
    g_autoptr(GError) error = NULL;
    g_clear_pointer(&tunnel->uplink, sbx_uplink_free);
    /* The client checks the certificate against the name that it sent, if it sent one. */
    if (sbx_tls_accept(tunnel->connection, tunnel->proxy->owner.authority,
                       *server_name->host ? server_name : &tunnel->target.destination, &error))
        return enter(tunnel, await_handshake, usual_patience(tunnel));
    g_free(sbx_proxy_server_record_failure(tunnel->proxy, &tunnel->target, error->message));
    return sbx_tunnel_wait(tunnel, SBX_CONNECTION_FAILED);
}

static gboolean has_credentials(const SbxTunnel *tunnel)
{
    return !tunnel->is_opaque &&
           sbx_credential_cache_covers(tunnel->proxy->owner.cache, &tunnel->target.destination);
}

static gboolean pass_on(SbxTunnel *tunnel, SbxSniffed sniffed, const SbxEndpoint *server_name)
{
    SbxPolicyQuery query;
    SbxDecision decision = decide(tunnel, &query);
    if (decision.verdict != SBX_VERDICT_ALLOWED)
        return deny(tunnel, &query, decision);
    if (sniffed == SBX_SNIFFED_BAD_TLS ||
        (*server_name->host && !g_str_equal(server_name->host, tunnel->target.destination.host))) {
        g_autofree char *reason =
            sniffed == SBX_SNIFFED_BAD_TLS
                ? g_strdup("its TLS hello is malformed, or never came whole")
                : g_strdup_printf("its TLS hello names another host, %s", server_name->host);
        return refuse(
            tunnel, 403,
            sbx_proxy_server_record_refused(tunnel->proxy, &tunnel->target, &query, reason));
    }
    /* Plain HTTP is always read, since each request names a host of its own. */
    gboolean is_http = sniffed == SBX_SNIFFED_HTTP1 || sniffed == SBX_SNIFFED_HTTP2;
    gboolean opens = is_http || decision.inspect || has_credentials(tunnel);
    if (!opens && !tunnel->uplink)
        return dial(tunnel);
    sbx_proxy_server_record_allowed(tunnel->proxy, &tunnel->target, &query, decision,
                                    opens ? "opened" : "spliced");
    if (opens)
        return is_http ? sbx_tunnel_open_session(tunnel, sniffed == SBX_SNIFFED_HTTP2)
                       : open_tls(tunnel, server_name);
    tunnel->deadline = 0;
    tunnel->pump = sbx_pump_new(tunnel->connection, tunnel->uplink->connection, end, tunnel);
    return FALSE;
}

static void watch_server(void *data)
{
    SbxTunnel *tunnel = data;
    const guint8 *unused = NULL;
    tunnel->server_spoke =
        sbx_connection_peek(tunnel->uplink->connection, 0, &unused) != SBX_CONNECTION_WAIT;
    if (tunnel->server_spoke)
        sbx_connection_schedule(tunnel->connection);
}

/* Says SBX_SNIFFED_TOO_LITTLE for as long as waiting makes sense. */
static SbxSniffed read_first_bytes(SbxTunnel *tunnel, SbxEndpoint *server_name)
{
    SbxSniffed sniffed = SBX_SNIFFED_TOO_LITTLE;
    const guint8 *data = NULL;
    gssize have = 0;
    gsize seen = 0;
    while (sniffed <= SBX_SNIFFED_PART_OF_TLS &&
           (have = sbx_connection_peek(tunnel->connection, seen, &data)) > 0)
        sniffed = sbx_sniff(data, seen = (gsize)have, server_name);
    if (sniffed > SBX_SNIFFED_PART_OF_TLS)
        return sniffed;
    gboolean is_tls = sniffed == SBX_SNIFFED_PART_OF_TLS;
    gboolean can_wait = have == SBX_CONNECTION_WAIT && !tunnel->is_late;
    if (seen > 0 && can_wait && !tunnel->has_begun) {
        gboolean is_web = is_tls || is_web_port(tunnel) || !tunnel->uplink;
        tunnel->has_begun = enter(tunnel, sniff, is_web ? usual_patience(tunnel) : FRAGMENT_US);
    }
    if (can_wait && (is_tls || !tunnel->server_spoke))
        return SBX_SNIFFED_TOO_LITTLE;
    /* Browsers and probes connect, and leave without a word. */
    tunnel->is_over = seen == 0 && have != SBX_CONNECTION_WAIT && !tunnel->uplink;
    return tunnel->is_over ? SBX_SNIFFED_TOO_LITTLE
           : is_tls        ? SBX_SNIFFED_BAD_TLS
                           : SBX_SNIFFED_OTHER;
}

static gboolean sniff(SbxTunnel *tunnel)
{
    SbxEndpoint server_name = {0};
    SbxSniffed sniffed =
        tunnel->is_opaque ? SBX_SNIFFED_OTHER : read_first_bytes(tunnel, &server_name);
    if (sniffed == SBX_SNIFFED_TOO_LITTLE) {
        if (tunnel->uplink)
            sbx_connection_set_handler(tunnel->uplink->connection, watch_server, tunnel);
        return FALSE;
    }
    tunnel->is_opaque = sniffed == SBX_SNIFFED_OTHER;
    if (!tunnel->refusal.body)
        return pass_on(tunnel, sniffed, &server_name);
    if (sniffed == SBX_SNIFFED_TLS)
        return open_tls(tunnel, &server_name);
    return sniffed == SBX_SNIFFED_HTTP1 || sniffed == SBX_SNIFFED_HTTP2
               ? sbx_tunnel_open_session(tunnel, sniffed == SBX_SNIFFED_HTTP2)
               : sbx_tunnel_wait(tunnel, SBX_CONNECTION_FAILED);
}

SbxTunnel *sbx_tunnel_new(SbxProxyServer *proxy, int fd, const SbxEndpoint *destination,
                          gboolean is_too_many)
{
    SbxTunnel *tunnel = g_new(SbxTunnel, 1);
    *tunnel = (SbxTunnel){proxy, sbx_connection_new(fd), {.entry = "transparent"}};
    tunnel->needs_token = proxy->token && !sbx_peer_is_owner(fd);
    if (destination)
        tunnel->target.destination = *destination;
    if (is_too_many)
        tunnel->refusal = (SbxRefusal){
            503, g_strdup_printf("The proxy is at its limit of %s connections (the setting "
                                 "network.max_connections)\n",
                                 sbx_settings_get(proxy->settings, SBX_SETTING_MAX_CONNECTIONS))};
    enter(tunnel, destination ? sbx_tunnel_admit : sbx_entry_read, usual_patience(tunnel));
    sbx_connection_set_handler(tunnel->connection, advance, tunnel);
    return tunnel;
}

void sbx_tunnel_free(SbxTunnel *tunnel)
{
    sbx_proxy_server_unhold(tunnel->proxy, &tunnel->target);
    g_clear_pointer(&tunnel->session, sbx_session_free);
    g_clear_pointer(&tunnel->pump, sbx_pump_free);
    g_clear_pointer(&tunnel->uplink, sbx_uplink_free);
    sbx_connection_clear(&tunnel->connection);
    g_free(tunnel->refusal.body);
    g_free(tunnel);
}

static gboolean cut(SbxTunnel *tunnel, const char *reason)
{
    g_autofree char *host = sbx_endpoint_print(&tunnel->target.destination);
    sbx_audit_add(tunnel->proxy->owner.audit, "cut", "host", host, "reason", reason, NULL);
    sbx_connection_reset_on_close(tunnel->connection);
    if (tunnel->uplink && tunnel->uplink->connection)
        sbx_connection_reset_on_close(tunnel->uplink->connection);
    return FALSE;
}

gboolean sbx_tunnel_check_time(SbxTunnel *tunnel, gint64 now)
{
    if (tunnel->session)
        return sbx_session_check_time(tunnel->session, now);
    if (tunnel->deadline && now >= tunnel->deadline && !tunnel->is_late) {
        tunnel->is_late = TRUE;
        sbx_connection_schedule(tunnel->connection);
    }
    gint64 last = tunnel->pump ? sbx_pump_get_last_activity(tunnel->pump)
                               : sbx_connection_get_last_activity(tunnel->connection);
    gboolean idles = tunnel->pump || (tunnel->stage == sniff && !tunnel->deadline);
    return !idles ||
           now - last < sbx_proxy_server_get_timeout_us(tunnel->proxy, SBX_SETTING_TIMEOUT_IDLE) ||
           cut(tunnel, "it was idle for longer than timeout.idle");
}

gboolean sbx_tunnel_review(SbxTunnel *tunnel)
{
    SbxPolicyQuery query;
    SbxDecision decision = decide(tunnel, &query);
    gboolean allowed = decision.verdict == SBX_VERDICT_ALLOWED;
    if (tunnel->session) {
        sbx_session_review(tunnel->session);
        allowed |= tunnel->refusal.body || !*tunnel->target.destination.host;
    } else {
        if (tunnel->pump && allowed && has_credentials(tunnel))
            return cut(tunnel, "a secret was added for its host");
        /* Whatever is not passed on yet is asked about again before it is. */
        allowed = (allowed && !decision.inspect) || !tunnel->pump;
    }
    return allowed || cut(tunnel, "the rules changed");
}
