/* Walks a tree of files, and passes each entry to a sink. */
#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "ipc/tree.h"

#define OVERLAY "trusted.overlay."
#define READING (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

enum {
    PIECE_SIZE = 64 << 10,
    ATTRIBUTE_MAX = 4096,
    PATH_SHOWN_MAX = 200,
};

static gboolean visit(const SbxTreeWalk *walk, int folder, const char *name, const char *path,
                      guint depth, GError **error);

static GVariant *read_attributes(int fd)
{
    char names[ATTRIBUTE_MAX];
    char value[ATTRIBUTE_MAX];
    GVariantBuilder builder = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ayay)"));
    ssize_t total = flistxattr(fd, names, sizeof names);
    for (const char *name = names; name - names < total; name += strlen(name) + 1) {
        ssize_t size =
            g_str_has_prefix(name, OVERLAY) ? -1 : fgetxattr(fd, name, value, sizeof value);
        if (size >= 0)
            g_variant_builder_add(
                &builder, "(^ay@ay)", name,
                g_variant_new_fixed_array(G_VARIANT_TYPE_BYTE, value, (gsize)size, 1));
    }
    return g_variant_ref_sink(g_variant_builder_end(&builder));
}

static gboolean send_content(const SbxTreeWalk *walk, int fd, const char *shown, GError **error)
{
    g_autofree char *piece = g_malloc(PIECE_SIZE);
    ssize_t size = 0;
    while ((size = read(fd, piece, PIECE_SIZE)) > 0)
        if (!sbx_wait_check(walk->wait, error) ||
            !walk->sink->write(walk->sink, piece, (gsize)size, error))
            return FALSE;
    return size == 0 || sbx_fail_errno(error, "cannot read %s", shown);
}

static gboolean send_entries(const SbxTreeWalk *walk, int fd, const char *path, guint depth,
                             GError **error)
{
    g_autoptr(GPtrArray) names = sbx_strings_new();
    DIR *listing = fdopendir(fcntl(fd, F_DUPFD_CLOEXEC, 0));
    if (!listing)
        return sbx_fail_errno(error, "cannot list %s", path);
    const struct dirent *entry = NULL;
    for (errno = 0; (entry = readdir(listing)); errno = 0)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            sbx_strings_add(names, entry->d_name, NULL);
    gboolean is_sent = errno == 0 || sbx_fail_errno(error, "cannot list %s", path);
    closedir(listing);
    sbx_strings_sort(names);
    for (guint i = 0; is_sent && i < names->len; i++) {
        g_autofree char *inner = g_build_filename(path, names->pdata[i], NULL);
        is_sent = (walk->takes && !walk->takes(inner, walk->data)) ||
                  visit(walk, fd, names->pdata[i], inner, depth + 1, error);
    }
    return is_sent;
}

static void leave_out(const SbxTreeWalk *walk, const char *path, mode_t mode)
{
    g_autofree char *shown = sbx_text_line(path, PATH_SHOWN_MAX);
    g_autofree char *text = g_strdup_printf("%s is left out, since it is %s", shown,
                                            S_ISSOCK(mode)   ? "a socket"
                                            : S_ISFIFO(mode) ? "a named pipe"
                                                             : "a device");
    if (walk->left_out)
        walk->left_out(text, walk->data);
}

/* A folder that was renamed or made anew is taken whole from the merged view. */
static gboolean replaces_lower(int fd)
{
    char opaque = 0;
    return fgetxattr(fd, OVERLAY "redirect", NULL, 0) >= 0 ||
           (fgetxattr(fd, OVERLAY "opaque", &opaque, 1) == 1 && opaque == 'y');
}

static gboolean visit(const SbxTreeWalk *walk, int folder, const char *name, const char *path,
                      guint depth, GError **error)
{
    const char *shown = *path ? path : name;
    struct stat info;
    char target[PATH_MAX] = "";
    if (depth >= SBX_TREE_DEPTH_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "%s is over the limit of %d folders deep", shown,
                        SBX_TREE_DEPTH_MAX);
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return (errno == ENOENT && depth > 0) || sbx_fail_errno(error, "cannot read %s", shown);
    gboolean opens = S_ISREG(info.st_mode) || S_ISDIR(info.st_mode);
    sbx_autofd int fd = opens ? openat(folder, name, READING) : -1;
    if ((opens && (fd < 0 || fstat(fd, &info) < 0)) ||
        (S_ISLNK(info.st_mode) && readlinkat(folder, name, target, sizeof target - 1) < 0))
        return sbx_fail_errno(error, "cannot read %s", shown);
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !*target &&
        (!walk->merged || S_ISSOCK(info.st_mode))) {
        if (depth == 0)
            return sbx_fail(error, SBX_ERROR_INVALID, "%s is no file, folder or symlink", shown);
        leave_out(walk, path, info.st_mode);
        return TRUE;
    }

    g_autoptr(GVariant) attributes = walk->merged && opens ? read_attributes(fd) : NULL;
    SbxTreeEntry entry = {
        depth > 0 ? name : "top",
        info.st_mode,
        info.st_mtime,
        (guint64)info.st_size,
        target,
        info.st_uid,
        info.st_gid,
        info.st_rdev,
        S_ISREG(info.st_mode) && info.st_nlink > 1 ? info.st_ino ^ (guint64)info.st_dev << 40 : 0,
        walk->merged && depth > 0 && S_ISDIR(info.st_mode) && replaces_lower(fd),
        attributes};
    if (entry.is_whole) {
        sbx_fd_close(&fd);
        fd = openat(walk->merged, path, READING | O_DIRECTORY);
    }
    return sbx_wait_check(walk->wait, error) && walk->sink->begin(walk->sink, &entry, error) &&
           (!S_ISREG(info.st_mode) || send_content(walk, fd, shown, error)) &&
           (!S_ISDIR(info.st_mode) || send_entries(walk, fd, path, depth, error)) &&
           walk->sink->end(walk->sink, error);
}

gboolean sbx_tree_walk(const SbxTreeWalk *walk, int folder, const char *name, GError **error)
{
    return visit(walk, folder, name, "", 0, error);
}
