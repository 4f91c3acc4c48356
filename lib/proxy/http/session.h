/* A session has the requests on one connection from a client, and the upstream connections that
 * carry them to servers. An upstream is never shared with another client.
 *
 * Each connection has a speaker, which is the state of HTTP/1.1 or HTTP/2 on it. Speakers meet only
 * in exchanges, so the two sides may use different versions. */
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
    /* Only an upstream has this. It returns whether the upstream has taken the exchange on. */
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
    gboolean met_http1; /* Each request then needs an upstream of its own. */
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

/* Returns FALSE if the session has been idle for too long. */
gboolean sbx_session_check_time(SbxSession *session, gint64 now);

/* Ends the requests and the upstreams that the rules no longer allow. */
void sbx_session_review(SbxSession *session);

/* The downstream calls this with each request, whose head it takes. With a `fault`, the request is
 * only refused. */
SbxExchange *sbx_session_begin(SbxSession *session, SbxHead *request, const SbxHttpFault *fault);
void sbx_session_release(SbxSession *session, SbxExchange *exchange);

/* These are in request.c. Screening is the same for both versions of HTTP. It leaves the exchange
 * waiting for an upstream, held for approval, or refused. */
void sbx_request_screen(SbxExchange *exchange);
/* Refuses it if the rules no longer allow it. */
void sbx_request_review(SbxExchange *exchange);

/* Each of these sets the protocol and the speaker. */
void sbx_http1_serve(SbxSession *session);
void sbx_http2_serve(SbxSession *session);
void sbx_http1_call(SbxUpstream *upstream);
void sbx_http2_call(SbxUpstream *upstream);
