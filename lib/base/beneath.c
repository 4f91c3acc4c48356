#include "base/beneath.h"

#include <dirent.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/fd.h"
#include "base/loan.h"

int sbx_open_beneath(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (guint)(flags | O_NOFOLLOW | O_CLOEXEC),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof how);
}

static gboolean lend(SbxPlace *place, int fd, mode_t bits)
{
    SbxLoan loan;
    if (!sbx_loan_begin(&loan, fd, bits))
        return FALSE;
    place->loans = place->loans ? place->loans : g_array_new(FALSE, FALSE, sizeof loan);
    g_array_append_val(place->loans, loan);
    return TRUE;
}

static int open_with_loans(SbxPlace *place, int root, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    int fd = fcntl(root, F_DUPFD_CLOEXEC, 0);
    for (char **name = names; fd >= 0 && *name; name++) {
        sbx_autofd int outer = fd;
        lend(place, outer, S_IXUSR);
        fd = sbx_open_beneath(outer, *name, O_PATH | O_DIRECTORY);
    }
    return fd;
}

gboolean sbx_place_open(SbxPlace *place, int root, const char *path, gboolean to_change)
{
    g_autofree char *folder = sbx_relative_dup_folder(path);
    *place = (SbxPlace){sbx_open_beneath(root, folder, O_PATH | O_DIRECTORY),
                        *path ? sbx_relative_get_name(path) : "."};
    if (place->folder < 0 && errno == EACCES)
        place->folder = open_with_loans(place, root, folder);
    if (place->folder >= 0)
        lend(place, place->folder, S_IXUSR | (to_change ? S_IWUSR : 0));
    return place->folder >= 0;
}

void sbx_place_close(SbxPlace *place)
{
    int saved = errno;
    for (guint i = place->loans ? place->loans->len : 0; i-- > 0;)
        sbx_loan_end(&g_array_index(place->loans, SbxLoan, i));
    g_clear_pointer(&place->loans, g_array_unref);
    sbx_fd_close(&place->folder);
    errno = saved;
}

gboolean sbx_place_lend(SbxPlace *place, mode_t bits)
{
    sbx_autofd int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && lend(place, fd, bits);
}

int sbx_place_read(SbxPlace *place)
{
    struct stat info;
    sbx_autofd int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return -1;
    errno = EINVAL;
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return -1;
    if (!(info.st_mode & S_IRUSR))
        lend(place, fd, S_IRUSR);
    return open(sbx_fd_link(fd).path, O_RDONLY | O_CLOEXEC);
}

static gboolean is_absent(void)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
}

gboolean sbx_stat_beneath(int root, const char *path, struct stat *info)
{
    *info = (struct stat){0};
    sbx_autofd int fd = *path ? sbx_open_beneath(root, path, O_PATH) : -1;
    if (fd >= 0 || !*path)
        return fstat(*path ? fd : root, info) == 0;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    return (errno == EACCES && sbx_place_open(&place, root, path, FALSE) &&
            fstatat(place.folder, place.name, info, AT_SYMLINK_NOFOLLOW) == 0) ||
           is_absent();
}

gboolean sbx_make_parents_beneath(int root, const char *path, mode_t mode)
{
    struct stat info;
    g_autofree char *folder = sbx_relative_dup_folder(path);
    if (!sbx_stat_beneath(root, folder, &info) || info.st_mode) {
        errno = info.st_mode ? ENOTDIR : errno;
        return S_ISDIR(info.st_mode);
    }
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    return sbx_make_parents_beneath(root, folder, mode) &&
           sbx_place_open(&place, root, folder, TRUE) &&
           mkdirat(place.folder, place.name, mode) == 0;
}

static void clear_found(void *found)
{
    g_free(((SbxFound *)found)->path);
}

static gboolean add_entries(GArray *all, int root, const char *path)
{
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    sbx_autofd int fd = sbx_place_open(&place, root, path, FALSE) ? sbx_place_read(&place) : -1;
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        return is_absent() || errno == EINVAL;
    g_steal_fd(&fd);
    for (const struct dirent *entry = NULL; (entry = readdir(folder));) {
        if (g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, ".."))
            continue;
        SbxFound found = {sbx_relative_join(path, entry->d_name), DTTOIF(entry->d_type)};
        struct stat info;
        if (entry->d_type == DT_UNKNOWN && sbx_stat_beneath(root, found.path, &info))
            found.type = info.st_mode & S_IFMT;
        g_array_append_val(all, found);
    }
    closedir(folder);
    return TRUE;
}

GArray *sbx_list_beneath(int root, const char *path, gboolean is_deep)
{
    g_autoptr(GArray) all = g_array_new(FALSE, FALSE, sizeof(SbxFound));
    g_array_set_clear_func(all, clear_found);
    if (!add_entries(all, root, path))
        return NULL;
    for (guint i = 0; is_deep && i < all->len; i++) {
        SbxFound found = g_array_index(all, SbxFound, i);
        if (S_ISDIR(found.type) && !add_entries(all, root, found.path))
            return NULL;
    }
    return g_steal_pointer(&all);
}

static gboolean remove_one(int root, const char *path)
{
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    return (sbx_place_open(&place, root, path, TRUE) &&
            (unlinkat(place.folder, place.name, 0) == 0 ||
             (errno == EISDIR && unlinkat(place.folder, place.name, AT_REMOVEDIR) == 0))) ||
           is_absent();
}

gboolean sbx_remove_beneath(int root, const char *path)
{
    if (remove_one(root, path))
        return TRUE;
    g_autoptr(GArray) all = errno == ENOTEMPTY ? sbx_list_beneath(root, path, TRUE) : NULL;
    for (guint i = all ? all->len : 0; i-- > 0;)
        if (!remove_one(root, g_array_index(all, SbxFound, i).path))
            return FALSE;
    return all && remove_one(root, path);
}

char *sbx_relative_join(const char *folder, const char *name)
{
    return g_strconcat(folder, *folder && *name ? "/" : "", name, NULL);
}

char *sbx_relative_dup_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return g_strndup(path, slash ? (gsize)(slash - path) : 0);
}

const char *sbx_relative_get_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *sbx_relative_strip(const char *path, const char *base)
{
    gsize length = strlen(base);
    if (strncmp(path, base, length) != 0)
        return NULL;
    if (length == 0 || base[length - 1] == '/' || !path[length])
        return path + length;
    return path[length] == '/' ? path + length + 1 : NULL;
}

gboolean sbx_folder_may_ignore_case(int folder)
{
    static const guint32 exact[] = {EXT4_SUPER_MAGIC,     XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                    F2FS_SUPER_MAGIC,     TMPFS_MAGIC,     OVERLAYFS_SUPER_MAGIC,
                                    ECRYPTFS_SUPER_MAGIC, NFS_SUPER_MAGIC};
    struct statfs system = {0};
    long flags = 0;
    sbx_autofd int readable = open(sbx_fd_link(folder).path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (readable < 0 || (ioctl(readable, FS_IOC_GETFLAGS, &flags) == 0 && flags & FS_CASEFOLD_FL))
        return TRUE;
    fstatfs(folder, &system);
    for (gsize i = 0; i < G_N_ELEMENTS(exact); i++)
        if ((guint32)system.f_type == exact[i])
            return FALSE;
    return TRUE;
}
