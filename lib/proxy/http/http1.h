/* HTTP/1.1 on the connection (RFC 9112). Whatever two parsers could read differently is refused. */
#pragma once

#include "proxy/http/message.h"
#include "proxy/io/connection.h"

typedef struct {
    guint status; /* to refuse it with */
    const char *cause;
} SbxHttpFault;

/* Pure. `text` is a whole head, with its empty line. */
SbxHead *sbx_http1_parse_head(const char *text, gsize size, gboolean is_request,
                              SbxHttpFault *fault);

typedef enum {
    SBX_HTTP1_WAIT,
    SBX_HTTP1_DONE,
    SBX_HTTP1_CLOSED, /* the connection ended */
    SBX_HTTP1_FAULT,
} SbxHttp1Result;

typedef enum {
    SBX_BODY_SIZED,
    SBX_BODY_TO_THE_END,
    SBX_BODY_CHUNK_SIZE,
    SBX_BODY_CHUNK,
    SBX_BODY_CHUNK_END,
    SBX_BODY_TRAILERS,
} SbxBodyState;

typedef struct {
    gsize scanned; /* of a head or a line that is not whole yet */
    SbxBodyState state;
    guint64 left;
    SbxHttpFault fault;
} SbxHttp1Reader;

/* Does not consume the head: `size` gets its length. */
SbxHttp1Result sbx_http1_peek_head(SbxHttp1Reader *reader, SbxConnection *connection,
                                   gboolean is_request, SbxHead **head, gsize *size);

/* A `length` of -1 is up to the connection's end. */
void sbx_http1_expect_body(SbxHttp1Reader *reader, gboolean chunked, gint64 length);

/* Reads while the flow has room, and schedules `consumer` if it added anything. */
SbxHttp1Result sbx_http1_read_body(SbxHttp1Reader *reader, SbxConnection *connection, SbxFlow *flow,
                                   SbxConnection *consumer);

/* `extra` is whole lines. Leaves the framing to them. */
void sbx_http1_write_head(SbxConnection *connection, const char *start_line, const SbxHead *head,
                          const char *extra);

/* Writes while the connection has room, and schedules `producer` if it took anything. Returns TRUE
 * when it has written the end, which it must then not be asked to do again. */
gboolean sbx_http1_write_body(SbxConnection *connection, SbxFlow *flow, gboolean chunked,
                              SbxConnection *producer);

/* Whether to send it in chunks: its length is unknown, or it announces trailers. */
gboolean sbx_http1_needs_chunks(const SbxHead *head);
