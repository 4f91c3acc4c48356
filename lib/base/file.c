#include "base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"

enum {
    REMOVAL_DEPTH_MAX = 32
};

static void set_open_error(GError **error, const char *path)
{
    if (errno == ENOENT)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "%s does not exist", path);
    else
        sbx_error_set_errno(error, "cannot open %s", path);
}

char *sbx_file_read(const char *path, gsize limit, gsize *size, GError **error)
{
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        set_open_error(error, path);
        return NULL;
    }
    g_autoptr(GString) contents = g_string_new(NULL);
    char buffer[16384];
    for (ssize_t count; (count = read(fd, buffer, sizeof buffer)) != 0;) {
        if (count < 0 && errno != EINTR) {
            sbx_error_set_errno(error, "cannot read %s", path);
            return NULL;
        }
        g_string_append_len(contents, buffer, MAX(count, 0));
        if (contents->len > limit) {
            sbx_error_set(error, SBX_ERROR_LIMIT, "%s is over the limit of %zu KiB", path,
                          limit >> 10);
            return NULL;
        }
    }
    if (size)
        *size = contents->len;
    return g_string_free(g_steal_pointer(&contents), FALSE);
}

char *sbx_file_read_text(const char *path, gsize limit, GError **error)
{
    gsize size = 0;
    g_autofree char *bytes = sbx_file_read(path, limit, &size, error);
    if (!bytes)
        return NULL;
    char *text = sbx_text_decode(bytes, size, error);
    if (!text)
        sbx_error_add_prefix(error, "%s", path);
    return text;
}

char *sbx_file_read_regular(const char *path, gsize limit, gsize *size)
{
    sbx_autofd int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return NULL;
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    return sbx_file_read(same, limit, size, NULL);
}

static gboolean flush(const char *path)
{
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
}

gboolean sbx_file_commit(const char *from, const char *to, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(to);
    if (flush(from) && rename(from, to) == 0 && flush(parent))
        return TRUE;
    if (errno == ENOTEMPTY || errno == EEXIST)
        return sbx_fail(error, SBX_ERROR_EXISTS, "%s exists", to);
    return sbx_fail_errno(error, "cannot write %s", to);
}

gboolean sbx_file_replace(const char *path, const void *data, gssize size, mode_t mode,
                          GError **error)
{
    g_autofree char *draft = g_strconcat(path, ".XXXXXX", NULL);
    sbx_autofd int fd = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, (int)mode);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot write %s", path);
    if (!sbx_fd_write_all(fd, data, size < 0 ? strlen(data) : (gsize)size))
        sbx_error_set_errno(error, "cannot write %s", path);
    else if (sbx_file_commit(draft, path, error))
        return TRUE;
    unlink(draft);
    return FALSE;
}

gboolean sbx_file_write(const char *path, const void *data, gssize size, mode_t mode,
                        GError **error)
{
    sbx_autofd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
    return (fd >= 0 && sbx_fd_write_all(fd, data, size < 0 ? strlen(data) : (gsize)size)) ||
           sbx_fail_errno(error, "cannot write %s", path);
}

gboolean sbx_dir_make(const char *path, mode_t mode, GError **error)
{
    return g_mkdir_with_parents(path, (int)mode) == 0 ||
           sbx_fail_errno(error, "cannot make the folder %s", path);
}

gboolean sbx_dir_flush(const char *path, GError **error)
{
    g_auto(GStrv) names = sbx_dir_list(path, error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *file = g_build_filename(path, *name, NULL);
        if (!flush(file))
            return sbx_fail_errno(error, "cannot write %s", file);
    }
    return names != NULL;
}

char **sbx_dir_list(const char *path, GError **error)
{
    DIR *folder = opendir(path);
    if (!folder && errno != ENOENT) {
        sbx_error_set_errno(error, "cannot list %s", path);
        return NULL;
    }
    GPtrArray *names = sbx_strings_new();
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            sbx_strings_add(names, entry->d_name, NULL);
    if (folder)
        closedir(folder);
    sbx_strings_sort(names);
    return (char **)g_ptr_array_free(names, FALSE);
}

typedef struct {
    int top;
    dev_t device;
    guint lifted;
} Removal;

static gboolean remove_at(Removal *removal, int parent, const char *name, guint depth);

static gboolean remove_contents(Removal *removal, int fd, guint depth)
{
    DIR *folder = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 3));
    gboolean removed = folder != NULL;
    if (folder)
        rewinddir(folder);
    for (struct dirent *entry; removed && (entry = readdir(folder));)
        removed = g_str_equal(entry->d_name, ".") || g_str_equal(entry->d_name, "..") ||
                  remove_at(removal, fd, entry->d_name, depth + 1);
    int saved = errno;
    if (folder)
        closedir(folder);
    errno = saved;
    return removed;
}

