/* How the host gets to a destination. The proxy and `policy check` both go by this. No I/O. */
#pragma once

#include "config/settings.h"
#include "config/upstream-proxy.h"
#include "policy/network.h"

typedef struct {
    SbxEndpoint target; /* what is looked up or dialled */
    SbxAddressRole role;
    SbxParent *parent;     /* or NULL */
    gboolean sees_address; /* otherwise the upstream proxy looks the name up */
} SbxWay;

/* The caller frees the parent. */
gboolean sbx_way_choose(SbxWay *way, const SbxSettings *settings, const GArray *routes,
                        const SbxEndpoint *destination, GError **error);
