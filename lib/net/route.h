/* How the host gets to a destination. The proxy and `policy check` both go by this. No I/O. */
#pragma once

#include "base/endpoint.h"
#include "config/settings.h"
#include "config/upstream-proxy.h"

typedef struct {
    SbxEndpoint target; /* what is looked up or dialled */
    SbxAddressRole role;
    SbxUpstreamProxy *upstream; /* or NULL */
    gboolean sees_address;      /* otherwise the upstream proxy looks the name up */
} SbxRoute;

/* The caller frees `route->upstream`. */
gboolean sbx_route_choose(SbxRoute *route, const SbxSettings *settings, const GArray *connect_to,
                          const SbxEndpoint *destination, GError **error);
