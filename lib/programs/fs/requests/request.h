/* A FUSE request that has been checked, and the functions that serve each kind.
 *
 * Each function returns an errno value for the dispatcher to send, or else 0 once it has answered
 * or kept the call. One that returns EACCES or ESTALE has changed nothing, and may be run again. */
#pragma once

#include <linux/fuse.h>

#include "base/reader.h"
#include "programs/fs/tree/nodes.h"
#include "programs/fs/virtio/call.h"

enum {
    SBX_FS_WRITE_MAX = 1 << 20
};

typedef struct {
    SbxFsCall *call;
    guint32 opcode;
    SbxFsNode *node;
    SbxFsFile *file; /* the open file that it names, which is the node's */
    union {
        struct fuse_init_in init;
        struct fuse_forget_in forget;
        struct fuse_batch_forget_in batch_forget;
        struct fuse_getattr_in getattr;
        struct fuse_setattr_in setattr;
        struct fuse_mknod_in mknod;
        struct fuse_mkdir_in mkdir;
        struct fuse_rename2_in rename;
        struct fuse_link_in link;
        struct fuse_open_in open;
        struct fuse_create_in create;
        struct fuse_read_in read;
        struct fuse_write_in write;
        struct fuse_release_in release;
        struct fuse_flush_in flush;
        struct fuse_fsync_in fsync;
        struct fuse_setxattr_in setxattr;
        struct fuse_getxattr_in getxattr;
        struct fuse_lk_in lock;
        struct fuse_fallocate_in fallocate;
        struct fuse_lseek_in seek;
        struct fuse_copy_file_range_in copy;
    } in;
    const char *name;
    const char *to_name;
    const char *text; /* a symlink's target, or an attribute's name */
    SbxReader rest;
    /* The caller has been told ESTALE, after which the guest's kernel looks its path up anew and
     * tries once more. */
    gboolean is_retry;
} SbxFsRequest;

typedef int SbxFsServe(SbxFsRequest *request);

/* These are in lookup.c. */
SbxFsServe sbx_fs_lookup, sbx_fs_forget, sbx_fs_readlink;
/* Looks the name up on the host. Returns 0 or an errno value. */
int sbx_fs_find_entry(SbxFsNode *folder, const char *name, gboolean holds,
                      struct fuse_entry_out *entry);

/* This is in listing.c. */
SbxFsServe sbx_fs_list;

/* These are in names.c. */
SbxFsServe sbx_fs_make, sbx_fs_link, sbx_fs_remove, sbx_fs_rename;

/* These are in attributes.c. */
SbxFsServe sbx_fs_getattr, sbx_fs_setattr, sbx_fs_statfs, sbx_fs_getxattr, sbx_fs_listxattr,
    sbx_fs_change_xattr;

/* These are in open.c. */
SbxFsServe sbx_fs_open, sbx_fs_create, sbx_fs_flush, sbx_fs_release;
SbxFsFile *sbx_fs_file_get(guint64 id);
void sbx_fs_files_close_all(void);
/* Takes from each open file what a new view no longer allows. */
void sbx_fs_files_revoke(void);

/* These are in content.c. */
SbxFsServe sbx_fs_read, sbx_fs_write, sbx_fs_fsync, sbx_fs_fallocate, sbx_fs_seek, sbx_fs_copy;

/* These are in locks.c. */
SbxFsServe sbx_fs_test_lock, sbx_fs_set_lock;
gboolean sbx_fs_has_locks(const SbxFsNode *node);
/* Drops the POSIX locks of an owner, or else all that were taken through this file. */
void sbx_fs_drop_locks(const SbxFsFile *file, const guint64 *owner);

/* This is in replay.c. It serves init's thread without changing the host, and returns -1 for a
 * request that is served as anyone's is. */
SbxFsServe sbx_fs_serve_init;

/* Returns the mode bits that the guest may set on the host. */
static inline mode_t sbx_fs_safe_mode(guint32 mode)
{
    return mode & (ACCESSPERMS | S_ISVTX);
}
