#include "proxy/io/connection.h"
#include "base/fd.h"
#include "base/watch.h"
#include "ipc/socket.h"
#include "net/gnutls.h"
#include "proxy/io/poller.h"
#include "proxy/io/splice.h"
#include "secret/wipe.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>

enum {
    LAYERS_MAX = 3,
    /* Buffers exist only while they hold something, so an idle connection has none. */
    SOCKET_BUFFER = 33 << 10,
    RECORD_MAX = 16 << 10,
    OUTPUT_ROOM = 32 << 10,
    /* After this many handlers, the loop looks at the other descriptors. */
    SCHEDULES_IN_A_ROW = 32,
};

typedef struct {
    SbxConnection *connection;
    gnutls_session_t tls; /* NULL for the socket itself */
    guint8 *input;
    gsize start;
    gsize end;
    gsize capacity;
    gboolean has_ended;
} Layer;

struct SbxConnection {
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
    GList link; /* in `scheduled` while its data is set */
};

static GQueue scheduled;
static guint schedule_timer;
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

static void note_sent(SbxConnection *connection, gssize sent, gboolean is_all)
{
    connection->failed |= sent < 0 && !sbx_errno_is_transient();
    connection->last_activity = sent > 0 ? g_get_monotonic_time() : connection->last_activity;
    connection->blocked = !connection->failed && !is_all;
    if (connection->failed)
        sbx_connection_schedule(connection);
}

static void send_output(SbxConnection *connection)
{
    /* A short splice need not mean that the socket is full. */
    while (connection->splice && !connection->blocked) {
        gssize sent = sbx_splice_drain(connection->splice, connection->fd);
        note_sent(connection, sent, sent > 0);
        if (connection->failed || sbx_splice_is_empty(connection->splice))
            g_clear_pointer(&connection->splice, sbx_splice_free);
    }
    if (connection->output && !connection->blocked) {
        gssize sent =
            send(connection->fd, connection->output->data, connection->output->len, MSG_NOSIGNAL);
        note_sent(connection, sent, sent == (gssize)connection->output->len);
        g_autoptr(GByteArray) old = g_steal_pointer(&connection->output);
        guint gone = (guint)MAX(sent, 0);
        /* What waits for a slow peer takes no more room than it needs. */
        if (connection->blocked)
            connection->output = g_byte_array_new_take(g_memdup2(old->data + gone, old->len - gone),
                                                       old->len - gone);
    }
    /* Only once: each call wakes the poller, which would call again. */
    if (connection->ending && !connection->blocked && !connection->is_shut) {
        connection->is_shut = TRUE;
        shutdown(connection->fd, SHUT_WR);
    }
}

static void run_handler(SbxConnection *connection)
{
    g_rc_box_acquire(connection);
    if (connection->handler)
        connection->handler(connection->data);
    if (connection->fd >= 0)
        send_output(connection);
    for (guint i = 0; connection->fd >= 0 && i <= connection->top; i++)
        drop_if_empty(&connection->layers[i]);
    g_rc_box_release(connection);
}

static void run_schedules(void *unused)
{
    sbx_timer_clear(&schedule_timer);
    in_handler = TRUE;
    for (int i = 0; i < SCHEDULES_IN_A_ROW && scheduled.head; i++)
        run_handler(g_steal_pointer(&g_queue_pop_head_link(&scheduled)->data));
    in_handler = FALSE;
    if (scheduled.head)
        schedule_timer = g_timeout_add_once(0, run_schedules, NULL);
}

void sbx_connection_schedule(SbxConnection *connection)
{
    if (!connection || connection->link.data)
        return;
    connection->link.data = connection;
    g_queue_push_tail_link(&scheduled, &connection->link);
    if (!in_handler && !schedule_timer)
        schedule_timer = g_timeout_add_once(0, run_schedules, NULL);
}

static void on_ready(guint32 events, void *data)
{
    SbxConnection *connection = data;
    connection->hung_up |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
    connection->drained &= events == EPOLLOUT;
    connection->blocked &= !(events & (EPOLLOUT | EPOLLHUP | EPOLLERR));
    in_handler = TRUE;
    send_output(connection);
    sbx_connection_schedule(connection);
    run_schedules(NULL);
}

