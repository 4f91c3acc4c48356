/* The network check, for callers inside the library. */
#pragma once

#include "client/handle.h"

/* Fails if a deny rule of that sandbox matches the request. The request needs no allow rule. */
gboolean sbx_network_check_not_denied(const SbxSandbox *sandbox, const char *method,
                                      const char *url, GError **error);
