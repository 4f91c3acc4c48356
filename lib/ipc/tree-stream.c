/* A record is a letter, a little-endian 32-bit size, and that many bytes. */
#include <string.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/tree.h"

#define ENTRY_TYPE "(ayuxtayuuttba(ayay))"

enum {
    BEGIN = 'B',
    DATA = 'D',
    END = 'E',
    HEAD_SIZE = 5,
    RECORD_MAX = 64 << 10,
    /* From this size on, a further system call costs less than a copy. */
    LARGE_RECORD = 32 << 10,
};

typedef struct {
    SbxTreeSink sink;
    int fd;
    SbxCancel *cancel;
    guint64 stall_ms;
    GByteArray *buffer;
    guint taken;
    guint depth;
} Stream;

static gboolean send_bytes(Stream *stream, const guint8 *bytes, gsize size, GError **error)
{
    for (gsize done = 0; done < size;) {
        if (!sbx_wait_fd(sbx_wait_for(stream->cancel, stream->stall_ms), stream->fd, POLLOUT,
                         error))
            return FALSE;
        ssize_t count = send(stream->fd, bytes + done, size - done, MSG_NOSIGNAL);
        if (count < 0 && errno == ENOTSOCK)
            count = write(stream->fd, bytes + done, size - done);
        if (count < 0 && !sbx_errno_is_transient())
            return sbx_fail(error, SBX_ERROR_CLOSED, "the other side stopped reading");
        done += (gsize)MAX(count, 0);
    }
    return TRUE;
}

static gboolean flush(Stream *stream, GError **error)
{
    gboolean is_sent = send_bytes(stream, stream->buffer->data, stream->buffer->len, error);
    g_byte_array_set_size(stream->buffer, 0);
    return is_sent;
}

static gboolean add_record(Stream *stream, guint8 letter, const void *data, gsize size,
                           GError **error)
{
    guint32 length = GUINT32_TO_LE((guint32)size);
    g_byte_array_append(stream->buffer, &letter, 1);
    g_byte_array_append(stream->buffer, (const guint8 *)&length, sizeof length);
    if (size >= LARGE_RECORD)
        return flush(stream, error) && send_bytes(stream, data, size, error);
    if (size > 0)
        g_byte_array_append(stream->buffer, data, (guint)size);
    return (stream->buffer->len < RECORD_MAX && stream->depth > 0) || flush(stream, error);
}

static gboolean send_begin(SbxTreeSink *sink, const SbxTreeEntry *entry, GError **error)
{
    g_autoptr(GVariant) record = g_variant_ref_sink(g_variant_new(
        "(^ayuxt^ayuuttb@a(ayay))", entry->name, entry->mode, entry->mtime, entry->size,
        entry->target, entry->uid, entry->gid, entry->device, entry->inode, entry->is_whole,
        entry->attributes ? entry->attributes
                          : g_variant_new_array(G_VARIANT_TYPE("(ayay)"), NULL, 0)));
    ((Stream *)sink)->depth++;
    return add_record((Stream *)sink, BEGIN, g_variant_get_data(record), g_variant_get_size(record),
                      error);
}

static gboolean send_data(SbxTreeSink *sink, const void *data, gsize size, GError **error)
{
    for (gsize done = 0; done < size; done += RECORD_MAX)
        if (!add_record((Stream *)sink, DATA, (const char *)data + done,
                        MIN(size - done, RECORD_MAX), error))
            return FALSE;
    return TRUE;
}

static gboolean send_end(SbxTreeSink *sink, GError **error)
{
    ((Stream *)sink)->depth--;
    return add_record((Stream *)sink, END, NULL, 0, error);
}

static void free_stream(SbxTreeSink *sink)
{
    g_byte_array_unref(((Stream *)sink)->buffer);
    g_free(sink);
}

SbxTreeSink *sbx_tree_sender_new(int fd, SbxCancel *cancel, guint64 stall_ms)
{
    return g_memdup2(&(Stream){{send_begin, send_data, send_end, free_stream},
                               fd,
                               cancel,
                               stall_ms,
                               g_byte_array_new()},
                     sizeof(Stream));
}

