#include <netinet/in.h>

#include <linux/netfilter_ipv4.h>

#include "base/fd.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "ipc/socket.h"
#include "proxy/io/tls.h"
#include "proxy/proxy.h"
#include "proxy/tunnel.h"

enum {
    SWEEP_MS = 250,
    SSH_PORT = 22,
    /* Past the limit, this many more are still told why. */
    REFUSALS_MAX = 128,
};

static gboolean has_expired(void *tunnel, void *value, void *now)
{
    return !sbx_tunnel_check_time(tunnel, *(gint64 *)now);
}

/* All tunnels share one timer, since the loop pays for each timer on every turn. */
static gboolean sweep(void *data)
{
    SbxProxyServer *proxy = data;
    g_hash_table_foreach_remove(proxy->tunnels, has_expired, &(gint64){g_get_monotonic_time()});
    if (g_hash_table_size(proxy->tunnels) == 0)
        proxy->sweep_timer = 0;
    return proxy->sweep_timer != 0;
}

static gboolean find_destination(SbxProxyServer *proxy, int client, SbxEndpoint *destination)
{
    struct sockaddr_in original = {0};
    if (getsockopt(client, SOL_IP, SO_ORIGINAL_DST, &original, &(socklen_t){sizeof original}) < 0 ||
        original.sin_port == 0)
        return FALSE;
    guint32 ipv4 = ntohl(original.sin_addr.s_addr);
    guint16 port = ntohs(original.sin_port);
    SbxAddress address = sbx_address_from_ipv4(ipv4);
    sbx_endpoint_init_address(destination, &address, port);
    sbx_proxy_server_restore_name(proxy, destination);
    return TRUE;
}

static void accept_connection(int fd, void *data)
{
    SbxProxyServer *proxy = data;
    sbx_autofd int client = fd;
    SbxEndpoint destination = {0};
    proxy->owner.refresh();
    guint64 most = sbx_settings_get_number(proxy->settings, SBX_SETTING_MAX_CONNECTIONS);
    guint count = g_hash_table_size(proxy->tunnels);
    if (count >= most + REFUSALS_MAX ||
        (proxy->names && !find_destination(proxy, client, &destination))) {
        sbx_socket_reset_on_close(client);
        return;
    }
    if (sbx_proxy_server_is_dry_run(proxy, client)) {
        sbx_proxy_server_answer_dry_run(proxy, g_steal_fd(&client), &destination);
        return;
    }
    gboolean is_explicit = !proxy->names || (g_str_equal(destination.host, SBX_GATEWAY_ADDRESS) &&
                                             destination.port == SBX_GATEWAY_PROXY_PORT);
    g_hash_table_add(proxy->tunnels,
                     sbx_tunnel_new(proxy, g_steal_fd(&client), is_explicit ? NULL : &destination,
                                    count >= most));
    if (!proxy->sweep_timer)
        proxy->sweep_timer = g_timeout_add(SWEEP_MS, sweep, proxy);
}

SbxProxyServer *sbx_proxy_server_new(const SbxProxyOwner *owner)
{
    SbxProxyServer *proxy = g_new(SbxProxyServer, 1);
    *proxy = (SbxProxyServer){
        .owner = *owner,
        .trusts = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_trust_free),
        .tunnels = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)sbx_tunnel_free, NULL),
        .questions = g_ptr_array_new(),
    };
    return proxy;
}

void sbx_proxy_server_serve_listener(SbxProxyServer *proxy, int fd, const char *token)
{
    g_free(proxy->token);
    proxy->token = g_strdup(token);
    sbx_listener_clear(&proxy->listener);
    proxy->listener = sbx_listener_new(fd, accept_connection, proxy);
}

void sbx_proxy_server_serve_netns(SbxProxyServer *proxy, SbxNetnsSockets *netns)
{
    proxy->names = sbx_names_new();
    proxy->resolver =
        sbx_resolver_new(g_steal_fd(&netns->dns_udp), g_steal_fd(&netns->dns_tcp), proxy->names);
    sbx_proxy_server_serve_listener(proxy, g_steal_fd(&netns->connections), NULL);
}

static void forget_configuration(SbxProxyServer *proxy)
{
    g_clear_pointer(&proxy->policy, sbx_network_policy_free);
    g_clear_pointer(&proxy->settings, sbx_settings_free);
    g_clear_pointer(&proxy->connect_to, g_array_unref);
}

void sbx_proxy_server_free(SbxProxyServer *proxy)
{
    sbx_listener_clear(&proxy->listener);
    sbx_timer_clear(&proxy->sweep_timer);
    g_hash_table_unref(proxy->tunnels);
    sbx_proxy_server_set_dry_run(proxy, FALSE);
    sbx_proxy_server_drop_questions(proxy);
    g_ptr_array_unref(proxy->questions);
    g_clear_pointer(&proxy->resolver, sbx_resolver_free);
    g_clear_pointer(&proxy->names, sbx_names_free);
    g_ptr_array_unref(proxy->trusts);
    forget_configuration(proxy);
    g_free(proxy->token);
    g_free(proxy);
}

static void add_if_allowed(const SbxProxyServer *proxy, const SbxTarget *target, GPtrArray *servers)
{
    SbxPolicyQuery query = sbx_target_get_query(target);
    query.is_opaque = TRUE;
    if (sbx_network_policy_decide(proxy->policy, &query).verdict == SBX_VERDICT_ALLOWED)
        g_ptr_array_add(servers, sbx_endpoint_print(&target->destination));
}

GPtrArray *sbx_proxy_server_list_ssh_servers(const SbxProxyServer *proxy)
{
    GPtrArray *servers = sbx_strings_new();
    g_autoptr(GList) tunnels = g_hash_table_get_keys(proxy->tunnels);
    for (GList *each = tunnels; each; each = each->next)
        if (((SbxTunnel *)each->data)->is_opaque)
            add_if_allowed(proxy, &((SbxTunnel *)each->data)->target, servers);
    /* Without a sandbox, ssh does not come through the proxy. */
    for (guint i = 0; !proxy->names && i < proxy->policy->rules->len; i++) {
        const SbxPattern *pattern =
            &g_array_index(proxy->policy->rules, SbxScopedRule, i).match.pattern;
        SbxTarget target = {pattern->endpoint};
        target.destination.port = target.destination.port ? target.destination.port : SSH_PORT;
        if (*target.destination.host)
            add_if_allowed(proxy, &target, servers);
    }
    return servers;
}

static gboolean is_cut(void *tunnel, void *value, void *unused)
{
    return !sbx_tunnel_review(tunnel);
}

void sbx_proxy_server_review(SbxProxyServer *proxy)
{
    g_hash_table_foreach_remove(proxy->tunnels, is_cut, NULL);
}

void sbx_proxy_server_configure(SbxProxyServer *proxy, SbxNetworkPolicy *policy,
                                SbxSettings *settings, gboolean asks)
{
    const char *roots = sbx_settings_get(settings, SBX_SETTING_CA_FILE);
    if (!proxy->settings ||
        !g_str_equal(roots, sbx_settings_get(proxy->settings, SBX_SETTING_CA_FILE)))
        g_ptr_array_add(proxy->trusts, sbx_trust_new(settings));
    forget_configuration(proxy);
    proxy->policy = policy;
    proxy->settings = settings;
    proxy->asks = asks;
    proxy->connect_to =
        sbx_connect_to_parse(sbx_settings_get(settings, SBX_SETTING_CONNECT_TO), NULL);
    sbx_proxy_server_review(proxy);
    sbx_proxy_server_review_questions(proxy);
}
