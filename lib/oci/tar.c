#include "oci/tar.h"

#include <fcntl.h>
#include <locale.h>
#include <string.h>

#include "base/error.h"
#include "base/fd.h"

enum {
    PIECE_SIZE = 256 << 10,
    BLOCK_SIZE = 512,
    /* Writers pad the end, to 10 KiB as a rule. */
    PADDING_MAX = 16 << 20,
};

struct SbxTarReader {
    Archive *unpacker;
    Archive *tar;
    SbxHash *hash;
    guint8 *piece;
    gboolean is_empty;
    guint64 size;
    guint64 content_end; /* of the last entry */
    SbxWait wait;
    GError *failure; /* below the tar format */
};

static void clear_reader(SbxTarReader *reader)
{
    archive_free(reader->tar);
    archive_free(reader->unpacker);
    g_clear_pointer(&reader->hash, sbx_hash_free);
    g_free(reader->piece);
    g_clear_error(&reader->failure);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxTarReader, clear_reader)

SbxPlainLocale sbx_plain_locale_enter(void)
{
    locale_t own = newlocale(LC_ALL_MASK, "C", NULL);
    return (SbxPlainLocale){own, uselocale(own)};
}

void sbx_plain_locale_leave(SbxPlainLocale *locale)
{
    uselocale(locale->previous);
    freelocale(locale->own);
}

static la_ssize_t unpack(Archive *tar, void *data, const void **piece)
{
    SbxTarReader *reader = data;
    *piece = reader->piece;
    if (reader->failure || !sbx_wait_check(reader->wait, &reader->failure))
        return -1;
    la_ssize_t size =
        reader->is_empty ? 0 : archive_read_data(reader->unpacker, reader->piece, PIECE_SIZE);
    if (size < 0)
        sbx_archive_fail(reader->unpacker, "decompress it", &reader->failure);
    else if (reader->hash)
        sbx_hash_add(reader->hash, reader->piece, (gsize)size);
    /* umoci ends a layer with its last file's last byte. */
    if (size == 0 && tar && reader->size == reader->content_end && reader->size % BLOCK_SIZE != 0) {
        size = (la_ssize_t)(BLOCK_SIZE - reader->size % BLOCK_SIZE);
        memset(reader->piece, 0, (gsize)size);
    }
    reader->size += (guint64)MAX(size, 0);
    return size;
}

static gboolean fail(SbxTarReader *reader, GError **error)
{
    if (!reader->failure)
        return sbx_archive_fail(reader->tar, "read it as a tar file", error);
    g_propagate_error(error, g_error_copy(reader->failure));
    return FALSE;
}

static gboolean open_reader(SbxTarReader *reader, const char *path, GError **error)
{
    ArchiveEntry *unused = NULL;
    archive_read_support_filter_gzip(reader->unpacker);
    archive_read_support_filter_xz(reader->unpacker);
    archive_read_support_filter_zstd(reader->unpacker);
    archive_read_support_format_empty(reader->unpacker);
    archive_read_support_format_raw(reader->unpacker);
    archive_read_support_format_empty(reader->tar);
    archive_read_support_format_tar(reader->tar);
    int status = archive_read_open_filename(reader->unpacker, path, PIECE_SIZE);
    if (status == ARCHIVE_OK)
        status = archive_read_next_header(reader->unpacker, &unused);
    if (status < ARCHIVE_OK)
        return sbx_archive_fail(reader->unpacker, "read it", error);
    reader->is_empty = status == ARCHIVE_EOF;
    return archive_read_open(reader->tar, reader, NULL, unpack, NULL) == ARCHIVE_OK ||
           fail(reader, error);
}

static char *clean_path(const char *given, GError **error)
{
    if (!given || strlen(given) >= PATH_MAX) {
        sbx_error_set(error, SBX_ERROR_INVALID, "it has a path that is missing or too long");
        return NULL;
    }
    g_auto(GStrv) parts = g_strsplit(given, "/", -1);
    g_autoptr(GString) path = g_string_new(NULL);
    for (char **part = parts; *part; part++) {
        if (g_str_equal(*part, "..") || strlen(*part) > NAME_MAX) {
            sbx_error_set(error, SBX_ERROR_INVALID, "the path '%s' %s", given,
                          g_str_equal(*part, "..") ? "leads up with '..'" : "has too long a name");
            return NULL;
        }
        if (**part && !g_str_equal(*part, "."))
            g_string_append(g_string_append(path, path->len > 0 ? "/" : ""), *part);
    }
    return g_string_free(g_steal_pointer(&path), FALSE);
}

