#pragma once

#include "jail/enter.h"

/* Builds the gateway in the current network namespace. Part of sbx-netns. */
gboolean sbx_gateway_build(const char *link, SbxGateway *gateway, GError **error);
