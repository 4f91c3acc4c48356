/* What the rules and the settings say of a connection's target. */
#include <arpa/inet.h>
#include <string.h>

#include "proxy/proxy-private.h"

SbxPolicyQuery sbx_target_get_query(const SbxTarget *target)
{
    return (SbxPolicyQuery){&target->destination, target->has_address ? &target->address : NULL,
                            target->role, target->approved};
}

SbxDecision sbx_proxy_server_decide(const SbxProxyServer *proxy, const SbxTarget *target)
{
    SbxPolicyQuery query = sbx_target_get_query(target);
    return sbx_network_policy_decide(proxy->policy, &query);
}

gint64 sbx_proxy_server_get_timeout_us(const SbxProxyServer *proxy, SbxSetting timeout)
{
    return (gint64)sbx_settings_get_number(proxy->settings, timeout) * 1000;
}

void sbx_proxy_server_restore_name(const SbxProxyServer *proxy, SbxEndpoint *destination)
{
    guint32 ipv4 = 0;
    memcpy(&ipv4, destination->address.bytes + sizeof(SbxAddress) - sizeof ipv4, sizeof ipv4);
    const char *name =
        proxy->names && destination->is_address && sbx_address_is_ipv4(&destination->address)
            ? sbx_names_find(proxy->names, ntohl(ipv4))
            : NULL;
    if (name)
        sbx_endpoint_init(destination, name, destination->port, NULL);
}
