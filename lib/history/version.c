#include "history/version.h"

#include <linux/limits.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "base/fd.h"
#include "base/git-index.h"
#include "base/reader.h"

enum {
    NS_PER_S = 1000000000,
    CHUNK_SIZE = 32 << 10,
};

/* A sandbox can give a file any time, so the sum is unsigned, which may wrap. */
static gint64 to_nanoseconds(struct timespec time)
{
    return (gint64)((guint64)time.tv_sec * NS_PER_S + (guint64)time.tv_nsec);
}

SbxStamp sbx_stamp_from(const struct stat *info)
{
    return (SbxStamp){info->st_mode,
                      info->st_gid,
                      info->st_nlink,
                      info->st_ino,
                      (guint64)info->st_size,
                      to_nanoseconds(info->st_mtim),
                      to_nanoseconds(info->st_ctim)};
}

gboolean sbx_stamps_match(const SbxStamp *one, const SbxStamp *other)
{
    return one->mode == other->mode &&
           (!one->mode || S_ISDIR(one->mode) ||
            (one->inode == other->inode && one->size == other->size && one->mtime == other->mtime));
}

/* The others are the system's own labels. */
static gboolean is_users(const char *attribute)
{
    return g_str_has_prefix(attribute, "user.") || g_str_has_prefix(attribute, "system.posix_acl");
}

static GBytes *read_attributes(int fd)
{
    if (flistxattr(fd, NULL, 0) <= 0)
        return NULL;
    g_autofree char *names = g_malloc(XATTR_LIST_MAX);
    g_autofree char *value = g_malloc(XATTR_SIZE_MAX);
    SbxReader reader = {(guint8 *)names, (gsize)MAX(flistxattr(fd, names, XATTR_LIST_MAX), 0)};
    g_autoptr(GByteArray) all = g_byte_array_new();
    for (const char *name = NULL; sbx_reader_take_text(&reader, &name) == 0;) {
        ssize_t size = is_users(name) ? fgetxattr(fd, name, value, XATTR_SIZE_MAX) : -1;
        if (size < 0)
            continue;
        g_byte_array_append(all, (const guint8 *)name, (guint)strlen(name) + 1);
        g_byte_array_append(all, (const guint8 *)&(guint32){(guint32)size}, sizeof(guint32));
        g_byte_array_append(all, (const guint8 *)value, (guint)size);
    }
    return all->len > 0 ? g_byte_array_free_to_bytes(g_steal_pointer(&all)) : NULL;
}

static void write_attributes(int fd, GBytes *wanted)
{
    g_autoptr(GBytes) present = read_attributes(fd);
    GBytes *const lists[] = {present, wanted};
    for (gsize i = 0; i < G_N_ELEMENTS(lists); i++) {
        SbxReader reader = {0};
        reader.next = lists[i] ? g_bytes_get_data(lists[i], &reader.left) : (const guint8 *)"";
        const char *name = NULL;
        const void *value = NULL;
        guint32 size = 0;
        while (sbx_reader_take_text(&reader, &name) == 0 &&
               sbx_reader_copy(&reader, &size, sizeof size) &&
               (value = sbx_reader_take(&reader, size)))
            (void)(i == 0 ? fremovexattr(fd, name) : fsetxattr(fd, name, value, size, 0));
    }
}

static gboolean may_be_git_index(const char *path)
{
    return g_str_has_suffix(path, "/index") && strstr(path, ".git/");
}

