#include <netinet/in.h>

#include <linux/netfilter_ipv4.h>

#include "base/fd.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "ipc/socket.h"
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

/* One timer for all, since the loop pays for each on every turn. */
static gboolean sweep(void *data)
{
    SbxGate *gate = data;
    g_hash_table_foreach_remove(gate->tunnels, has_expired, &(gint64){g_get_monotonic_time()});
    if (g_hash_table_size(gate->tunnels) == 0)
        gate->sweep_timer = 0;
    return gate->sweep_timer != 0;
}

static gboolean find_destination(SbxGate *gate, int client, SbxEndpoint *destination)
{
    struct sockaddr_in original = {0};
    if (getsockopt(client, SOL_IP, SO_ORIGINAL_DST, &original, &(socklen_t){sizeof original}) < 0 ||
        original.sin_port == 0)
        return FALSE;
    guint32 ipv4 = ntohl(original.sin_addr.s_addr);
    guint16 port = ntohs(original.sin_port);
    SbxAddress address = sbx_address_from_ipv4(ipv4);
    sbx_endpoint_init_address(destination, &address, port);
    sbx_gate_restore_name(gate, destination);
    return TRUE;
}

static void accept_connection(int fd, void *data)
{
    SbxGate *gate = data;
    sbx_autofd int client = fd;
    SbxEndpoint destination = {0};
    gate->owner.refresh();
    guint64 most = sbx_settings_get_number(gate->settings, SBX_SETTING_MAX_CONNECTIONS);
    guint count = g_hash_table_size(gate->tunnels);
    if (count >= most + REFUSALS_MAX ||
        (gate->names && !find_destination(gate, client, &destination))) {
        sbx_socket_reset_on_close(client);
        return;
    }
    if (sbx_gate_is_rehearsal(gate, client)) {
        sbx_gate_rehearse(gate, g_steal_fd(&client), &destination);
        return;
    }
    gboolean is_explicit = !gate->names || (g_str_equal(destination.host, SBX_GATEWAY_ADDRESS) &&
                                            destination.port == SBX_GATEWAY_PROXY_PORT);
    g_hash_table_add(gate->tunnels,
                     sbx_tunnel_new(gate, g_steal_fd(&client), is_explicit ? NULL : &destination,
                                    count >= most));
    if (!gate->sweep_timer)
        gate->sweep_timer = g_timeout_add(SWEEP_MS, sweep, gate);
}

SbxGate *sbx_gate_new(const SbxGateOwner *owner)
{
    SbxGate *gate = g_new(SbxGate, 1);
    *gate = (SbxGate){
        .owner = *owner,
        .trusts = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_trust_free),
        .tunnels = g_hash_table_new_full(NULL, NULL, (GDestroyNotify)sbx_tunnel_free, NULL),
        .questions = g_ptr_array_new(),
    };
    return gate;
}

void sbx_gate_serve_listener(SbxGate *gate, int fd, const char *token)
{
    g_free(gate->token);
    gate->token = g_strdup(token);
    sbx_listener_clear(&gate->listener);
    gate->listener = sbx_listener_new(fd, accept_connection, gate);
}

void sbx_gate_serve_gateway(SbxGate *gate, SbxGateway *gateway)
{
    gate->names = sbx_names_new();
    gate->resolver =
        sbx_resolver_new(g_steal_fd(&gateway->dns_udp), g_steal_fd(&gateway->dns_tcp), gate->names);
    sbx_gate_serve_listener(gate, g_steal_fd(&gateway->connections), NULL);
}

static void forget_configuration(SbxGate *gate)
{
    g_clear_pointer(&gate->policy, sbx_network_policy_free);
    g_clear_pointer(&gate->settings, sbx_settings_free);
    g_clear_pointer(&gate->routes, g_array_unref);
}

void sbx_gate_free(SbxGate *gate)
{
    sbx_listener_clear(&gate->listener);
    sbx_timer_clear(&gate->sweep_timer);
    g_hash_table_unref(gate->tunnels);
    sbx_gate_set_rehearsing(gate, FALSE);
    sbx_gate_drop_questions(gate);
    g_ptr_array_unref(gate->questions);
    g_clear_pointer(&gate->resolver, sbx_resolver_free);
    g_clear_pointer(&gate->names, sbx_names_free);
    g_ptr_array_unref(gate->trusts);
    forget_configuration(gate);
    g_free(gate->token);
    g_free(gate);
}

static void add_if_allowed(const SbxGate *gate, const SbxPass *pass, GPtrArray *servers)
{
    SbxQuestion question = sbx_pass_get_question(pass);
    question.is_opaque = TRUE;
    if (sbx_network_policy_decide(gate->policy, &question).verdict == SBX_VERDICT_ALLOWED)
        g_ptr_array_add(servers, sbx_endpoint_print(&pass->destination));
}

GPtrArray *sbx_gate_list_ssh_servers(const SbxGate *gate)
{
    GPtrArray *servers = sbx_strings_new();
    g_autoptr(GList) tunnels = g_hash_table_get_keys(gate->tunnels);
    for (GList *each = tunnels; each; each = each->next)
        if (((SbxTunnel *)each->data)->is_opaque)
            add_if_allowed(gate, &((SbxTunnel *)each->data)->pass, servers);
    /* Without a sandbox, ssh does not come through the proxy. */
    for (guint i = 0; !gate->names && i < gate->policy->rules->len; i++) {
        const SbxPattern *pattern =
            &g_array_index(gate->policy->rules, SbxScopedRule, i).match.pattern;
        SbxPass pass = {pattern->endpoint};
        pass.destination.port = pass.destination.port ? pass.destination.port : SSH_PORT;
        if (*pass.destination.host)
            add_if_allowed(gate, &pass, servers);
    }
    return servers;
}

static gboolean is_cut(void *tunnel, void *value, void *unused)
{
    return !sbx_tunnel_review(tunnel);
}

void sbx_gate_review(SbxGate *gate)
{
    g_hash_table_foreach_remove(gate->tunnels, is_cut, NULL);
}

void sbx_gate_configure(SbxGate *gate, SbxNetworkPolicy *policy, SbxSettings *settings,
                        gboolean asks)
{
    const char *roots = sbx_settings_get(settings, SBX_SETTING_CA_FILE);
    if (!gate->settings ||
        !g_str_equal(roots, sbx_settings_get(gate->settings, SBX_SETTING_CA_FILE)))
        g_ptr_array_add(gate->trusts, sbx_trust_new(settings));
    forget_configuration(gate);
    gate->policy = policy;
    gate->settings = settings;
    gate->asks = asks;
    gate->routes = sbx_routes_parse(sbx_settings_get(settings, SBX_SETTING_CONNECT_TO), NULL);
    sbx_gate_review(gate);
    sbx_gate_review_questions(gate);
}