static gboolean remove_at(Removal *removal, int parent, const char *name, guint depth)
{
    if (unlinkat(parent, name, 0) == 0 || errno == ENOENT)
        return TRUE;
    if (errno != EISDIR)
        return FALSE;
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    removal->device = depth == 0 ? info.st_dev : removal->device;
    if (info.st_dev == removal->device && (info.st_mode & S_IRWXU) != S_IRWXU &&
        fchmodat(parent, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT)
        return TRUE;
    /* What lies too deep for our descriptors moves to the top, for another round. */
    if (depth == REMOVAL_DEPTH_MAX) {
        g_autofree char *fresh = g_strdup_printf("deep-%08x-%u", g_random_int(), removal->lifted++);
        return renameat(parent, name, removal->top, fresh) == 0;
    }
    sbx_autofd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    removal->top = depth == 0 ? fd : removal->top;
    for (gboolean again = fd >= 0 && info.st_dev == removal->device; again;) {
        guint lifted = removal->lifted;
        if (!remove_contents(removal, fd, depth))
            return FALSE;
        again = depth == 0 && lifted != removal->lifted;
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0 || errno == ENOENT;
}

gboolean sbx_tree_remove(const char *path, GError **error)
{
    return remove_at(&(Removal){-1, 0, 0}, AT_FDCWD, path, 0) ||
           sbx_fail_errno(error, "cannot remove %s", path);
}

static int lock(const char *path, int kind, SbxWait wait, GError **error)
{
    /* NFS grants an exclusive lock on a file only to a descriptor that can write. */
    sbx_autofd int fd = kind == LOCK_EX ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        set_open_error(error, path);
        return -1;
    }
    while (flock(fd, kind | LOCK_NB) < 0) {
        if (!sbx_errno_is_transient()) {
            sbx_error_set_errno(error, "cannot lock %s", path);
            return -1;
        }
        if (!sbx_wait_retry(wait, error)) {
            sbx_error_add_prefix(error, "waiting for another program to release %s", path);
            return -1;
        }
    }
    return g_steal_fd(&fd);
}

int sbx_lock_take(const char *path, SbxWait wait, GError **error)
{
    return lock(path, LOCK_EX, wait, error);
}

int sbx_lock_share(const char *path, SbxWait wait, GError **error)
{
    return lock(path, LOCK_SH, wait, error);
}

int sbx_lock_try(const char *path)
{
    return sbx_lock_take(path, sbx_wait_for(NULL, 0), NULL);
}

gboolean sbx_path_is_within(const char *path, const char *base)
{
    gsize length = strlen(base);
    return strncmp(path, base, length) == 0 &&
           (length == 1 || path[length] == '\0' || path[length] == '/');
}

void *sbx_path_find_above(GHashTable *by_path, const char *path)
{
    g_autofree char *folder = g_strdup(path);
    for (;;) {
        void *found = g_hash_table_lookup(by_path, *folder ? folder : "/");
        char *slash = strrchr(folder, '/');
        if (found || !slash)
            return found;
        *slash = '\0';
    }
}

int sbx_path_open(const char *path)
{
    struct open_how how = {.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                           .resolve = RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

gboolean sbx_path_is_kernels(const char *path)
{
    return sbx_path_is_within(path, "/proc") ||
           (sbx_path_is_within(path, "/dev") && !sbx_path_is_within(path, "/dev/shm"));
}

char *sbx_path_resolve(const char *path)
{
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    for (gsize split = strlen(absolute); split > 0; split--) {
        if (absolute[split] != '\0' && absolute[split] != '/')
            continue;
        g_autofree char *head = g_strndup(absolute, split);
        char resolved[PATH_MAX];
        if (realpath(head, resolved))
            return g_build_filename(resolved, absolute + split, NULL);
    }
    return g_steal_pointer(&absolute);
}

guint64 sbx_tree_measure(const char *path)
{
    struct stat info;
    if (lstat(path, &info) < 0)
        return 0;
    guint64 bytes = (guint64)info.st_blocks * 512;
    g_auto(GStrv) names = S_ISDIR(info.st_mode) ? sbx_dir_list(path, NULL) : NULL;
    for (char **name = names; name && *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        bytes += sbx_tree_measure(inner);
    }
    return bytes;
}

gboolean sbx_path_is_kernel_file(const char *path)
{
    return sbx_path_is_within(path, "/proc") || sbx_path_is_within(path, "/sys") ||
           (sbx_path_is_within(path, "/dev") && !g_str_has_prefix(path, "/dev/shm/"));
}

char *sbx_path_join(const char *folder, const char *name)
{
    return g_strconcat(folder, folder[1] ? "/" : "", name, NULL);
}

int sbx_path_compare(const char *one, const char *other)
{
    gsize at = 0;
    while (one[at] && one[at] == other[at])
        at++;
    return (one[at] == '/' ? 1 : (guchar)one[at] * 2) -
           (other[at] == '/' ? 1 : (guchar)other[at] * 2);
}
