#include "programs/fs/tree/host.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>

#include "base/fd.h"

#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

enum {
    DEVICES_MAX = 255,
    /* Numbers stay below 2^53, so that JavaScript can tell them apart. */
    DEVICE_SHIFT = 44,
    /* By then the kernel has written a mapped page out, and the next write changes the time. */
    WRITEBACK_US = 60 * G_USEC_PER_SEC,
    LEASE_PATIENCE_MS = 50,
};

typedef struct {
    guint64 number;
    guint32 type;
} Device;

static Device devices[DEVICES_MAX];
static guint device_count;
static guint64 skeleton;

int sbx_fs_reopen(int fd, int flags)
{
    /* Without O_NONBLOCK, a lease of the host's would hold up the server. One that another
     * sandbox's server has taken ends at once. */
    for (int waited_ms = 0; fd >= 0; waited_ms++) {
        int opened = open(sbx_fd_link(fd).path, flags | O_CLOEXEC | O_NONBLOCK);
        if (opened >= 0 || errno != EWOULDBLOCK || waited_ms == LEASE_PATIENCE_MS)
            return opened;
        poll(NULL, 0, 1);
    }
    return -1;
}

static guint find_device(guint64 number)
{
    guint index = 0;
    while (index < device_count && devices[index].number != number)
        index++;
    return number == skeleton ? DEVICES_MAX : index;
}

static guint32 get_type(int fd, const struct statx *info)
{
    guint index = find_device(sbx_fs_get_device(info));
    if (index < device_count)
        return devices[index].type;
    struct statfs system = {0};
    fstatfs(fd, &system);
    if (index < DEVICES_MAX)
        devices[device_count++] = (Device){sbx_fs_get_device(info), (guint32)system.f_type};
    return (guint32)system.f_type;
}

/* Any other file system may be changed by another machine, or ignore the case of names. */
static gboolean is_local(guint32 type)
{
    static const guint32 types[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                    F2FS_SUPER_MAGIC, TMPFS_MAGIC,           ZFS_MAGIC,
                                    BCACHEFS_MAGIC,   OVERLAYFS_SUPER_MAGIC, ECRYPTFS_SUPER_MAGIC,
                                    SQUASHFS_MAGIC,   EROFS_SUPER_MAGIC_V1};
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++)
        if (type == types[i])
            return TRUE;
    return FALSE;
}

gboolean sbx_fs_examine(int fd, struct statx *info)
{
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, info) < 0)
        return FALSE;
    guint32 type = get_type(fd, info);
    /* On an overlay, a file is born again when it is first written. */
    if (!(info->stx_mask & STATX_BTIME) || !is_local(type) || type == OVERLAYFS_SUPER_MAGIC)
        info->stx_btime = (struct statx_timestamp){0};
    /* The guest keeps a symlink's target for as long as it keeps the inode. */
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(info->stx_mode) ? readlinkat(fd, "", target, sizeof target) : 0;
    guint64 birth = (guint64)info->stx_btime.tv_sec;
    for (ssize_t i = 0; i < size; i++)
        birth = birth * 0x100000001b3 ^ (guchar)target[i];
    info->stx_btime.tv_sec = (gint64)birth;
    return TRUE;
}

gboolean sbx_fs_raises_events(int folder, const struct statx *info)
{
    if (!is_local(get_type(folder, info)))
        return FALSE;
    sbx_autofd int readable = sbx_fs_reopen(folder, O_RDONLY | O_DIRECTORY);
    long flags = 0;
    return ioctl(readable, FS_IOC_GETFLAGS, &flags) < 0 || !(flags & FS_CASEFOLD_FL);
}

gboolean sbx_fs_may_have_writer(int fd, gint64 mtime)
{
    /* Only the file's owner may ask. */
    return sbx_fd_has_writer(fd) || (errno && g_get_real_time() - mtime / 1000 < WRITEBACK_US);
}

gboolean sbx_fs_times_mapped_writes(guint64 device)
{
    guint index = find_device(device);
    return index < device_count && devices[index].type != TMPFS_MAGIC;
}

guint64 sbx_fs_number_inode(guint64 device, guint64 inode)
{
    return inode ^ (guint64)find_device(device) << DEVICE_SHIFT;
}

void sbx_fs_note_skeleton(const struct statx *info)
{
    skeleton = sbx_fs_get_device(info);
}

gboolean sbx_fs_is_skeleton(const struct statx *info)
{
    return sbx_fs_get_device(info) == skeleton;
}
