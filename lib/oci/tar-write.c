/* Writes tar files, with libarchive. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "oci/compress.h"
#include "oci/tar.h"

struct SbxTarWriter {
    Archive *archive;
    SbxWait wait;
};

SbxTarWriter *sbx_tar_writer_new(const char *path, SbxWait wait, GError **error)
{
    if (!sbx_lazy_load(&sbx_libarchive, error))
        return NULL;
    g_autoptr(SbxTarWriter) writer =
        g_memdup2(&(SbxTarWriter){archive_write_new(), wait}, sizeof(SbxTarWriter));
    archive_write_set_format_pax_restricted(writer->archive);
    archive_write_set_options(writer->archive, "hdrcharset=BINARY,xattrheader=SCHILY");
    return archive_write_open_filename(writer->archive, path) == ARCHIVE_OK ||
                   sbx_archive_fail(writer->archive, "write a tar file", error)
               ? g_steal_pointer(&writer)
               : NULL;
}

static gboolean check(SbxTarWriter *writer, la_ssize_t status, GError **error)
{
    return status >= 0 || status == ARCHIVE_WARN ||
           sbx_archive_fail(writer->archive, "write a tar file", error);
}

gboolean sbx_tar_writer_finish(SbxTarWriter *writer, GError **error)
{
    return check(writer, archive_write_close(writer->archive), error);
}

void sbx_tar_writer_free(SbxTarWriter *writer)
{
    archive_free(writer->archive);
    g_free(writer);
}

ArchiveEntry *sbx_tar_header_new(const char *path, mode_t mode)
{
    ArchiveEntry *header = archive_entry_new();
    archive_entry_set_pathname(header, path);
    archive_entry_set_mode(header, mode);
    archive_entry_set_size(header, 0);
    return header;
}

/* The guest's overlay would take its own attributes as orders. */
static gboolean is_kept(const char *attribute)
{
    return g_str_has_prefix(attribute, "user.") || g_str_equal(attribute, "security.capability") ||
           (g_str_has_prefix(attribute, "trusted.") &&
            !g_str_has_prefix(attribute, "trusted.overlay."));
}

ArchiveEntry *sbx_tar_header_copy(ArchiveEntry *header, const char *path)
{
    ArchiveEntry *copy = sbx_tar_header_new(path, archive_entry_mode(header));
    archive_entry_set_uid(copy, archive_entry_uid(header));
    archive_entry_set_gid(copy, archive_entry_gid(header));
    archive_entry_set_mtime(copy, CLAMP(archive_entry_mtime(header), 0, G_MAXUINT32), 0);
    archive_entry_set_rdev(copy, archive_entry_rdev(header));
    if (archive_entry_filetype(header) == AE_IFREG)
        archive_entry_set_size(copy, archive_entry_size(header));
    if (archive_entry_filetype(header) == AE_IFLNK)
        archive_entry_set_symlink(copy, archive_entry_symlink(header));
    const char *name = NULL;
    const void *value = NULL;
    size_t size = 0;
    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        if (is_kept(name))
            archive_entry_xattr_add_entry(copy, name, value, size);
    return copy;
}

gboolean sbx_tar_write(SbxTarWriter *writer, const void *piece, gsize size, GError **error)
{
    return check(writer, archive_write_data(writer->archive, piece, size), error);
}

static gboolean write_piece(const void *piece, gsize size, void *writer, GError **error)
{
    return sbx_tar_write(writer, piece, size, error);
}

gboolean sbx_tar_add(SbxTarWriter *writer, ArchiveEntry *header, const SbxTarEntry *source,
                     GError **error)
{
    g_auto(SbxPlainLocale) locale = sbx_plain_locale_enter();
    return check(writer, archive_write_header(writer->archive, header), error) &&
           (!source || sbx_tar_entry_copy(source, write_piece, writer, error));
}

gboolean sbx_tar_add_bytes(SbxTarWriter *writer, const char *name, const void *data, gssize size,
                           GError **error)
{
    g_autoptr(ArchiveEntry) header = sbx_tar_header_new(name, AE_IFREG | 0644);
    size = size < 0 ? (gssize)strlen(data) : size;
    archive_entry_set_size(header, size);
    return sbx_tar_add(writer, header, NULL, error) &&
           write_piece(data, (gsize)size, writer, error);
}

static gboolean write_scanned(const guint8 *piece, gsize size, void *writer, GError **error)
{
    return write_piece(piece, size, writer, error);
}

/* Each step is taken from a descriptor, since a sandbox may be changing the folder. */
static gboolean add_at(SbxTarWriter *writer, const char *name, int parent, const char *own_name,
                       uid_t owner, GError **error)
{
    struct stat info;
    char target[PATH_MAX] = "";
    sbx_autofd int fd = openat(parent, own_name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0 ||
        (S_ISLNK(info.st_mode) && readlinkat(fd, "", target, sizeof target - 1) < 0))
        return sbx_fail_errno(error, "cannot read %s", own_name);
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))
        return TRUE;
    g_autoptr(ArchiveEntry) header =
        sbx_tar_header_new(name, (info.st_mode & S_IFMT) | (info.st_mode & S_IXUSR ? 0755 : 0644));
    archive_entry_set_uid(header, owner);
    archive_entry_set_gid(header, owner);
    archive_entry_set_size(header, S_ISREG(info.st_mode) ? info.st_size : 0);
    if (*target)
        archive_entry_set_symlink(header, target);
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    if (!sbx_wait_check(writer->wait, error) || !sbx_tar_add(writer, header, NULL, error))
        return FALSE;
    if (!S_ISDIR(info.st_mode))
        return *target || sbx_file_scan(same, write_scanned, writer, writer->wait, error) ||
               sbx_fail_prefix(error, "%s", name);
    g_auto(GStrv) names = sbx_dir_list(same, error);
    for (char **each = names; each && *each; each++) {
        g_autofree char *inner = g_build_filename(name, *each, NULL);
        if (!g_str_equal(*each, ".git") && !add_at(writer, inner, fd, *each, owner, error))
            return FALSE;
    }
    return names != NULL;
}

gboolean sbx_tar_add_path(SbxTarWriter *writer, const char *name, const char *path, uid_t owner,
                          GError **error)
{
    return add_at(writer, name, AT_FDCWD, path, owner, error);
}
