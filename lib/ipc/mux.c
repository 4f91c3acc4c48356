#include "ipc/mux.h"

#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/watch.h"

enum {
    /* Sources rest above this, even if the far end grants credit for bytes that it never read. */
    LINK_BACKLOG_MAX = 256 << 10,
    /* A terminal can hold more than FIONREAD says. */
    TERMINAL_BUFFER_MAX = 128 << 10,
    /* A virtio port takes 32 KiB at a time, so this and a header are two writes. */
    PIECE_MAX = SBX_FRAME_DATA_MAX - 16,
};

struct SbxMux {
    SbxLink *link;
    GHashTable *streams;
};

typedef struct {
    SbxMux *mux;
    guint32 id;
    int fd;
    SbxWatch *watch;
    SbxStreamDoneFunc done;
    void *data;
    gsize credit;       /* what the source may still send */
    gboolean ending;    /* source: ends when it runs dry; sink: END has arrived */
    gsize last_bytes;   /* an ending source reads at most this much more */
    GByteArray *buffer; /* sinks only */
    guint32 to_grant;
    gboolean is_widened;
} Stream;

static void free_stream(void *data)
{
    Stream *stream = data;
    sbx_watch_clear(&stream->watch);
    g_clear_pointer(&stream->buffer, g_byte_array_unref);
    g_free(stream);
}

static Stream *find_stream(SbxMux *mux, guint32 id)
{
    return g_hash_table_lookup(mux->streams, GUINT_TO_POINTER(id));
}

static void send_frame(Stream *stream, SbxFrameKind kind, const void *payload, gsize size)
{
    sbx_link_send_frame(stream->mux->link, kind, stream->id, payload, size);
}

static void complete(Stream *stream, SbxStreamOutcome outcome)
{
    Stream last = *stream;
    g_hash_table_remove(last.mux->streams, GUINT_TO_POINTER(last.id));
    last.done(last.id, outcome, last.data);
}

/* A pipe that fills up gets a window's room, so that its two ends take turns less often. */
static void widen(Stream *stream)
{
    if (!stream->is_widened)
        fcntl(stream->fd, F_SETPIPE_SZ, SBX_MUX_WINDOW);
    stream->is_widened = TRUE;
}

static gboolean source_may_send(Stream *stream)
{
    return stream->credit > 0 &&
           sbx_channel_get_backlog(sbx_link_get_channel(stream->mux->link)) < LINK_BACKLOG_MAX;
}

static void pump_source(GIOCondition ready, void *data)
{
    Stream *stream = data;
    while (source_may_send(stream)) {
        gsize room = MIN(MIN(stream->credit, PIECE_MAX), stream->last_bytes);
        gssize count = sbx_link_send_from(stream->mux->link, stream->id, stream->fd, room);
        if (count < 0 && sbx_errno_is_transient() && !stream->ending)
            break;
        if (count <= 0) {
            send_frame(stream, SBX_FRAME_END, NULL, 0);
            complete(stream, SBX_STREAM_ENDED);
            return;
        }
        stream->credit -= (gsize)count;
        if (stream->ending)
            stream->last_bytes -= (gsize)count;
        else if (count == PIECE_MAX)
            widen(stream);
        else
            break;
    }
    sbx_watch_set_events(stream->watch, source_may_send(stream) ? G_IO_IN : 0);
}

/* Returns how much was written, or -1 after abandoning the stream. */
static gssize write_sink(Stream *stream, const guint8 *bytes, gsize size)
{
    ssize_t count = size > 0 ? write(stream->fd, bytes, size) : 0;
    if (count < 0 && !sbx_errno_is_transient()) {
        send_frame(stream, SBX_FRAME_STOP, NULL, 0);
        complete(stream, SBX_STREAM_ABANDONED);
        return -1;
    }
    count = MAX(count, 0);
    stream->to_grant += (guint32)count;
    if (stream->to_grant >= SBX_MUX_WINDOW / 4) {
        guint32 grant = GUINT32_TO_LE(stream->to_grant);
        send_frame(stream, SBX_FRAME_CREDIT, &grant, sizeof grant);
        stream->credit += stream->to_grant;
        stream->to_grant = 0;
    }
    return count;
}

static void pump_sink(GIOCondition ready, void *data)
{
    Stream *stream = data;
    gssize count = write_sink(stream, stream->buffer->data, stream->buffer->len);
    if (count < 0)
        return;
    if (count > 0)
        g_byte_array_remove_range(stream->buffer, 0, (guint)count);
    if (stream->buffer->len == 0 && stream->ending) {
        complete(stream, SBX_STREAM_ENDED);
    } else if (count == 0 && ready & (G_IO_HUP | G_IO_ERR)) {
        /* A terminal whose far side has closed is full for ever, and gives no error. */
        send_frame(stream, SBX_FRAME_STOP, NULL, 0);
        complete(stream, SBX_STREAM_ABANDONED);
    } else {
        sbx_watch_set_events(stream->watch, stream->buffer->len > 0 ? G_IO_OUT : 0);
    }
}

