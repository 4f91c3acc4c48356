#include "ipc/link.h"

#include <unistd.h>

#include "base/error.h"
#include "base/watch.h"

enum {
    BACKLOG_MAX = 32 << 20,
    /* After this many frames the loop serves others, so that a flooding peer starves nobody. */
    FRAMES_PER_TURN = 32,
};

struct SbxLink {
    SbxChannel *channel;
    SbxWatch *watch; /* NULL once closed or freed */
    gboolean unwritable;
    guint overflow_timer;
    const SbxLinkHandlers *handlers;
    void *data;
    const SbxLinkStreamHandlers *stream_handlers;
    void *stream_data;
};

static void close_link(SbxLink *link, const GError *cause)
{
    sbx_watch_clear(&link->watch);
    sbx_timer_clear(&link->overflow_timer);
    link->handlers->closed(cause, link->data);
}

static void report_overflow(void *data)
{
    SbxLink *link = data;
    g_autoptr(GError) cause = NULL;
    sbx_error_set(&cause, SBX_ERROR_PROTOCOL, "the other side stopped reading");
    link->overflow_timer = 0;
    close_link(link, cause);
}

static void flush(SbxLink *link)
{
    /* After a failed write, reading goes on: it delivers the peer's last words, then the end. */
    link->unwritable = !sbx_channel_flush(link->channel, NULL);
    gsize backlog = link->unwritable ? 0 : sbx_channel_get_backlog(link->channel);
    if (backlog > BACKLOG_MAX) {
        link->unwritable = TRUE;
        link->overflow_timer = g_idle_add_once(report_overflow, link);
    }
    sbx_watch_set_events(link->watch, backlog > 0 ? G_IO_IN | G_IO_OUT : G_IO_IN);
}

static gboolean deliver(SbxLink *link, const SbxFrame *frame, GError **error)
{
    if (frame->kind != SBX_FRAME_MESSAGE) {
        if (!link->stream_handlers)
            return sbx_fail(error, SBX_ERROR_PROTOCOL, "unexpected stream data arrived");
        return link->stream_handlers->frame(frame, link->stream_data, error);
    }
    g_autoptr(SbxMessage) message = sbx_message_decode(frame->payload, frame->size, error);
    if (message)
        link->handlers->message(message, link->data);
    return message != NULL;
}

static void serve(GIOCondition ready, void *data)
{
    SbxLink *link = g_rc_box_acquire(data);
    if (ready & G_IO_OUT && !link->unwritable) {
        flush(link);
        if (link->stream_handlers && sbx_channel_get_backlog(link->channel) == 0)
            link->stream_handlers->drained(link->stream_data);
    }
    for (int i = 0; i < FRAMES_PER_TURN && link->watch && ready & ~G_IO_OUT; i++) {
        g_autoptr(GError) error = NULL;
        SbxFrame frame;
        SbxReadResult result = sbx_channel_read(link->channel, &frame, &error);
        if (result == SBX_READ_PENDING)
            break;
        if ((result == SBX_READ_FAILED || !deliver(link, &frame, &error)) && link->watch)
            close_link(link, error);
    }
    g_rc_box_release(link);
}

SbxLink *sbx_link_new(int fd, guint32 frame_max, const SbxLinkHandlers *handlers, void *data)
{
    SbxLink *link = g_rc_box_new0(SbxLink);
    link->channel = sbx_channel_new(fd, frame_max);
    link->watch = sbx_watch_new(fd, G_IO_IN, serve, link);
    link->handlers = handlers;
    link->data = data;
    return link;
}

void sbx_link_set_stream_handlers(SbxLink *link, const SbxLinkStreamHandlers *handlers, void *data)
{
    link->stream_handlers = handlers;
    link->stream_data = data;
}

void sbx_link_clear(SbxLink **pointer)
{
    SbxLink *link = g_steal_pointer(pointer);
    if (!link)
        return;
    sbx_watch_clear(&link->watch);
    sbx_timer_clear(&link->overflow_timer);
    g_clear_pointer(&link->channel, sbx_channel_free);
    g_rc_box_release(link);
}

SbxChannel *sbx_link_get_channel(SbxLink *link)
{
    return link->channel;
}

static gboolean is_open(const SbxLink *link)
{
    return link->watch && !link->unwritable;
}

/* Only the loop empties a backlog, so that the mux always hears of it. */
static void send_queued(SbxLink *link, gsize backlog_before)
{
    if (backlog_before == 0 || sbx_channel_get_backlog(link->channel) > BACKLOG_MAX)
        flush(link);
}

void sbx_link_send_frame(SbxLink *link, SbxFrameKind kind, guint32 stream, const void *payload,
                         gsize size)
{
    if (!is_open(link))
        return;
    gsize backlog = sbx_channel_get_backlog(link->channel);
    sbx_channel_queue(link->channel, kind, stream, payload, size);
    send_queued(link, backlog);
}

gssize sbx_link_send_from(SbxLink *link, guint32 stream, int fd, gsize most)
{
    if (!is_open(link)) {
        g_autofree char *dropped = g_malloc(most);
        return read(fd, dropped, most);
    }
    gsize backlog = sbx_channel_get_backlog(link->channel);
    gssize count = sbx_channel_queue_from(link->channel, stream, fd, most);
    if (count > 0)
        send_queued(link, backlog);
    return count;
}

void sbx_link_send(SbxLink *link, SbxMessage *message)
{
    g_autoptr(GBytes) bytes = sbx_message_encode(message);
    g_variant_dict_unref(message);
    sbx_link_send_frame(link, SBX_FRAME_MESSAGE, 0, g_bytes_get_data(bytes, NULL),
                        g_bytes_get_size(bytes));
}