static gboolean visit_all(SbxTarReader *reader, SbxTarFunc visit, void *data, GError **error)
{
    guint64 total = 0;
    for (guint index = 0;; index++) {
        ArchiveEntry *header = NULL;
        int status = archive_read_next_header(reader->tar, &header);
        if (status == ARCHIVE_EOF && !reader->failure)
            return TRUE;
        /* A name that is not ASCII gives a warning. */
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return fail(reader, error);
        reader->content_end =
            (guint64)archive_filter_bytes(reader->tar, 0) + (guint64)archive_entry_size(header);
        total += MIN((guint64)archive_entry_size(header), SBX_UNPACKED_MAX + 1);
        if (total > SBX_UNPACKED_MAX || index == SBX_ENTRIES_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT, "it is over the limit of %lu GiB or %d files",
                            SBX_UNPACKED_MAX >> 30, SBX_ENTRIES_MAX);
        const char *target = archive_entry_hardlink(header);
        g_autofree char *path = clean_path(archive_entry_pathname(header), error);
        g_autofree char *hardlink = path && target ? clean_path(target, error) : NULL;
        if (!path || (target && !hardlink) ||
            !visit(&(SbxTarEntry){header, path, hardlink, index, reader}, data, error))
            return FALSE;
    }
}

static gboolean read_padding(SbxTarReader *reader, GError **error)
{
    const void *piece = NULL;
    for (la_ssize_t total = 0, size = 0; total <= PADDING_MAX; total += size)
        if ((size = unpack(NULL, reader, &piece)) <= 0)
            return size == 0 || fail(reader, error);
    return sbx_fail(error, SBX_ERROR_INVALID, "it goes on after the end of its tar file");
}

gboolean sbx_tar_read(const char *path, SbxTarFunc visit, void *data, char **digest, SbxWait wait,
                      GError **error)
{
    if (!sbx_lazy_load(&sbx_libarchive, error))
        return FALSE;
    g_auto(SbxPlainLocale) locale = sbx_plain_locale_enter();
    g_auto(SbxTarReader) reader = {archive_read_new(), archive_read_new(),
                                   digest ? sbx_hash_new(error) : NULL, g_malloc(PIECE_SIZE),
                                   .wait = wait};
    if ((digest && !reader.hash) || !open_reader(&reader, path, error) ||
        !visit_all(&reader, visit, data, error) || (digest && !read_padding(&reader, error)))
        return FALSE;
    if (digest)
        *digest = sbx_hash_take_digest(reader.hash);
    return TRUE;
}

gboolean sbx_tar_entry_copy(const SbxTarEntry *entry, SbxTarSinkFunc sink, void *data,
                            GError **error)
{
    char piece[32 << 10];
    la_ssize_t size = 0;
    while ((size = archive_read_data(entry->reader->tar, piece, sizeof piece)) > 0)
        if (!sbx_wait_check(entry->reader->wait, error) || !sink(piece, (gsize)size, data, error))
            return FALSE;
    return size == 0 || fail(entry->reader, error);
}

static gboolean append(const void *piece, gsize size, void *text, GError **error)
{
    return g_string_append_len(text, piece, (gssize)size) != NULL;
}

char *sbx_tar_entry_read(const SbxTarEntry *entry, gsize limit, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if ((guint64)archive_entry_size(entry->header) > limit)
        sbx_error_set(error, SBX_ERROR_LIMIT, "%s is over the limit of %zu KiB", entry->path,
                      limit >> 10);
    else if (sbx_tar_entry_copy(entry, append, text, error))
        return g_string_free(g_steal_pointer(&text), FALSE);
    return NULL;
}

static gboolean write_piece(const void *piece, gsize size, void *fd, GError **error)
{
    return sbx_fd_write_all(*(int *)fd, piece, size) || sbx_fail_errno(error, "cannot store it");
}

gboolean sbx_tar_entry_save(const SbxTarEntry *entry, const char *path, GError **error)
{
    sbx_autofd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    return fd < 0 ? sbx_fail_errno(error, "cannot write %s", path)
                  : sbx_tar_entry_copy(entry, write_piece, &fd, error);
}
