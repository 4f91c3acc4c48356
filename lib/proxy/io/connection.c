#include "proxy/io/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/watch.h"
#include "ipc/socket.h"
#include "proxy/io/poller.h"
#include "proxy/io/splice.h"
#include "secret/wipe.h"

enum {
    LAYERS_MAX = 3,
    /* Buffers exist only while they hold something, so an idle connection has none. */
    SOCKET_BUFFER = 33 << 10,
    RECORD_MAX = 16 << 10,
    OUTPUT_ROOM = 32 << 10,
    /* Then the loop looks at the other descriptors. */
    POKES_IN_A_ROW = 32,
};

typedef struct {
    SbxWire *wire;
    gnutls_session_t tls; /* NULL for the socket itself */
    guint8 *input;
    gsize start;
    gsize end;
    gsize capacity;
    gboolean has_ended;
} Layer;

struct SbxWire {
    int fd;
    Layer layers[LAYERS_MAX];
    guint top;
    GByteArray *output;
    SbxSplice *splice; /* more output, which comes first */
    SbxPolled polled;
    GSourceOnceFunc handler;
    void *data;
    GDestroyNotify release;
    void *kept;
    gint64 last_activity;
    gboolean drained; /* nothing more to read until the loop says so */
    gboolean hung_up; /* so the loop will not say so again */
    gboolean wants_input;
    gboolean blocked;
    gboolean ending;
    gboolean is_shut;
    gboolean failed;
    GList link; /* in `poked` while its data is set */
};

static GQueue poked;
static guint poke_timer;
static gboolean in_handler;

/* Taking a buffer of this size from malloc() costs more than the read that fills it. */
static guint8 *spares[2];

static gsize usual_capacity(const Layer *layer)
{
    return layer->tls ? RECORD_MAX : SOCKET_BUFFER;
}

static void drop_if_empty(Layer *layer)
{
    if (layer->start < layer->end)
        return;
    guint8 **spare = &spares[layer->tls != NULL];
    if (!*spare && layer->capacity == usual_capacity(layer) && !sbx_heap_is_wiping())
        *spare = g_steal_pointer(&layer->input);
    g_clear_pointer(&layer->input, g_free);
    layer->start = layer->end = layer->capacity = 0;
}

static void note_sent(SbxWire *wire, gssize sent, gboolean is_all)
{
    wire->failed |= sent < 0 && !sbx_errno_is_transient();
    wire->last_activity = sent > 0 ? g_get_monotonic_time() : wire->last_activity;
    wire->blocked = !wire->failed && !is_all;
    if (wire->failed)
        sbx_wire_poke(wire);
}

static void send_output(SbxWire *wire)
{
    /* A short splice need not mean that the socket is full. */
    while (wire->splice && !wire->blocked) {
        gssize sent = sbx_splice_drain(wire->splice, wire->fd);
        note_sent(wire, sent, sent > 0);
        if (wire->failed || sbx_splice_is_empty(wire->splice))
            g_clear_pointer(&wire->splice, sbx_splice_free);
    }
    if (wire->output && !wire->blocked) {
        gssize sent = send(wire->fd, wire->output->data, wire->output->len, MSG_NOSIGNAL);
        note_sent(wire, sent, sent == (gssize)wire->output->len);
        g_autoptr(GByteArray) old = g_steal_pointer(&wire->output);
        guint gone = (guint)MAX(sent, 0);
        /* What waits for a slow peer takes no more room than it needs. */
        if (wire->blocked)
            wire->output = g_byte_array_new_take(g_memdup2(old->data + gone, old->len - gone),
                                                 old->len - gone);
    }
    /* Only once: each call wakes the poller, which would call again. */
    if (wire->ending && !wire->blocked && !wire->is_shut) {
        wire->is_shut = TRUE;
        shutdown(wire->fd, SHUT_WR);
    }
}

static void run_handler(SbxWire *wire)
{
    g_rc_box_acquire(wire);
    if (wire->handler)
        wire->handler(wire->data);
    if (wire->fd >= 0)
        send_output(wire);
    for (guint i = 0; wire->fd >= 0 && i <= wire->top; i++)
        drop_if_empty(&wire->layers[i]);
    g_rc_box_release(wire);
}

static void run_pokes(void *unused)
{
    sbx_timer_clear(&poke_timer);
    in_handler = TRUE;
    for (int i = 0; i < POKES_IN_A_ROW && poked.head; i++)
        run_handler(g_steal_pointer(&g_queue_pop_head_link(&poked)->data));
    in_handler = FALSE;
    if (poked.head)
        poke_timer = g_timeout_add_once(0, run_pokes, NULL);
}

