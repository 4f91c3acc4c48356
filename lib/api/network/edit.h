/* Changes to the network rules of a sandbox, or to the global ones. */
#pragma once

#include <sandbox/network.h>

#include "client/handle.h"

gboolean sbx_scope_add_rules(SbxClient *client, SbxSandbox *scope, SbxRuleEffect effect,
                             const char *rules, SbxCancel *cancel, GError **error);
