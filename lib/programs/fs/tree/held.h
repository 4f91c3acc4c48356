/* The private copies of held files (held/store.h), which the guest sees in the place of the host's
 * entries. sbx-keeper makes, moves and removes them. */
#pragma once

#include "programs/fs/tree/nodes.h"

/* `roots` has a path and a key for each. It sets errno on failure. */
gboolean sbx_fs_held_set_roots(const char *const *roots);

/* Opens the folder that has the private copies of this folder's entries, if there is one. */
int sbx_fs_held_open_folder(SbxFsNode *folder);
/* Whether that entry of such a folder stands for a name that the sandbox has removed. */
gboolean sbx_fs_held_is_removal(int folder, const char *name);
gboolean sbx_fs_is_private_copy(const struct statx *info);

/* The keeper has changed some of them. */
void sbx_fs_held_note_change(void);
/* If the inotify watch is on a log of such changes, this reads it, and returns TRUE. */
gboolean sbx_fs_held_read_log(int watch, void (*on_path)(const char *path));
