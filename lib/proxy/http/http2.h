/* HTTP/2 by nghttp2: what a server and a client share. A stream's window opens only as the other
 * side takes its data, so a stream that nobody reads holds up no other. */
#pragma once

#include <nghttp2/nghttp2.h>

#include "proxy/http/session.h"

enum {
    SBX_HTTP2_STREAMS_MAX = 100
};

typedef struct SbxHttp2 SbxHttp2;

typedef struct {
    SbxHttp2 *link;
    gint32 id;
    SbxExchange *exchange; /* NULL until a client's request is whole */
    SbxHead *head;         /* the header block that is arriving */
    gsize head_size;
    gboolean has_head; /* so a further block is trailers */
    gsize unreturned;  /* bytes received whose room has not been given back */
    gboolean is_deferred;
    gboolean is_reset;
} SbxStream2;

typedef struct {
    gboolean is_server;
    /* Takes a header block that is not trailers. */
    void (*on_head)(SbxStream2 *stream, SbxHead *head, gboolean is_last);
    void (*serve)(SbxStream2 *stream);
    /* This is called only for a stream that has an exchange. */
    void (*on_close)(SbxStream2 *stream, guint32 error_code);
} SbxHttp2Role;

struct SbxHttp2 {
    const SbxHttp2Role *role;
    SbxSession *session;
    SbxConnection *connection;
    nghttp2_session *engine;
    GPtrArray *streams;
};

SbxHttp2 *sbx_http2_new(const SbxHttp2Role *role, SbxSession *session, SbxConnection *connection);
gboolean sbx_http2_step(void *link);
void sbx_http2_free(void *link);

SbxStream2 *sbx_http2_add_stream(SbxHttp2 *link);
void sbx_http2_reset(SbxStream2 *stream, guint32 error_code);

/* Lets a stream run at full speed over a long distance, unless many are open. */
void sbx_http2_widen(SbxStream2 *stream);

/* `pseudo` has names and values in turn. The result, of nghttp2_nv, borrows from both, and from
 * `length`, a buffer for the digits. */
GArray *sbx_http2_list_fields(const char *const *pseudo, const SbxHead *head, char length[24]);

nghttp2_data_provider sbx_http2_get_provider(SbxStream2 *stream);
