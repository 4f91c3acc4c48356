/* What the server needs to know of the host's files and file systems. */
#pragma once

#include <glib.h>
#include <sys/stat.h>

#include "base/fd.h"

/* Opens the very file that `fd` refers to, which must be a regular file or a folder. */
int sbx_fs_reopen(int fd, int flags);

/* Fills `info`, or sets errno. The birth time becomes a number that tells apart the files which
 * have had one inode number. */
gboolean sbx_fs_examine(int fd, struct statx *info);

/* Whether inotify reports every change in a folder, under the name that a lookup would use. */
gboolean sbx_fs_raises_events(int folder, const struct statx *info);

/* Whether a program may have the file open or mapped for writing. `fd` itself counts. */
gboolean sbx_fs_may_have_writer(int fd, gint64 mtime);
/* Whether the first write through each new mapping changes a file's time. */
gboolean sbx_fs_times_mapped_writes(guint64 device);

/* The guest sees one device, so this number differs between the host's devices. Its low 32 bits,
 * which git keeps, are the host's. */
guint64 sbx_fs_number_inode(guint64 device, guint64 inode);

/* The view's own tmpfs holds the folders that lead to the shares. */
void sbx_fs_note_skeleton(const struct statx *info);
gboolean sbx_fs_is_skeleton(const struct statx *info);

static inline guint64 sbx_fs_get_device(const struct statx *info)
{
    return (guint64)info->stx_dev_major << 32 | info->stx_dev_minor;
}

static inline gboolean sbx_fs_is_mount_root(const struct statx *info)
{
    return (info->stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

static inline gint64 sbx_fs_get_ns(struct statx_timestamp time)
{
    return (gint64)((guint64)time.tv_sec * 1000000000 + time.tv_nsec);
}