/* Valid until the next call. */
static const guint8 *take(Stream *stream, guint size, GError **error)
{
    GByteArray *buffer = stream->buffer;
    while (buffer->len - stream->taken < size || !buffer->data) {
        guint kept = buffer->len - stream->taken;
        if (stream->taken > 0)
            g_byte_array_remove_range(buffer, 0, stream->taken);
        stream->taken = 0;
        if (!sbx_wait_fd(sbx_wait_for(stream->cancel, stream->stall_ms), stream->fd, POLLIN, error))
            return NULL;
        guint room = size >= LARGE_RECORD ? size - kept + HEAD_SIZE : RECORD_MAX;
        ssize_t count =
            read(stream->fd, g_byte_array_set_size(buffer, kept + room)->data + kept, room);
        if (count == 0 || (count < 0 && !sbx_errno_is_transient())) {
            sbx_error_set(error, SBX_ERROR_CLOSED, "the files were cut short");
            return NULL;
        }
        g_byte_array_set_size(buffer, kept + (guint)MAX(count, 0));
    }
    stream->taken += size;
    return buffer->data + stream->taken - size;
}

static gboolean refuse(const char *fault, GError **error)
{
    return sbx_fail(error, SBX_ERROR_PROTOCOL, "the files are refused: %s", fault);
}

static gboolean receive_begin(SbxTreeSink *sink, const guint8 *bytes, guint size, mode_t *type,
                              GError **error)
{
    g_autoptr(GBytes) copy = g_bytes_new(bytes, size);
    g_autoptr(GVariant) record =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(ENTRY_TYPE), copy, FALSE));
    if (!g_variant_is_normal_form(record))
        return refuse("an entry is malformed", error);
    SbxTreeEntry entry;
    g_variant_get(record, "(^&ayuxt^&ayuuttb@a(ayay))", &entry.name, &entry.mode, &entry.mtime,
                  &entry.size, &entry.target, &entry.uid, &entry.gid, &entry.device, &entry.inode,
                  &entry.is_whole, &entry.attributes);
    g_autoptr(GVariant) attributes = entry.attributes;
    if (!*entry.name || strchr(entry.name, '/') || g_str_equal(entry.name, ".") ||
        g_str_equal(entry.name, "..") || strlen(entry.name) > NAME_MAX)
        return refuse("an entry has no plain name", error);
    *type = entry.mode & S_IFMT;
    return sink->begin(sink, &entry, error);
}

gboolean sbx_tree_receive(int fd, SbxTreeSink *sink, SbxCancel *cancel, guint64 stall_ms,
                          GError **error)
{
    g_autoptr(SbxTreeSink) owner = sbx_tree_sender_new(fd, cancel, stall_ms);
    Stream *stream = (Stream *)owner;
    mode_t type = S_IFDIR; /* of the entry that is open */
    do {
        const guint8 *bytes = take(stream, HEAD_SIZE, error);
        if (!bytes)
            return FALSE;
        guint8 letter = bytes[0];
        guint32 size = 0;
        memcpy(&size, bytes + 1, sizeof size);
        size = GUINT32_FROM_LE(size);
        gboolean fits = letter == BEGIN  ? S_ISDIR(type) && stream->depth < SBX_TREE_DEPTH_MAX
                        : letter == DATA ? S_ISREG(type)
                                         : letter == END && stream->depth > 0;
        if (!fits || size > RECORD_MAX)
            return refuse("a record is out of place, too deep or too large", error);
        if (!(bytes = take(stream, size, error)) ||
            !(letter == BEGIN  ? receive_begin(sink, bytes, size, &type, error)
              : letter == DATA ? sink->write(sink, bytes, size, error)
                               : sink->end(sink, error)))
            return FALSE;
        stream->depth += (guint)((letter == BEGIN) - (letter == END));
        type = letter == END ? S_IFDIR : type;
    } while (stream->depth > 0);
    return TRUE;
}
