/* The requests on one connection of a client's, and the connections to servers that carry them.
 * Those are never shared with another client. */
#pragma once

#include "proxy/http/exchange.h"
#include "proxy/uplink.h"

typedef struct {
    guint status;
    char *body; /* NULL if there is nothing to refuse */
} SbxRefusal;

typedef struct SbxUpstream SbxUpstream;

/* A version of HTTP, on one side. `step` is the connection's handler, and returns FALSE at the end.
 */
typedef struct {
    gboolean (*step)(void *speaker);
    void (*free)(void *speaker);
    /* Of a back: whether it has taken the exchange on. */
    gboolean (*take)(void *speaker, SbxExchange *exchange);
} SbxProtocol;

struct SbxSession {
    SbxProxyServer *proxy;
    SbxConnection *connection;
    const SbxTarget *target;
    gboolean has_destination; /* otherwise each request names its own */
    gboolean is_http2;
    const SbxRefusal *refusal;
    const SbxProtocol *protocol;
    void *speaker;
    GPtrArray *exchanges;
    GPtrArray *upstreams;
    gboolean met_http1; /* so each request needs a back of its own */
    gint64 deadline;    /* set by the downstream, for a head or a goodbye; or 0 */
    gboolean is_late;
    GSourceOnceFunc done;
    void *data;
};

struct SbxUpstream {
    SbxSession *session;
    SbxUplink *uplink;
    const SbxProtocol *protocol; /* NULL until it is connected */
    void *speaker;
    gboolean is_claimed;
};

/* All is borrowed, but for `uplink`: a plain connection to the destination, or NULL. `done` is
 * called once, from the loop, and must free the session. */
SbxSession *sbx_session_new(SbxProxyServer *proxy, SbxConnection *connection,
                            const SbxTarget *target, gboolean has_destination, gboolean is_http2,
                            const SbxRefusal *refusal, SbxUplink *uplink, GSourceOnceFunc done,
                            void *data);
void sbx_session_free(SbxSession *session);

/* FALSE if it has been idle for too long. */
gboolean sbx_session_check_time(SbxSession *session, gint64 now);

/* Ends the requests and the upstreams that the rules no longer allow. */
void sbx_session_review(SbxSession *session);

/* For the downstream. Takes the head. With a `fault`, the request is only refused. */
SbxExchange *sbx_session_begin(SbxSession *session, SbxHead *request, const SbxHttpFault *fault);
void sbx_session_release(SbxSession *session, SbxExchange *exchange);

/* In request.c: the one pipeline for both versions. It ends with the exchange waiting for a back,
 * held or refused. */
void sbx_request_screen(SbxExchange *exchange);
/* Refuses it if the rules no longer allow it. */
void sbx_request_review(SbxExchange *exchange);

/* Each sets the protocol and the speaker. */
void sbx_http1_serve(SbxSession *session);
void sbx_http2_serve(SbxSession *session);
void sbx_http1_call(SbxUpstream *upstream);
void sbx_http2_call(SbxUpstream *upstream);
