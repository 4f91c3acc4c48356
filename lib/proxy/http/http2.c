#include "proxy/http/http2.h"

#include <string.h>

enum {
    STREAM_WINDOW = 64 << 10,
    WIDE_WINDOW = 2 << 20,
    WIDE_STREAMS_MAX = 16,
    /* The streams' own windows are the bound. */
    CONNECTION_WINDOW = 1 << 30,
    READS_IN_A_ROW = 2,
    BATCH_SIZE = 32 << 10,
    FIELD_OVERHEAD = 32,
};

static SbxFlow *incoming(const SbxStream2 *stream)
{
    return stream->link->role->is_server ? &stream->exchange->up : &stream->exchange->down;
}

static SbxFlow *outgoing(const SbxStream2 *stream)
{
    return stream->link->role->is_server ? sbx_exchange_read_down(stream->exchange)
                                         : sbx_exchange_read_up(stream->exchange);
}

static void schedule_other_side(const SbxStream2 *stream)
{
    sbx_connection_schedule(stream->link->role->is_server ? stream->exchange->upstream
                                                          : stream->exchange->downstream);
}

SbxStream2 *sbx_http2_add_stream(SbxHttp2 *link)
{
    SbxStream2 *stream = g_new0(SbxStream2, 1);
    stream->link = link;
    g_ptr_array_add(link->streams, stream);
    return stream;
}

static void close_stream(SbxStream2 *stream, guint32 error_code)
{
    g_ptr_array_remove(stream->link->streams, stream);
    if (stream->exchange)
        stream->link->role->on_close(stream, error_code);
    g_clear_pointer(&stream->head, sbx_head_free);
    g_free(stream);
}

void sbx_http2_reset(SbxStream2 *stream, guint32 error_code)
{
    if (!stream->is_reset)
        nghttp2_submit_rst_stream(stream->link->engine, 0, stream->id, error_code);
    stream->is_reset = TRUE;
}

void sbx_http2_widen(SbxStream2 *stream)
{
    if (stream->link->session->proxy->exchanges <= WIDE_STREAMS_MAX)
        nghttp2_session_set_local_window_size(stream->link->engine, 0, stream->id, WIDE_WINDOW);
}

static SbxStream2 *find(nghttp2_session *engine, gint32 id)
{
    return nghttp2_session_get_stream_user_data(engine, id);
}

static int on_begin_headers(nghttp2_session *engine, const nghttp2_frame *frame, void *link)
{
    SbxStream2 *stream = find(engine, frame->hd.stream_id);
    if (!stream && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        stream = sbx_http2_add_stream(link);
        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(engine, stream->id, stream);
    }
    if (stream && !stream->head) {
        stream->head = sbx_head_new();
        stream->head_size = 0;
    }
    return 0;
}

/* nghttp2 has checked the names, the values, and that the length is that of the body. */
static void keep_field(SbxHead *head, const char *name, const char *value)
{
    char **text = g_str_equal(name, ":method")                                   ? &head->method
                  : g_str_equal(name, ":path")                                   ? &head->target
                  : g_str_equal(name, ":authority") || g_str_equal(name, "host") ? &head->authority
                                                                                 : NULL;
    if (text && !*text)
        *text = g_strdup(value);
    else if (g_str_equal(name, ":status"))
        head->status = (guint)g_ascii_strtoull(value, NULL, 10);
    else if (g_str_equal(name, "content-length"))
        head->length = g_ascii_strtoll(value, NULL, 10);
    else if (g_str_equal(name, "te"))
        head->takes_trailers = TRUE;
    else if (*name != ':' && !sbx_field_is_local(name))
        sbx_fields_add(head->fields, name, strlen(name), value, strlen(value));
}

static int on_header(nghttp2_session *engine, const nghttp2_frame *frame, const guint8 *name,
                     size_t name_size, const guint8 *value, size_t value_size, guint8 flags,
                     void *link)
{
    SbxStream2 *stream = find(engine, frame->hd.stream_id);
    if (!stream || !stream->head)
        return 0;
    stream->head_size += name_size + value_size + FIELD_OVERHEAD;
    /* A request's head is read on for a while, so that it can be refused in words. */
    gsize limit = stream->exchange ? SBX_HEAD_MAX : 16 * SBX_HEAD_MAX;
    if (stream->head_size > limit)
        return stream->exchange ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                                : NGHTTP2_ERR_CALLBACK_FAILURE;
    if (stream->head_size <= SBX_HEAD_MAX)
        keep_field(stream->head, (const char *)name, (const char *)value);
    return 0;
}

