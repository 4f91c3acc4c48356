/* Gives new kits, or a newer kernel, to a sandbox that exists. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* Does the work of sbx_sandbox_change_kits(). With `if_changed`, the sandbox is left alone if its
 * kits are unchanged. `agent` may be NULL. */
gboolean sbx_sandbox_change_kits_internal(SbxSandbox *sandbox, const char *agent,
                                          const SbxKits *kits, SbxPull pull, guint32 flags,
                                          gboolean if_changed, SbxCancel *cancel, GError **error);

/* Fetches the newest of a sandbox's built-in image and agent. Its disk fits only the ones that it
 * has, so it gains just the kernel. */
gboolean sbx_sandbox_pull_newer(SbxSandbox *sandbox, SbxCancel *cancel, GError **error);