void sbx_wire_poke(SbxWire *wire)
{
    if (!wire || wire->link.data)
        return;
    wire->link.data = wire;
    g_queue_push_tail_link(&poked, &wire->link);
    if (!in_handler && !poke_timer)
        poke_timer = g_timeout_add_once(0, run_pokes, NULL);
}

static void on_ready(guint32 events, void *data)
{
    SbxWire *wire = data;
    wire->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    wire->drained &= events == EPOLLOUT;
    wire->blocked &= !(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    in_handler = TRUE;
    send_output(wire);
    sbx_wire_poke(wire);
    run_pokes(NULL);
}

SbxWire *sbx_wire_new(int fd)
{
    SbxWire *wire = g_rc_box_new0(SbxWire);
    wire->fd = fd;
    wire->layers[0].wire = wire;
    wire->polled = (SbxPolled){on_ready, wire};
    if (!sbx_poller_add(fd, &wire->polled))
        shutdown(fd, SHUT_RDWR);
    wire->last_activity = g_get_monotonic_time();
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return wire;
}

void sbx_wire_clear(SbxWire **pointer)
{
    SbxWire *wire = g_steal_pointer(pointer);
    if (!wire)
        return;
    send_output(wire);
    if (wire->link.data)
        g_queue_unlink(&poked, &wire->link);
    for (Layer *layer = wire->layers; layer <= &wire->layers[wire->top]; layer++) {
        if (layer->tls)
            gnutls_deinit(layer->tls);
        g_free(layer->input);
    }
    if (wire->release)
        wire->release(wire->kept);
    g_clear_pointer(&wire->splice, sbx_splice_free);
    g_clear_pointer(&wire->output, g_byte_array_unref);
    sbx_poller_remove(wire->fd, &wire->polled);
    sbx_fd_close(&wire->fd);
    g_rc_box_release(wire);
}

void sbx_wire_reset_on_close(SbxWire *wire)
{
    sbx_socket_reset_on_close(wire->fd);
}

void sbx_wire_set_handler(SbxWire *wire, GSourceOnceFunc handler, void *data)
{
    wire->handler = handler;
    wire->data = data;
    sbx_wire_poke(wire);
}

static gssize receive_raw(SbxWire *wire, guint8 *into, gsize room)
{
    ssize_t count = recv(wire->fd, into, room, 0);
    if (count < 0 && sbx_errno_is_transient()) {
        wire->drained = wire->wants_input = TRUE;
        return SBX_WIRE_WAIT;
    }
    wire->drained = count > 0 && (gsize)count < room && !wire->hung_up;
    wire->last_activity = g_get_monotonic_time();
    return count < 0 ? SBX_WIRE_FAILED : count;
}

static gssize receive_tls(Layer *layer, guint8 *into, gsize room)
{
    for (;;) {
        layer->wire->wants_input = FALSE;
        ssize_t count = gnutls_record_recv(layer->tls, into, room);
        /* Many peers close without saying so. HTTP's own framing shows whether anything was cut. */
        if (count == GNUTLS_E_PREMATURE_TERMINATION)
            return SBX_WIRE_END;
        if (count >= 0 || gnutls_error_is_fatal((int)count))
            return count >= 0 ? count : SBX_WIRE_FAILED;
        /* A ticket or a key update also gives "again", though more may be here. */
        if (layer->wire->wants_input)
            return SBX_WIRE_WAIT;
    }
}

static void make_room(Layer *layer)
{
    if (layer->start > 0)
        memmove(layer->input, layer->input + layer->start, layer->end - layer->start);
    layer->end -= layer->start;
    layer->start = 0;
    if (layer->end < layer->capacity)
        return;
    guint8 *spare = layer->input ? NULL : g_steal_pointer(&spares[layer->tls != NULL]);
    layer->capacity += usual_capacity(layer);
    layer->input = spare ? spare : g_realloc(layer->input, layer->capacity);
}

/* Whether a read would only find out, at more cost, that it must wait. */
static gboolean is_dry(Layer *layer)
{
    SbxWire *wire = layer->wire;
    for (Layer *below = layer; below > wire->layers; below--)
        if (gnutls_record_check_pending(below->tls) > 0 || below[-1].start < below[-1].end)
            return FALSE;
    wire->wants_input = wire->drained;
    return wire->drained && !layer->has_ended;
}

static gssize peek(Layer *layer, gsize seen, const guint8 **data)
{
    while (layer->end - layer->start <= seen) {
        if (is_dry(layer))
            return SBX_WIRE_WAIT;
        make_room(layer);
        guint8 *into = layer->input + layer->end;
        gsize room = layer->capacity - layer->end;
        gssize count =
            layer->tls ? receive_tls(layer, into, room) : receive_raw(layer->wire, into, room);
        layer->has_ended = count == SBX_WIRE_END || count == SBX_WIRE_FAILED;
        if (count <= 0)
            return count;
        layer->end += (gsize)count;
    }
    *data = layer->input + layer->start;
    return (gssize)(layer->end - layer->start);
}

gssize sbx_wire_peek(SbxWire *wire, gsize seen, const guint8 **data)
{
    return peek(&wire->layers[wire->top], seen, data);
}

void sbx_wire_consume(SbxWire *wire, gsize size)
{
    wire->layers[wire->top].start += size;
}

static void write_to(Layer *layer, const guint8 *data, gsize size)
{
    SbxWire *wire = layer->wire;
    if (!layer->tls && !wire->failed && size > 0) {
        wire->output = wire->output ? wire->output : g_byte_array_new();
        g_byte_array_append(wire->output, data, (guint)size);
    }
    while (layer->tls && size > 0 && !wire->failed) {
        ssize_t count = gnutls_record_send(layer->tls, data, size);
        wire->failed |= count <= 0;
        data += MAX(count, 0);
        size -= (gsize)MAX(count, 0);
    }
}

void sbx_wire_write(SbxWire *wire, const void *data, gsize size)
{
    write_to(&wire->layers[wire->top], data, size);
}

gboolean sbx_wire_has_room(SbxWire *wire)
{
    if (wire->output && wire->output->len >= OUTPUT_ROOM)
        send_output(wire);
    return !wire->blocked && !wire->failed;
}

gboolean sbx_wire_is_flushed(SbxWire *wire)
{
    send_output(wire);
    return !wire->blocked;
}

gboolean sbx_wire_has_failed(const SbxWire *wire)
{
    return wire->failed;
}

void sbx_wire_end(SbxWire *wire)
{
    for (guint i = wire->top; !wire->ending && i > 0; i--)
        gnutls_bye(wire->layers[i].tls, GNUTLS_SHUT_WR);
    wire->ending = TRUE;
}

gboolean sbx_wire_linger(SbxWire *wire)
{
    const guint8 *unused = NULL;
    sbx_wire_end(wire);
    /* Below any TLS, which may have failed. */
    gssize size = peek(wire->layers, 0, &unused);
    if (size > 0) {
        wire->layers[0].start += (gsize)size;
        sbx_wire_poke(wire);
    }
    return !wire->failed && (size > 0 || size == SBX_WIRE_WAIT || !sbx_wire_is_flushed(wire));
}

gint64 sbx_wire_get_last_activity(const SbxWire *wire)
{
    return wire->last_activity;
}

static gssize copy(SbxWire *from, SbxWire *to)
{
    const guint8 *data = NULL;
    gssize size = sbx_wire_peek(from, 0, &data);
    if (size > 0) {
        sbx_wire_write(to, data, (gsize)size);
        sbx_wire_consume(from, (gsize)size);
    }
    return size;
}

gssize sbx_wire_pass(SbxWire *from, SbxWire *to)
{
    drop_if_empty(from->layers);
    if (from->top > 0 || to->top > 0 || from->layers->input || from->drained || to->output ||
        to->splice || !(to->splice = sbx_splice_new()))
        return copy(from, to);
    gssize count = sbx_splice_fill(to->splice, from->fd);
    from->drained = count < 0 && sbx_errno_is_transient();
    if (count > 0)
        send_output(to);
    else
        g_clear_pointer(&to->splice, sbx_splice_free);
    return count >= 0 ? count : from->drained ? SBX_WIRE_WAIT : SBX_WIRE_FAILED;
}

static ssize_t pull(gnutls_transport_ptr_t below, void *into, size_t room)
{
    Layer *layer = below;
    const guint8 *data = NULL;
    gssize size = peek(layer, 0, &data);
    if (size < 0)
        gnutls_transport_set_errno(layer[1].tls, size == SBX_WIRE_WAIT ? EAGAIN : ECONNRESET);
    if (size <= 0)
        return size < 0 ? -1 : 0;
    room = MIN(room, (gsize)size);
    memcpy(into, data, room);
    layer->start += room;
    return (ssize_t)room;
}

static ssize_t push(gnutls_transport_ptr_t below, const void *data, size_t size)
{
    write_to(below, data, size);
    return (ssize_t)size;
}

void sbx_wire_add_tls(SbxWire *wire, gnutls_session_t session)
{
    g_assert(wire->top + 1 < LAYERS_MAX);
    gnutls_transport_set_ptr(session, &wire->layers[wire->top]);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_transport_set_push_function(session, push);
    /* The deadline is the owner's. */
    gnutls_handshake_set_timeout(session, 0);
    wire->layers[++wire->top] = (Layer){wire, session};
}

void sbx_wire_keep(SbxWire *wire, void *kept, GDestroyNotify release)
{
    wire->kept = kept;
    wire->release = release;
}

gnutls_session_t sbx_wire_get_tls(const SbxWire *wire)
{
    return wire->layers[wire->top].tls;
}
