#include "programs/init/share.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/guest.h"
#include "ipc/share.h"
#include "programs/init/boot.h"

#define PLACE "/run/sbx/share"

enum {
    RETRY_US = 20000
};

static int root = -1;
static dev_t device;

static gboolean mount_whole(GError **error)
{
    return sbx_mount(SBX_GUEST_SHARE_TAG, PLACE, "virtiofs", MS_NOSUID | MS_NODEV, NULL, error);
}

int sbx_share_connect(GError **error)
{
    struct stat info;
    if (!mount_whole(error))
        return -1;
    root = open(PLACE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || fstat(root, &info) < 0 || umount2(PLACE, MNT_DETACH) < 0) {
        sbx_error_set_errno(error, "cannot open the share");
        return -1;
    }
    device = info.st_dev;
    return root;
}

gboolean sbx_share_catch_up(GError **error)
{
    char nothing[1];
    while (root >= 0 && fgetxattr(root, SBX_SHARE_BARRIER, nothing, sizeof nothing) < 0) {
        /* The server lets only so many calls wait, and ends each wait in time. */
        if (errno != EAGAIN)
            return sbx_fail_errno(error, "cannot bring the shared folders up to date");
        usleep(RETRY_US);
    }
    return TRUE;
}

gboolean sbx_share_has_device(dev_t other)
{
    return root >= 0 && other == device;
}

gboolean sbx_make_mount_point(const char *path, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(path + 1, "/", -1);
    g_autoptr(GString) folder = g_string_new(NULL);
    struct stat info = {0};
    for (char **part = parts; *part; part++) {
        g_string_append_printf(folder, "/%s", *part);
        if (mkdir(folder->str, 0755) == 0 && !sbx_share_has_device(info.st_dev) &&
            chown(folder->str, info.st_uid, info.st_gid) < 0)
            return sbx_fail_errno(error, "cannot make %s", folder->str);
        if (stat(folder->str, &info) < 0)
            return sbx_fail_errno(error, "cannot make %s", folder->str);
        if (!sbx_share_has_device(info.st_dev) && !(info.st_mode & S_IXOTH))
            chmod(folder->str, info.st_mode | S_IXOTH);
    }
    return TRUE;
}

static gboolean bind_from_whole(const char *host_path, const char *target, GError **error)
{
    g_autofree char *source = g_strconcat(PLACE, host_path, NULL);
    g_autofree char *parent = g_path_get_dirname(target);
    struct stat info;
    if (stat(source, &info) < 0)
        return sbx_fail_errno(error, "cannot find the shared path %s", host_path);
    if (!sbx_make_mount_point(S_ISDIR(info.st_mode) ? target : parent, error))
        return FALSE;
    if (!S_ISDIR(info.st_mode))
        mknod(target, S_IFREG | 0644, 0);
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           sbx_fail_errno(error, "cannot mount %s on %s", host_path, target);
}

gboolean sbx_share_bind(const char *host_path, const char *target, GError **error)
{
    /* The kernel binds only from a mount that is in sight. */
    if (!mount_whole(error))
        return FALSE;
    gboolean is_bound = bind_from_whole(host_path, target, error);
    umount2(PLACE, MNT_DETACH);
    return is_bound;
}

gboolean sbx_share_unbind(const char *target, GError **error)
{
    /* The guest's root may have unmounted it already. */
    if (umount2(target, MNT_DETACH) < 0)
        return errno == EINVAL || errno == ENOENT ||
               sbx_fail_errno(error, "cannot unmount %s", target);
    /* An empty mount point would take writes that were meant for the host. */
    struct stat info;
    if (lstat(target, &info) == 0 && !sbx_share_has_device(info.st_dev) &&
        (S_ISDIR(info.st_mode) || info.st_size == 0))
        (void)remove(target);
    return TRUE;
}