static gboolean takes_input(const SbxStream2 *stream)
{
    return stream && stream->exchange && !stream->is_reset && !incoming(stream)->ended;
}

static int on_frame(nghttp2_session *engine, const nghttp2_frame *frame, void *link)
{
    gboolean is_headers = frame->hd.type == NGHTTP2_HEADERS;
    gboolean is_last = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    SbxStream2 *stream =
        is_headers || frame->hd.type == NGHTTP2_DATA ? find(engine, frame->hd.stream_id) : NULL;
    g_autoptr(SbxHead) head = stream && is_headers ? g_steal_pointer(&stream->head) : NULL;
    if (head && !stream->has_head && (!stream->exchange || takes_input(stream)))
        stream->link->role->on_head(stream, g_steal_pointer(&head), is_last);
    if (!is_last || !takes_input(stream))
        return 0;
    incoming(stream)->trailers = head && head->fields->len > 0 ? g_array_ref(head->fields) : NULL;
    incoming(stream)->ended = TRUE;
    schedule_other_side(stream);
    return 0;
}

static int on_data(nghttp2_session *engine, guint8 flags, gint32 id, const guint8 *data,
                   size_t size, void *link)
{
    SbxStream2 *stream = find(engine, id);
    nghttp2_session_consume_connection(engine, size);
    if (takes_input(stream)) {
        sbx_flow_add(incoming(stream), data, size);
        stream->unreturned += size;
        schedule_other_side(stream);
    }
    return 0;
}

static int on_stream_close(nghttp2_session *engine, gint32 id, guint32 error_code, void *link)
{
    SbxStream2 *stream = find(engine, id);
    if (stream) {
        nghttp2_session_set_stream_user_data(engine, id, NULL);
        close_stream(stream, error_code);
    }
    return 0;
}

static void add_field(GArray *list, const char *name, const char *value)
{
    nghttp2_nv field = {(guint8 *)name, (guint8 *)value, strlen(name), strlen(value)};
    g_array_append_val(list, field);
}

static GArray *list_fields(const char *const *pseudo, const GArray *fields)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(nghttp2_nv));
    for (; pseudo && *pseudo; pseudo += 2)
        add_field(list, pseudo[0], pseudo[1]);
    for (guint i = 0; i < fields->len; i++)
        add_field(list, g_array_index(fields, SbxField, i).name,
                  g_array_index(fields, SbxField, i).value);
    return list;
}

GArray *sbx_http2_list_fields(const char *const *pseudo, const SbxHead *head, char length[24])
{
    GArray *list = list_fields(pseudo, head->fields);
    g_snprintf(length, 24, "%ld", head->length);
    if (head->length >= 0 && (head->method || (head->status >= 200 && head->status != 204)))
        add_field(list, "content-length", length);
    if (head->method && head->takes_trailers)
        add_field(list, "te", "trailers");
    return list;
}

