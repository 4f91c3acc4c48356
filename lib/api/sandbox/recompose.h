/* Gives new kits to a sandbox that exists. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* Does the work of sbx_sandbox_change_kits(). With `if_changed`, the sandbox is left alone if its
 * kits are unchanged. `agent` may be NULL. */
gboolean sbx_sandbox_change_kits_internal(SbxSandbox *sandbox, const char *agent,
                                          const SbxKits *kits, SbxPull pull, guint32 flags,
                                          gboolean if_changed, SbxCancel *cancel, GError **error);