SbxConnection *sbx_connection_new(int fd)
{
    SbxConnection *connection = g_rc_box_new0(SbxConnection);
    connection->fd = fd;
    connection->layers[0].connection = connection;
    connection->polled = (SbxPolled){on_ready, connection};
    if (!sbx_poller_add(fd, &connection->polled))
        shutdown(fd, SHUT_RDWR);
    connection->last_activity = g_get_monotonic_time();
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    return connection;
}

void sbx_connection_clear(SbxConnection **pointer)
{
    SbxConnection *connection = g_steal_pointer(pointer);
    if (!connection)
        return;
    send_output(connection);
    if (connection->link.data)
        g_queue_unlink(&scheduled, &connection->link);
    for (Layer *layer = connection->layers; layer <= &connection->layers[connection->top];
         layer++) {
        if (layer->tls)
            gnutls_deinit(layer->tls);
        g_free(layer->input);
    }
    if (connection->release)
        connection->release(connection->kept);
    g_clear_pointer(&connection->splice, sbx_splice_free);
    g_clear_pointer(&connection->output, g_byte_array_unref);
    sbx_poller_remove(connection->fd, &connection->polled);
    sbx_fd_close(&connection->fd);
    g_rc_box_release(connection);
}

void sbx_connection_reset_on_close(SbxConnection *connection)
{
    sbx_socket_reset_on_close(connection->fd);
}

void sbx_connection_set_handler(SbxConnection *connection, GSourceOnceFunc handler, void *data)
{
    connection->handler = handler;
    connection->data = data;
    sbx_connection_schedule(connection);
}

static gssize receive_raw(SbxConnection *connection, guint8 *into, gsize room)
{
    ssize_t count = recv(connection->fd, into, room, 0);
    if (count < 0 && sbx_errno_is_transient()) {
        connection->drained = connection->wants_input = TRUE;
        return SBX_CONNECTION_WAIT;
    }
    connection->drained = count > 0 && (gsize)count < room && !connection->hung_up;
    connection->last_activity = g_get_monotonic_time();
    return count < 0 ? SBX_CONNECTION_FAILED : count;
}