static ssize_t provide(nghttp2_session *engine, gint32 id, guint8 *into, size_t room,
                       guint32 *flags, nghttp2_data_source *source, void *link)
{
    SbxStream2 *stream = source->ptr;
    SbxFlow *flow = outgoing(stream);
    gsize size = MIN(room, sbx_flow_get_size(flow));
    stream->is_deferred = size == 0 && !flow->ended;
    if (stream->is_deferred)
        return NGHTTP2_ERR_DEFERRED;
    memcpy(into, sbx_flow_get_data(flow), size);
    sbx_flow_take(flow, size);
    schedule_other_side(stream);
    if (!flow->ended || sbx_flow_get_size(flow) > 0)
        return (ssize_t)size;
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    g_autoptr(GArray) trailers = flow->trailers ? list_fields(NULL, flow->trailers) : NULL;
    if (trailers && nghttp2_submit_trailer(engine, id, (nghttp2_nv *)(void *)trailers->data,
                                           trailers->len) == 0)
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

nghttp2_data_provider sbx_http2_get_provider(SbxStream2 *stream)
{
    return (nghttp2_data_provider){{.ptr = stream}, provide};
}

static void serve_stream(SbxStream2 *stream)
{
    nghttp2_session *engine = stream->link->engine;
    const SbxFlow *sent = outgoing(stream);
    stream->link->role->serve(stream);
    gsize held = MIN(sbx_flow_get_size(incoming(stream)), stream->unreturned);
    if (stream->unreturned > held)
        nghttp2_session_consume_stream(engine, stream->id, stream->unreturned - held);
    stream->unreturned = held;
    if (stream->is_deferred && (sent->ended || sbx_flow_get_size(sent) > 0)) {
        stream->is_deferred = FALSE;
        nghttp2_session_resume_data(engine, stream->id);
    }
}

static gboolean receive(SbxHttp2 *link)
{
    /* A peer that does not read gets no more answers to pile up. */
    for (int i = 0; i < READS_IN_A_ROW; i++) {
        const guint8 *data = NULL;
        gssize size = nghttp2_session_get_outbound_queue_size(link->engine) >
                                  4 * (gsize)SBX_HTTP2_STREAMS_MAX &&
                              !sbx_connection_has_room(link->connection)
                          ? SBX_CONNECTION_WAIT
                          : sbx_connection_peek(link->connection, 0, &data);
        if (size <= 0)
            return size == SBX_CONNECTION_WAIT;
        if (nghttp2_session_mem_recv(link->engine, data, (gsize)size) < 0)
            return FALSE;
        sbx_connection_consume(link->connection, (gsize)size);
    }
    sbx_connection_schedule(link->connection);
    return TRUE;
}

static gboolean send_frames(SbxHttp2 *link)
{
    ssize_t size = 1;
    while (size > 0 && sbx_connection_has_room(link->connection)) {
        g_autoptr(GByteArray) batch = g_byte_array_new();
        const guint8 *data = NULL;
        while (batch->len < BATCH_SIZE &&
               (size = nghttp2_session_mem_send(link->engine, &data)) > 0)
            g_byte_array_append(batch, data, (guint)size);
        sbx_connection_write(link->connection, batch->data, batch->len);
    }
    return size >= 0;
}

gboolean sbx_http2_step(void *data)
{
    SbxHttp2 *link = data;
    gboolean is_open = receive(link);
    for (guint i = 0; i < link->streams->len; i++)
        if (((SbxStream2 *)link->streams->pdata[i])->exchange)
            serve_stream(link->streams->pdata[i]);
    return send_frames(link) && is_open && !sbx_connection_has_failed(link->connection) &&
           (nghttp2_session_want_read(link->engine) || nghttp2_session_want_write(link->engine) ||
            !sbx_connection_is_flushed(link->connection));
}

static nghttp2_session *new_engine(SbxHttp2 *link)
{
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *engine = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0)
        g_error("out of memory");
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, 2 * (gsize)SBX_HEAD_MAX);
    if ((link->role->is_server ? nghttp2_session_server_new2 : nghttp2_session_client_new2)(
            &engine, callbacks, link, options) != 0)
        g_error("out of memory");
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(options);
    return engine;
}

SbxHttp2 *sbx_http2_new(const SbxHttp2Role *role, SbxSession *session, SbxConnection *connection)
{
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, SBX_HTTP2_STREAMS_MAX},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    SbxHttp2 *link = g_new(SbxHttp2, 1);
    *link = (SbxHttp2){role, session, connection, .streams = g_ptr_array_new()};
    link->engine = new_engine(link);
    /* A server may not send the last one. */
    nghttp2_submit_settings(link->engine, 0, settings, G_N_ELEMENTS(settings) - role->is_server);
    nghttp2_session_set_local_window_size(link->engine, 0, 0, CONNECTION_WINDOW);
    return link;
}

void sbx_http2_free(void *data)
{
    SbxHttp2 *link = data;
    nghttp2_session_del(link->engine);
    while (link->streams->len > 0)
        close_stream(link->streams->pdata[link->streams->len - 1], NGHTTP2_CONNECT_ERROR);
    g_ptr_array_unref(link->streams);
    g_free(link);
}
