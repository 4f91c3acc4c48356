/* What the guest is told of a file, and for how long it may believe that without asking again.
 *
 * A lease is long if inotify would tell us to end it, and otherwise there is none. */
#pragma once

#include <linux/fuse.h>

#include "programs/fs/tree/nodes.h"

enum {
    SBX_FS_NOBODY = 65534
};

typedef struct {
    guint32 uid;
    guint32 gid;
} SbxFsOwner;

/* The user has these ids on the host and in the guest. In the jail the user has yet others. */
extern SbxFsOwner sbx_fs_host_owner;
extern SbxFsOwner sbx_fs_guest_owner;

/* Each takes `info` as the node's state. If that is NULL, the host no longer has the file, so the
 * guest is told what it was told last, with no lease. */
void sbx_fs_lease_attributes(SbxFsNode *node, const struct statx *info, struct fuse_attr_out *out);
/* This counts as a lookup of the node. Without a name, only the attributes are leased. */
void sbx_fs_lease_entry(SbxFsNode *node, SbxFsName *name, const struct statx *info,
                        struct fuse_entry_out *out);
void sbx_fs_lease_absence(SbxFsNode *folder, const char *name, struct fuse_entry_out *out);

gboolean sbx_fs_may_lease_listing(const SbxFsNode *folder);
gboolean sbx_fs_may_lease_names(const SbxFsNode *folder);

/* Says whether the guest must drop the file's pages, which it is then taken to do. */
gboolean sbx_fs_take_stale_pages(SbxFsNode *node);
/* Says whether the guest may keep them when it opens the file, which we have open as `fd`. */
gboolean sbx_fs_may_keep_pages(SbxFsNode *node, int fd);
