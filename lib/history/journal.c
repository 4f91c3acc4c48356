#include "history/journal.h"

#include <sys/uio.h>
#include <unistd.h>

/* The path with its NUL, the bytes and the attributes follow. */
typedef struct {
    guint32 size; /* of the whole record */
    guint8 kind;
    guint8 flags;
    guint16 root;
    guint32 bytes_size;
    guint32 object;
    gint64 time;
    SbxStamp stamp;
} Header;

G_STATIC_ASSERT(sizeof(Header) == 80 && G_BYTE_ORDER == G_LITTLE_ENDIAN);

static struct iovec as_part(GBytes *bytes)
{
    return bytes ? (struct iovec){(void *)g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)}
                 : (struct iovec){0};
}

gboolean sbx_journal_append(int fd, guint64 *end, const SbxJournalRecord *record)
{
    Header header = {.kind = (guint8)record->kind,
                     .flags = (guint8)(record->flags | (record->bytes ? SBX_RECORD_HAS_BYTES : 0)),
                     .root = (guint16)record->root,
                     .object = record->object,
                     .time = g_get_real_time(),
                     .stamp = record->stamp};
    const struct iovec parts[] = {{&header, sizeof header},
                                  {(char *)record->path, strlen(record->path) + 1},
                                  as_part(record->bytes),
                                  as_part(record->attributes)};
    header.bytes_size = (guint32)parts[2].iov_len;
    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++)
        header.size += (guint32)parts[i].iov_len;
    ssize_t written = pwritev(fd, parts, G_N_ELEMENTS(parts), (off_t)*end);
    if (written == header.size) {
        *end += header.size;
        return TRUE;
    }
    if (written >= 0 && ftruncate(fd, (off_t)*end) == 0)
        errno = ENOSPC;
    return FALSE;
}

static GBytes *take_bytes(GBytes *journal, SbxReader *reader, gsize size)
{
    const guint8 *start = sbx_reader_take(reader, size);
    const guint8 *base = g_bytes_get_data(journal, NULL);
    return start ? g_bytes_new_from_bytes(journal, (gsize)(start - base), size) : NULL;
}

gboolean sbx_journal_parse(GBytes *journal, gsize *offset, const char *run_folder,
                           SbxJournalRecord *record, SbxVersion *version)
{
    Header header;
    SbxReader reader = {0};
    reader.next = g_bytes_get_data(journal, &reader.left);
    if (*offset >= reader.left)
        return FALSE;
    sbx_reader_take(&reader, *offset);
    if (!sbx_reader_copy(&reader, &header, sizeof header) || header.size < sizeof header ||
        header.size - sizeof header > reader.left)
        return FALSE;
    reader.left = header.size - sizeof header;
    *record = (SbxJournalRecord){header.kind, header.flags, header.root, header.object,
                                 header.time, NULL,         header.stamp};
    if (sbx_reader_take_text(&reader, &record->path) || header.bytes_size > reader.left)
        return FALSE;
    *version = (SbxVersion){header.stamp, .fd = -1};
    if (header.flags & SBX_RECORD_HAS_BYTES)
        version->bytes = take_bytes(journal, &reader, header.bytes_size);
    if (reader.left > 0)
        version->attributes = take_bytes(journal, &reader, reader.left);
    if (header.object)
        version->object = g_strdup_printf("%s/%u", run_folder, header.object);
    *offset += header.size;
    return TRUE;
}

gboolean sbx_journal_read_version(int fd, guint64 offset, const char *run_folder,
                                  SbxVersion *version)
{
    guint32 size = 0;
    if (pread(fd, &size, sizeof size, (off_t)offset) != sizeof size)
        return FALSE;
    void *copy = g_malloc(size);
    g_autoptr(GBytes) bytes = g_bytes_new_take(copy, size);
    return pread(fd, copy, size, (off_t)offset) == size &&
           sbx_journal_parse(bytes, &(gsize){0}, run_folder, &(SbxJournalRecord){0}, version);
}