static gssize receive_tls(Layer *layer, guint8 *into, gsize room)
{
    for (;;) {
        layer->connection->wants_input = FALSE;
        ssize_t count = gnutls_record_recv(layer->tls, into, room);
        /* Many peers close without saying so. HTTP's own framing shows whether anything was cut. */
        if (count == GNUTLS_E_PREMATURE_TERMINATION)
            return SBX_CONNECTION_END;
        if (count >= 0 || gnutls_error_is_fatal((int)count))
            return count >= 0 ? count : SBX_CONNECTION_FAILED;
        /* A ticket or a key update also gives "again", though more may be here. */
        if (layer->connection->wants_input)
            return SBX_CONNECTION_WAIT;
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
    SbxConnection *connection = layer->connection;
    for (Layer *below = layer; below > connection->layers; below--)
        if (gnutls_record_check_pending(below->tls) > 0 || below[-1].start < below[-1].end)
            return FALSE;
    connection->wants_input = connection->drained;
    return connection->drained && !layer->has_ended;
}

static gssize peek(Layer *layer, gsize seen, const guint8 **data)
{
    while (layer->end - layer->start <= seen) {
        if (is_dry(layer))
            return SBX_CONNECTION_WAIT;
        make_room(layer);
        guint8 *into = layer->input + layer->end;
        gsize room = layer->capacity - layer->end;
        gssize count = layer->tls ? receive_tls(layer, into, room)
                                  : receive_raw(layer->connection, into, room);
        layer->has_ended = count == SBX_CONNECTION_END || count == SBX_CONNECTION_FAILED;
        if (count <= 0)
            return count;
        layer->end += (gsize)count;
    }
    *data = layer->input + layer->start;
    return (gssize)(layer->end - layer->start);
}

gssize sbx_connection_peek(SbxConnection *connection, gsize seen, const guint8 **data)
{
    return peek(&connection->layers[connection->top], seen, data);
}

void sbx_connection_consume(SbxConnection *connection, gsize size)
{
    connection->layers[connection->top].start += size;
}

static void write_to(Layer *layer, const guint8 *data, gsize size)
{
    SbxConnection *connection = layer->connection;
    if (!layer->tls && !connection->failed && size > 0) {
        connection->output = connection->output ? connection->output : g_byte_array_new();
        g_byte_array_append(connection->output, data, (guint)size);
    }
    while (layer->tls && size > 0 && !connection->failed) {
        ssize_t count = gnutls_record_send(layer->tls, data, size);
        connection->failed |= count <= 0;
        data += MAX(count, 0);
        size -= (gsize)MAX(count, 0);
    }
}

void sbx_connection_write(SbxConnection *connection, const void *data, gsize size)
{
    write_to(&connection->layers[connection->top], data, size);
}

gboolean sbx_connection_has_room(SbxConnection *connection)
{
    if (connection->output && connection->output->len >= OUTPUT_ROOM)
        send_output(connection);
    return !connection->blocked && !connection->failed;
}

gboolean sbx_connection_is_flushed(SbxConnection *connection)
{
    send_output(connection);
    return !connection->blocked;
}

gboolean sbx_connection_has_failed(const SbxConnection *connection)
{
    return connection->failed;
}

void sbx_connection_end(SbxConnection *connection)
{
    for (guint i = connection->top; !connection->ending && i > 0; i--)
        gnutls_bye(connection->layers[i].tls, GNUTLS_SHUT_WR);
    connection->ending = TRUE;
}

gboolean sbx_connection_linger(SbxConnection *connection)
{
    const guint8 *unused = NULL;
    sbx_connection_end(connection);
    /* Below any TLS, which may have failed. */
    gssize size = peek(connection->layers, 0, &unused);
    if (size > 0) {
        connection->layers[0].start += (gsize)size;
        sbx_connection_schedule(connection);
    }
    return !connection->failed &&
           (size > 0 || size == SBX_CONNECTION_WAIT || !sbx_connection_is_flushed(connection));
}

gint64 sbx_connection_get_last_activity(const SbxConnection *connection)
{
    return connection->last_activity;
}

static gssize copy(SbxConnection *from, SbxConnection *to)
{
    const guint8 *data = NULL;
    gssize size = sbx_connection_peek(from, 0, &data);
    if (size > 0) {
        sbx_connection_write(to, data, (gsize)size);
        sbx_connection_consume(from, (gsize)size);
    }
    return size;
}

gssize sbx_connection_pass(SbxConnection *from, SbxConnection *to)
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
    return count >= 0 ? count : from->drained ? SBX_CONNECTION_WAIT : SBX_CONNECTION_FAILED;
}

static ssize_t pull(gnutls_transport_ptr_t below, void *into, size_t room)
{
    Layer *layer = below;
    const guint8 *data = NULL;
    gssize size = peek(layer, 0, &data);
    if (size < 0)
        gnutls_transport_set_errno(layer[1].tls, size == SBX_CONNECTION_WAIT ? EAGAIN : ECONNRESET);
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

void sbx_connection_add_tls(SbxConnection *connection, gnutls_session_t session)
{
    g_assert(connection->top + 1 < LAYERS_MAX);
    gnutls_transport_set_ptr(session, &connection->layers[connection->top]);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_transport_set_push_function(session, push);
    /* The deadline is the owner's. */
    gnutls_handshake_set_timeout(session, 0);
    connection->layers[++connection->top] = (Layer){connection, session};
}

void sbx_connection_keep(SbxConnection *connection, void *kept, GDestroyNotify release)
{
    connection->kept = kept;
    connection->release = release;
}

gnutls_session_t sbx_connection_get_tls(const SbxConnection *connection)
{
    return connection->layers[connection->top].tls;
}
