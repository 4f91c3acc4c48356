#include "programs/fs/cache/leases.h"

#include <unistd.h>

#include "programs/fs/tree/loans.h"

enum {
    LEASE_S = 24 * 60 * 60,
    BLOCK_SIZE = 4096,
    NS_PER_S = 1000000000,
};

SbxFsOwner sbx_fs_host_owner;
SbxFsOwner sbx_fs_guest_owner;

static struct fuse_attr recall(const SbxFsNode *node)
{
    guint64 mtime = (guint64)MAX(node->stamp.mtime, 0);
    guint64 ctime = (guint64)MAX(node->stamp.ctime, 0);
    return (struct fuse_attr){
        .ino = node->identity.inode
                   ? sbx_fs_number_inode(node->identity.device, node->identity.inode)
                   : node->id,
        .size = node->stamp.size,
        .atime = mtime / NS_PER_S,
        .mtime = mtime / NS_PER_S,
        .ctime = ctime / NS_PER_S,
        .mtimensec = mtime % NS_PER_S,
        .ctimensec = ctime % NS_PER_S,
        .mode = node->mode,
        .nlink = node->links,
        .uid = sbx_fs_guest_owner.uid,
        .gid = sbx_fs_guest_owner.gid,
        .blksize = BLOCK_SIZE,
    };
}

static struct fuse_attr describe(const SbxFsNode *node, const struct statx *info)
{
    static SbxFsOwner own = {G_MAXUINT32};
    if (own.uid == G_MAXUINT32)
        own = (SbxFsOwner){getuid(), getgid()};
    return (struct fuse_attr){
        .ino = sbx_fs_number_inode(sbx_fs_get_device(info), info->stx_ino),
        .size = info->stx_size,
        .blocks = info->stx_blocks,
        .atime = (guint64)info->stx_atime.tv_sec,
        .mtime = (guint64)info->stx_mtime.tv_sec,
        .ctime = (guint64)info->stx_ctime.tv_sec,
        .atimensec = info->stx_atime.tv_nsec,
        .mtimensec = info->stx_mtime.tv_nsec,
        .ctimensec = info->stx_ctime.tv_nsec,
        .mode = sbx_fs_loans_hide(node, info->stx_mode),
        .nlink = info->stx_nlink,
        .uid = info->stx_uid == own.uid ? sbx_fs_guest_owner.uid : SBX_FS_NOBODY,
        .gid = info->stx_gid == own.gid ? sbx_fs_guest_owner.gid : SBX_FS_NOBODY,
        .blksize = info->stx_blksize,
    };
}

void sbx_fs_lease_attributes(SbxFsNode *node, const struct statx *info, struct fuse_attr_out *out)
{
    /* The guest would end the watches on a removed folder before its last events are replayed. */
    if (info && S_ISDIR(info->stx_mode) && info->stx_nlink == 0)
        info = NULL;
    if (info)
        sbx_fs_node_observe(node, info);
    node->is_leased = info && sbx_fs_node_is_watched(node);
    node->is_cached |= node->is_leased;
    *out = (struct fuse_attr_out){.attr_valid = node->is_leased ? LEASE_S : 0,
                                  .attr = info ? describe(node, info) : recall(node)};
}

gboolean sbx_fs_may_lease_listing(const SbxFsNode *folder)
{
    return folder->watch > 0 && !folder->git;
}

/* A replay works only if init's lookups reach the server. */
gboolean sbx_fs_may_lease_names(const SbxFsNode *folder)
{
    return sbx_fs_may_lease_listing(folder) && folder->replays == 0;
}

void sbx_fs_lease_entry(SbxFsNode *node, SbxFsName *name, const struct statx *info,
                        struct fuse_entry_out *out)
{
    struct fuse_attr_out attributes;
    sbx_fs_lease_attributes(node, info, &attributes);
    node->lookups++;
    if (name) {
        const SbxFsNode *folder = name->folder;
        gboolean is_objects = folder->git && folder->watch && S_ISDIR(node->mode) && !node->git;
        name->is_leased = (sbx_fs_may_lease_names(folder) || is_objects) && !node->is_stand_in;
    }
    *out = (struct fuse_entry_out){.nodeid = node->id,
                                   .entry_valid = name && name->is_leased ? LEASE_S : 0,
                                   .attr_valid = attributes.attr_valid,
                                   .attr = attributes.attr};
}

void sbx_fs_lease_absence(SbxFsNode *folder, const char *name, struct fuse_entry_out *out)
{
    *out = (struct fuse_entry_out){.entry_valid = sbx_fs_may_lease_names(folder) ? LEASE_S : 0};
    if (out->entry_valid)
        sbx_fs_name_doubt(folder, name);
}

gboolean sbx_fs_take_stale_pages(SbxFsNode *node)
{
    gboolean are_stale = node->has_stale_pages != 0;
    node->has_stale_pages =
        are_stale && !sbx_fs_node_is_watched(node) && g_get_monotonic_time() < node->settles_at;
    node->is_unwritten &= !are_stale;
    return are_stale;
}

/* Further writes to a mapped page change no stamp and raise no event. */
gboolean sbx_fs_may_keep_pages(SbxFsNode *node, int fd)
{
    if (sbx_fs_take_stale_pages(node))
        return FALSE;
    gboolean was_unwritten = node->is_unwritten != 0;
    if (!was_unwritten || !sbx_fs_times_mapped_writes(node->identity.device))
        node->is_unwritten = !sbx_fs_may_have_writer(fd, node->stamp.mtime);
    /* Only an event tells of a writer that has come and gone. */
    return node->is_unwritten && (was_unwritten || sbx_fs_node_is_watched(node));
}
