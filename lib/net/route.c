#include "net/route.h"

gboolean sbx_way_choose(SbxWay *way, const SbxSettings *settings, const GArray *routes,
                        const SbxEndpoint *destination, GError **error)
{
    const SbxEndpoint *route = sbx_routes_find(routes, destination);
    *way = (SbxWay){route ? *route : *destination, route ? SBX_ADDRESS_ROUTED : SBX_ADDRESS_PLAIN,
                    NULL, TRUE};
    if (route)
        return TRUE;
    if (sbx_endpoint_is_host_alias(destination))
        return sbx_endpoint_init(&way->target, "localhost", destination->port, error);
    const char *url =
        sbx_parent_choose(sbx_settings_get(settings, SBX_SETTING_PROXY),
                          sbx_settings_get(settings, SBX_SETTING_NO_PROXY), destination);
    way->parent = url ? sbx_parent_parse(url, error) : NULL;
    way->sees_address =
        !way->parent || destination->is_address || way->parent->kind == SBX_PARENT_SOCKS;
    return !url || way->parent;
}
