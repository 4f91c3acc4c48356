/* The paths that the view hides. Linux drops the mount that covers one when the host replaces the
 * file, so the server keeps the guest away from the name until the supervisor has covered it again.
 */
#pragma once

#include "programs/fs/nodes.h"

void sbx_fs_hidden_add(const char *const *paths);
void sbx_fs_hidden_clear(void);
gboolean sbx_fs_is_hidden(const SbxFsNode *folder, const char *name);
