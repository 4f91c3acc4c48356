#include "programs/init/guest-folders.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "programs/init/disks.h"
#include "programs/init/share.h"

enum {
    FOLDERS_MAX = 128
};

typedef struct {
    /* It lies beside the root's overlay, so a template does not get it. */
    char *on_disk;
    char *parent;
    char *name;
    uid_t uid;
    gid_t gid;
} GuestFolder;

static GuestFolder folders[FOLDERS_MAX];
static guint count;
static char *workspace_on_host;
static char *workspace;

void sbx_guest_folders_set_workspace(const char *host_path, const char *target)
{
    workspace_on_host = g_strdup(host_path);
    workspace = g_strdup(target);
}

static gboolean is_same(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static gboolean is_mounted_at(const GuestFolder *own, int folder, const char *name)
{
    struct stat on_disk;
    struct stat found;
    return own->on_disk && fstatat(folder, name, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
           stat(own->on_disk, &on_disk) == 0 && is_same(&found, &on_disk);
}

static gboolean ensure_mounted(const GuestFolder *own, const char *target)
{
    if (mkdir(own->on_disk, 0755) == 0 && chown(own->on_disk, own->uid, own->gid) < 0)
        return FALSE;
    return is_mounted_at(own, AT_FDCWD, target) ||
           mount(own->on_disk, target, NULL, MS_BIND, NULL) == 0;
}

gboolean sbx_guest_folder_add(guint number, const char *key, uid_t uid, gid_t gid,
                              const char *target, GError **error)
{
    if (number >= FOLDERS_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the limit is %d guest folders", FOLDERS_MAX);
    folders[number] = (GuestFolder){sbx_own_disks_dup_path(key), g_path_get_dirname(target),
                                    g_path_get_basename(target), uid, gid};
    count = MAX(count, number + 1);
    /* One that lies in another guest folder has no placeholder to ask for its mount. */
    return sbx_make_mount_point(target, error) &&
           (ensure_mounted(&folders[number], target) ||
            sbx_fail_errno(error, "cannot put a guest folder at %s", target));
}

gboolean sbx_guest_folder_restore(guint number, const char *host_path)
{
    char target[2 * PATH_MAX];
    errno = EINVAL;
    if (number >= count || !folders[number].on_disk ||
        !g_str_has_prefix(host_path, workspace_on_host))
        return FALSE;
    (void)snprintf(target, sizeof target, "%s%s", workspace, host_path + strlen(workspace_on_host));
    return ensure_mounted(&folders[number], target);
}

gboolean sbx_guest_folders_exist(void)
{
    return count > 0;
}

gboolean sbx_guest_folder_has_name(const char *name)
{
    for (guint i = 0; i < count; i++)
        if (g_strcmp0(folders[i].name, name) == 0)
            return TRUE;
    return FALSE;
}

const char *sbx_guest_folder_find(int folder, const char *name)
{
    for (guint i = 0; i < count; i++)
        if (g_strcmp0(folders[i].name, name) == 0 && is_mounted_at(&folders[i], folder, name))
            return folders[i].on_disk;
    return NULL;
}

gboolean sbx_guest_folder_belongs_at(int folder, const char *name)
{
    struct stat given;
    struct stat parent;
    if (fstat(folder, &given) < 0 || !sbx_share_has_device(given.st_dev))
        return FALSE;
    for (guint i = 0; i < count; i++)
        if (g_strcmp0(folders[i].name, name) == 0 && stat(folders[i].parent, &parent) == 0 &&
            is_same(&given, &parent))
            return TRUE;
    return FALSE;
}
