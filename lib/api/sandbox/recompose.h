/* Gives new kits to a sandbox that exists. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* As sbx_sandbox_change_kits(). With `if_changed`, kits that are as they were leave
 * the sandbox alone. `agent` may be NULL. */
gboolean sbx_sandbox_change_kits_internal(SbxSandbox *sandbox, const char *agent,
                                          const SbxKits *kits, SbxPull pull, guint32 flags,
                                          gboolean if_changed, SbxCancel *cancel, GError **error);
