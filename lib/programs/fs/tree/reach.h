/* Reaches a node on the host: one name at a time from the view's root, through no symlink.
 *
 * A few descriptors are held for a moment, which spares the next requests the walk. A descriptor
 * that these functions return is borrowed until the request's end. They set errno on failure, to
 * ESTALE if the node's names no longer lead to it. */
#pragma once

#include "programs/fs/tree/nodes.h"

gboolean sbx_fs_reach_set_root(const char *path);

/* `need` has the owner's permission bits that the caller will use (loans.h). */
int sbx_fs_reach(SbxFsNode *node, mode_t need);
/* Returns a descriptor that a folder can be listed from. A listing from the start needs a new one,
 * since ext4 finds nothing through one that was first read at the end. */
int sbx_fs_reach_listing(SbxFsNode *folder, gboolean needs_new);

/* Opens a file for reading in one step, which is quicker, if its first name still leads to it. The
 * caller owns this descriptor. */
int sbx_fs_reach_readable(const SbxFsNode *node, struct statx *info);

/* Opens an entry with O_PATH, and examines it. The caller owns this descriptor. */
int sbx_fs_reach_entry(SbxFsNode *folder, const char *name, struct statx *info);

/* The keeper has made a private copy under this name. From now on, the node is reached there. */
gboolean sbx_fs_reach_private_copy(const SbxFsName *name);

/* Takes `fd`, which is the node's. */
void sbx_fs_hold(SbxFsNode *node, int fd);
void sbx_fs_let_go(SbxFsNode *node);
void sbx_fs_let_go_all(void);
void sbx_fs_let_go_folders(void);

/* Call this between requests. It returns when it is next due. */
gint64 sbx_fs_holds_trim(gint64 now);
