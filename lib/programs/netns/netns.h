/* Sets up a sandbox's network namespace, so that all its traffic reaches the proxy. */
#pragma once

#include "jail/enter.h"

/* Builds the gateway in the current network namespace. Part of sbx-netns. */
gboolean sbx_netns_build(const char *link, SbxNetnsSockets *netns, GError **error);
