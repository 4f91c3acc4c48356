#include "net/route.h"

gboolean sbx_route_choose(SbxRoute *route, const SbxSettings *settings, const GArray *connect_to,
                          const SbxEndpoint *destination, GError **error)
{
    const SbxEndpoint *redirect = sbx_connect_to_find(connect_to, destination);
    *route = (SbxRoute){.target = redirect ? *redirect : *destination,
                        .role = redirect ? SBX_ADDRESS_ROUTED : SBX_ADDRESS_PLAIN,
                        .sees_address = TRUE};
    if (redirect)
        return TRUE;
    if (sbx_endpoint_is_host_alias(destination))
        return sbx_endpoint_init(&route->target, "localhost", destination->port, error);
    const char *url =
        sbx_upstream_proxy_choose(sbx_settings_get(settings, SBX_SETTING_PROXY),
                                  sbx_settings_get(settings, SBX_SETTING_NO_PROXY), destination);
    route->upstream = url ? sbx_upstream_proxy_parse(url, error) : NULL;
    route->sees_address =
        !route->upstream || destination->is_address || route->upstream->kind == SBX_UPSTREAM_SOCKS;
    return !url || route->upstream;
}