static gboolean receive_in_sink(Stream *stream, const SbxFrame *frame)
{
    if (stream->ending)
        return FALSE;
    if (frame->kind == SBX_FRAME_END) {
        stream->ending = TRUE;
        pump_sink(0, stream);
        return TRUE;
    }
    if (frame->kind != SBX_FRAME_DATA || frame->size > stream->credit)
        return FALSE;
    stream->credit -= frame->size;
    gssize count = stream->buffer->len > 0 ? 0 : write_sink(stream, frame->payload, frame->size);
    if (count >= 0 && count < frame->size) {
        widen(stream);
        g_byte_array_append(stream->buffer, frame->payload + count, frame->size - (guint)count);
        sbx_watch_set_events(stream->watch, G_IO_OUT);
    }
    return TRUE;
}

static gboolean receive_in_source(Stream *stream, const SbxFrame *frame)
{
    if (frame->kind == SBX_FRAME_STOP) {
        complete(stream, SBX_STREAM_ABANDONED);
        return TRUE;
    }
    guint32 grant = 0;
    if (frame->kind != SBX_FRAME_CREDIT || frame->size != sizeof grant)
        return FALSE;
    memcpy(&grant, frame->payload, sizeof grant);
    if (GUINT32_FROM_LE(grant) > SBX_MUX_WINDOW - stream->credit)
        return FALSE;
    stream->credit += GUINT32_FROM_LE(grant);
    pump_source(0, stream);
    return TRUE;
}

static gboolean receive_frame(const SbxFrame *frame, void *mux, GError **error)
{
    Stream *stream = find_stream(mux, frame->stream);
    if (!stream || (stream->buffer ? receive_in_sink : receive_in_source)(stream, frame))
        return TRUE;
    return sbx_fail(error, SBX_ERROR_PROTOCOL, "stream %u broke the rules of flow control",
                    frame->stream);
}

static void resume_sources(void *data)
{
    SbxMux *mux = data;
    g_autoptr(GList) ids = g_hash_table_get_keys(mux->streams);
    for (GList *id = ids; id; id = id->next) {
        Stream *stream = find_stream(mux, GPOINTER_TO_UINT(id->data));
        if (!stream || stream->buffer)
            continue;
        /* The others wait for their turn in the loop, so that each gets its share. */
        if (stream->ending)
            pump_source(0, stream);
        else if (stream->credit > 0)
            sbx_watch_set_events(stream->watch, G_IO_IN);
    }
}

SbxMux *sbx_mux_new(SbxLink *link)
{
    static const SbxLinkStreamHandlers handlers = {receive_frame, resume_sources};
    SbxMux *mux = g_new(SbxMux, 1);
    *mux = (SbxMux){link, g_hash_table_new_full(NULL, NULL, NULL, free_stream)};
    sbx_link_set_stream_handlers(link, &handlers, mux);
    return mux;
}

void sbx_mux_free(SbxMux *mux)
{
    sbx_link_set_stream_handlers(mux->link, NULL, NULL);
    g_hash_table_unref(mux->streams);
    g_free(mux);
}

static Stream *add_stream(SbxMux *mux, guint32 id, int fd, SbxStreamDoneFunc done, void *data)
{
    Stream *stream = g_new(Stream, 1);
    *stream = (Stream){.mux = mux,
                       .id = id,
                       .fd = fd,
                       .done = done,
                       .data = data,
                       .credit = SBX_MUX_WINDOW,
                       .last_bytes = G_MAXSIZE};
    g_hash_table_replace(mux->streams, GUINT_TO_POINTER(id), stream);
    return stream;
}

void sbx_mux_add_source(SbxMux *mux, guint32 id, int fd, SbxStreamDoneFunc done, void *data)
{
    Stream *stream = add_stream(mux, id, fd, done, data);
    stream->watch = sbx_watch_new(fd, G_IO_IN, pump_source, stream);
}

void sbx_mux_add_sink(SbxMux *mux, guint32 id, int fd, SbxStreamDoneFunc done, void *data)
{
    Stream *stream = add_stream(mux, id, fd, done, data);
    stream->buffer = g_byte_array_new();
    stream->watch = sbx_watch_new(fd, 0, pump_sink, stream);
}

void sbx_mux_finish_source(SbxMux *mux, guint32 id)
{
    Stream *stream = find_stream(mux, id);
    if (!stream || stream->ending)
        return;
    int waiting = 0;
    ioctl(stream->fd, FIONREAD, &waiting);
    stream->ending = TRUE;
    stream->last_bytes = isatty(stream->fd) ? TERMINAL_BUFFER_MAX : (gsize)waiting;
    pump_source(0, stream);
}

void sbx_mux_remove(SbxMux *mux, guint32 id)
{
    Stream *stream = find_stream(mux, id);
    if (!stream)
        return;
    send_frame(stream, stream->buffer ? SBX_FRAME_STOP : SBX_FRAME_END, NULL, 0);
    g_hash_table_remove(mux->streams, GUINT_TO_POINTER(id));
}