gboolean sbx_version_read(SbxVersion *version, int root, const char *path)
{
    struct stat info;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    *version = SBX_NO_VERSION;
    if (!sbx_place_open(&place, root, path, FALSE) ||
        fstatat(place.folder, place.name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    version->stamp = sbx_stamp_from(&info);
    if (S_ISLNK(info.st_mode)) {
        char target[PATH_MAX];
        ssize_t size = readlinkat(place.folder, place.name, target, sizeof target);
        version->bytes = size < 0 ? NULL : g_bytes_new(target, (gsize)size);
        return size >= 0;
    }
    sbx_autofd int fd = S_ISREG(info.st_mode) && info.st_mode & S_IRUSR
                            ? openat(place.folder, place.name,
                                     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)
                            : sbx_place_read(&place);
    version->attributes = fd < 0 ? NULL : read_attributes(fd);
    if (!S_ISREG(info.st_mode))
        return TRUE;
    version->fd = g_steal_fd(&fd);
    g_autoptr(GBytes) index =
        may_be_git_index(path) ? sbx_version_load(version, SBX_GIT_INDEX_MAX) : NULL;
    if (index)
        version->stamp.staged =
            sbx_git_index_hash_staged(g_bytes_get_data(index, NULL), g_bytes_get_size(index));
    return TRUE;
}

void sbx_version_clear(SbxVersion *version)
{
    int saved = errno;
    g_clear_pointer(&version->bytes, g_bytes_unref);
    g_clear_pointer(&version->attributes, g_bytes_unref);
    g_clear_pointer(&version->object, g_free);
    sbx_fd_close(&version->fd);
    errno = saved;
}

gboolean sbx_version_is_being_written(const SbxVersion *version)
{
    struct stat info;
    if (version->fd < 0)
        return FALSE;
    if (sbx_fd_has_writer(version->fd))
        return TRUE;
    SbxStamp now = fstat(version->fd, &info) == 0 ? sbx_stamp_from(&info) : version->stamp;
    return !sbx_stamps_match(&now, &version->stamp) || now.ctime != version->stamp.ctime;
}

gboolean sbx_version_has_content(const SbxVersion *version)
{
    return version->bytes || version->fd >= 0 ||
           (version->object && access(version->object, F_OK) == 0);
}

int sbx_version_open(const SbxVersion *version)
{
    if (version->bytes)
        return sbx_fd_from_data(g_bytes_get_data(version->bytes, NULL),
                                g_bytes_get_size(version->bytes), NULL);
    if (version->fd >= 0)
        return fcntl(version->fd, F_DUPFD_CLOEXEC, 0);
    errno = ENODATA;
    return version->object ? open(version->object, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
}

GBytes *sbx_version_load(const SbxVersion *version, gsize limit)
{
    errno = EFBIG;
    if (version->stamp.size > limit)
        return NULL;
    if (version->bytes)
        return g_bytes_ref(version->bytes);
    sbx_autofd int fd = sbx_version_open(version);
    g_autofree char *bytes = g_malloc(version->stamp.size + 1);
    ssize_t size = fd < 0 ? -1 : pread(fd, bytes, version->stamp.size, 0);
    return size < 0 ? NULL : g_bytes_new_take(g_steal_pointer(&bytes), (gsize)size);
}

static gboolean have_equal_contents(const SbxVersion *one, const SbxVersion *other)
{
    if (one->bytes && other->bytes)
        return g_bytes_equal(one->bytes, other->bytes);
    sbx_autofd int first = sbx_version_open(one);
    sbx_autofd int second = sbx_version_open(other);
    g_autofree char *chunks = g_malloc((gsize)2 * CHUNK_SIZE);
    for (off_t at = 0;; at += CHUNK_SIZE) {
        ssize_t size = pread(first, chunks, CHUNK_SIZE, at);
        if (size < 0 || pread(second, chunks + CHUNK_SIZE, CHUNK_SIZE, at) != size ||
            memcmp(chunks, chunks + CHUNK_SIZE, (gsize)size) != 0)
            return FALSE;
        if (size < CHUNK_SIZE)
            return TRUE;
    }
}

gboolean sbx_versions_are_alike(const SbxVersion *one, const SbxVersion *other)
{
    const SbxStamp *first = &one->stamp;
    const SbxStamp *second = &other->stamp;
    if (first->mode != second->mode || !one->attributes != !other->attributes ||
        (one->attributes && !g_bytes_equal(one->attributes, other->attributes)))
        return FALSE;
    if (!S_ISREG(first->mode) && !S_ISLNK(first->mode))
        return TRUE;
    if (first->staged && second->staged)
        return first->staged == second->staged;
    if (first->size != second->size)
        return FALSE;
    return sbx_version_has_content(one) && sbx_version_has_content(other)
               ? have_equal_contents(one, other)
               : first->mtime == second->mtime;
}

static gboolean dress(const SbxVersion *version, SbxPlace *place)
{
    const SbxStamp *stamp = &version->stamp;
    gint64 rest = stamp->mtime % NS_PER_S;
    const struct timespec times[] = {
        {0, UTIME_OMIT}, {stamp->mtime / NS_PER_S - (rest < 0), (rest + NS_PER_S) % NS_PER_S}};
    struct stat info;
    sbx_autofd int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return FALSE;
    errno = ESTALE;
    if ((info.st_mode ^ stamp->mode) & S_IFMT)
        return FALSE;
    /* The user may have left that group since, and the file is worth more than its group. */
    if (info.st_gid != stamp->gid && fchownat(fd, "", (uid_t)-1, stamp->gid, AT_EMPTY_PATH) < 0)
        errno = 0;
    SbxFdLink link = sbx_fd_link(fd);
    if (S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)) {
        if (~info.st_mode & (S_IRUSR | S_IWUSR))
            chmod(link.path, (info.st_mode & ALLPERMS) | S_IRUSR | S_IWUSR);
        sbx_autofd int readable = open(link.path, O_RDONLY | O_CLOEXEC);
        write_attributes(readable, version->attributes);
    }
    return (S_ISLNK(info.st_mode) || chmod(link.path, stamp->mode & ALLPERMS) == 0) &&
           (S_ISDIR(info.st_mode) || utimensat(AT_FDCWD, link.path, times, 0) == 0);
}

gboolean sbx_version_write_attributes(const SbxVersion *version, int root, const char *path)
{
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    return sbx_place_open(&place, root, path, FALSE) && dress(version, &place);
}

static gboolean make(const SbxVersion *version, const SbxPlace *place)
{
    mode_t type = version->stamp.mode & S_IFMT;
    gsize size = 0;
    const char *bytes = version->bytes ? g_bytes_get_data(version->bytes, &size) : NULL;
    if (type == S_IFLNK) {
        g_autofree char *target = g_strndup(bytes ? bytes : "", size);
        return symlinkat(target, place->folder, place->name) == 0;
    }
    if (type != S_IFREG)
        return mknodat(place->folder, place->name, type | 0600, 0) == 0;
    sbx_autofd int from = version->bytes ? -1 : sbx_version_open(version);
    sbx_autofd int to =
        from < 0 && !version->bytes
            ? -1
            : openat(place->folder, place->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return to >= 0 && (from < 0 ? sbx_fd_write_all(to, bytes, size) : sbx_fd_copy(from, to));
}

/* The name is the same each time, so the next try clears away what a kill has left. */
static char *name_draft(const SbxPlace *place)
{
    char *name = g_strdup_printf(".sbx-draft-%08x", g_str_hash(place->name));
    sbx_remove_beneath(place->folder, name);
    return name;
}

void sbx_version_remove_draft(int root, const char *path)
{
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (sbx_place_open(&place, root, path, TRUE))
        g_free(name_draft(&place));
}

static gboolean finish_draft(const SbxPlace *place, const char *draft, gboolean is_whole)
{
    gboolean is_done = is_whole && renameat(place->folder, draft, place->folder, place->name) == 0;
    int saved = errno;
    /* A rename between two names of one file leaves both. */
    sbx_remove_beneath(place->folder, draft);
    errno = saved;
    return is_done;
}

gboolean sbx_version_write(const SbxVersion *version, int root, const char *path)
{
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (!sbx_place_open(&place, root, path, TRUE))
        return FALSE;
    if (S_ISDIR(version->stamp.mode)) {
        unlinkat(place.folder, place.name, 0);
        return mkdirat(place.folder, place.name, (version->stamp.mode & ACCESSPERMS) | S_IRWXU) ==
                   0 ||
               errno == EEXIST;
    }
    g_autofree char *name = name_draft(&place);
    SbxPlace draft = {place.folder, name};
    return finish_draft(&place, name, make(version, &draft) && dress(version, &draft));
}

gboolean sbx_link_beneath(int from_root, const char *from, int root, const char *path)
{
    g_auto(SbxPlace) source = SBX_NO_PLACE;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (!sbx_place_open(&source, from_root, from, FALSE) ||
        !sbx_place_open(&place, root, path, TRUE))
        return FALSE;
    g_autofree char *name = name_draft(&place);
    return finish_draft(&place, name,
                        linkat(source.folder, source.name, place.folder, name, 0) == 0);
}

static gboolean copy_tree(int from_root, const char *from, int root, const char *path)
{
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    if (!sbx_version_read(&version, from_root, from))
        return FALSE;
    errno = ENOENT;
    if (!version.stamp.mode || !sbx_version_write(&version, root, path))
        return FALSE;
    if (!S_ISDIR(version.stamp.mode))
        return TRUE;
    g_autoptr(GArray) entries = sbx_list_beneath(from_root, from, FALSE);
    for (guint i = 0; entries && i < entries->len; i++) {
        const char *inner = g_array_index(entries, SbxFound, i).path;
        g_autofree char *target = sbx_relative_join(path, sbx_relative_get_name(inner));
        if (!copy_tree(from_root, inner, root, target))
            return FALSE;
    }
    return entries && sbx_version_write_attributes(&version, root, path);
}

gboolean sbx_unshare_beneath(int root, const char *path)
{
    struct stat info;
    if (!sbx_stat_beneath(root, path, &info))
        return FALSE;
    if (!S_ISDIR(info.st_mode))
        return !S_ISREG(info.st_mode) || info.st_nlink < 2 || copy_tree(root, path, root, path);
    g_autoptr(GArray) entries = sbx_list_beneath(root, path, FALSE);
    for (guint i = 0; entries && i < entries->len; i++)
        if (!sbx_unshare_beneath(root, g_array_index(entries, SbxFound, i).path))
            return FALSE;
    return entries != NULL;
}

gboolean sbx_move_beneath(int from_root, const char *from, int root, const char *path)
{
    g_auto(SbxPlace) source = SBX_NO_PLACE;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (!sbx_place_open(&source, from_root, from, TRUE) ||
        !sbx_place_open(&place, root, path, TRUE))
        return FALSE;
    if (renameat(source.folder, source.name, place.folder, place.name) == 0)
        return TRUE;
    /* The kernel also refuses to give a read-only folder another parent. */
    if (errno != EXDEV && errno != EACCES)
        return FALSE;
    g_autofree char *draft = name_draft(&place);
    return finish_draft(&place, draft, copy_tree(from_root, from, place.folder, draft)) &&
           sbx_remove_beneath(from_root, from);
}
