#include "oci/compress.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/fd.h"
#include "oci/libarchive.h"

enum {
    PIECE_SIZE = 1 << 20
};

gboolean sbx_archive_fail(Archive *archive, const char *doing, GError **error)
{
    const char *cause = archive_error_string(archive);
    return sbx_fail(error, archive_errno(archive) == ENOSPC ? SBX_ERROR_NO_SPACE : SBX_ERROR_FAILED,
                    "cannot %s: %s", doing, cause ? cause : "unknown cause");
}

GBytes *sbx_decompress(const void *data, gsize size, gsize limit, GError **error)
{
    if (!sbx_lazy_load(&sbx_libarchive, error))
        return NULL;
    g_autoptr(Archive) reader = archive_read_new();
    archive_read_support_filter_gzip(reader);
    archive_read_support_filter_lz4(reader);
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_zstd(reader);
    archive_read_support_format_raw(reader);
    ArchiveEntry *entry = NULL;
    g_autoptr(GByteArray) plain = g_byte_array_new();
    g_autofree guint8 *piece = g_malloc(PIECE_SIZE);
    la_ssize_t count = -1;
    if (archive_read_open_memory(reader, data, size) == ARCHIVE_OK &&
        archive_read_next_header(reader, &entry) == ARCHIVE_OK)
        while (plain->len <= limit && (count = archive_read_data(reader, piece, PIECE_SIZE)) > 0)
            g_byte_array_append(plain, piece, (guint)count);
    if (count == 0)
        return g_byte_array_free_to_bytes(g_steal_pointer(&plain));
    if (count > 0)
        sbx_error_set(error, SBX_ERROR_LIMIT, "it unpacks to more than %zu MiB", limit >> 20);
    else
        sbx_archive_fail(reader, "decompress", error);
    return NULL;
}

gboolean sbx_file_scan(const char *path, SbxPieceFunc consume, void *data, SbxWait wait,
                       GError **error)
{
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autofree guint8 *piece = g_malloc(PIECE_SIZE);
    while (sbx_wait_check(wait, error)) {
        ssize_t count = fd < 0 ? -1 : read(fd, piece, PIECE_SIZE);
        if (count <= 0)
            return count == 0 || sbx_fail_errno(error, "cannot read %s", path);
        if (!consume(piece, (gsize)count, data, error))
            break;
    }
    return FALSE;
}

static gboolean write_piece(const guint8 *piece, gsize size, void *writer, GError **error)
{
    return archive_write_data(writer, piece, size) >= 0 ||
           sbx_archive_fail(writer, "compress", error);
}

gboolean sbx_compress_file(const char *from, const char *to, gboolean as_zstd, SbxWait wait,
                           GError **error)
{
    if (!sbx_lazy_load(&sbx_libarchive, error))
        return FALSE;
    g_autoptr(Archive) writer = archive_write_new();
    g_autoptr(ArchiveEntry) entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    (as_zstd ? archive_write_add_filter_zstd : archive_write_add_filter_gzip)(writer);
    if (!as_zstd)
        archive_write_set_options(writer, "!timestamp");
    archive_write_set_format_raw(writer);
    archive_write_set_bytes_in_last_block(writer, 1);
    if (archive_write_open_filename(writer, to) != ARCHIVE_OK ||
        archive_write_header(writer, entry) != ARCHIVE_OK)
        return sbx_archive_fail(writer, "compress", error);
    return sbx_file_scan(from, write_piece, writer, wait, error) &&
           (archive_write_close(writer) == ARCHIVE_OK ||
            sbx_archive_fail(writer, "compress", error));
}
