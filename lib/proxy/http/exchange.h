/* An exchange is one request and its answer, in either version of HTTP.
 *
 * The downstream, which is the client's side, makes the exchange and writes the request's body to
 * `up`. The rules screen the request, and an injection may add credentials. The exchange then waits
 * until the session gives it an upstream, which is the server's side. That reads `up`, queues the
 * response heads, and writes the answer's body to `down`. Each side holds a reference, so either
 * may leave first. */
#pragma once

#include "proxy/http/message.h"
#include "proxy/io/connection.h"
#include "proxy/proxy-private.h"

typedef struct SbxSession SbxSession;
typedef struct SbxInjection SbxInjection;

/* What an exchange tells the injection that has taken it over. */
typedef struct {
    void (*take_answer)(SbxInjection *injection, SbxHead *response);
    void (*cancel)(SbxInjection *injection);
    void (*free)(SbxInjection *injection);
} SbxInjectionHooks;

typedef struct {
    SbxSession *session;
    SbxHead *request;
    SbxTarget target;
    gboolean secure;
    SbxUrlPath path;
    SbxFlow up;
    GQueue responses; /* of SbxHead: interim ones, and then the final one */
    SbxFlow down;
    SbxInjection *injection; /* NULL unless its host has credentials */
    const SbxInjectionHooks *hooks;
    SbxConnection *downstream; /* each is NULL while nobody is there */
    SbxConnection *upstream;
    gboolean waits; /* It is allowed, and has no upstream yet. */
    gboolean heard; /* the server has begun to answer */
    gboolean answered;
    gboolean upgraded;
    gboolean retried;
    gboolean broken; /* the answer cannot be finished, so the downstream must abort it */
} SbxExchange;

/* Takes the head. The downstream holds the first reference. */
SbxExchange *sbx_exchange_new(SbxSession *session, SbxConnection *downstream, SbxHead *request);
void sbx_exchange_unref(SbxExchange *exchange);

/* Takes the head. */
void sbx_exchange_respond(SbxExchange *exchange, SbxHead *response);

/* These return what the upstream, and the downstream, are to send on. The other side fills `up` and
 * `down`. */
SbxFlow *sbx_exchange_read_up(SbxExchange *exchange);
SbxFlow *sbx_exchange_read_down(SbxExchange *exchange);
/* The next head that the downstream may send, or NULL. */
SbxHead *sbx_exchange_pop_response(SbxExchange *exchange);
/* Tells a client that waits for "100 Continue" to send its body. */
void sbx_exchange_meet_expectation(SbxExchange *exchange);

/* An answer of our own, or if it is too late for that, a broken one. */
void sbx_exchange_answer(SbxExchange *exchange, guint status, const char *type, const char *body);
void sbx_exchange_refuse(SbxExchange *exchange, guint status, const char *body);

/* Refuses a request that is malformed or past a limit, and writes an audit record. */
void sbx_exchange_reject(SbxExchange *exchange, guint status, const char *cause);
/* Whether nobody will ever take the request's body. */
gboolean sbx_exchange_drops_body(const SbxExchange *exchange);

void sbx_exchange_join_upstream(SbxExchange *exchange, SbxConnection *upstream);

/* If the answer is not whole, `problem` is why. With `may_retry`, a request that is safe to repeat
 * gets another upstream. */
void sbx_exchange_leave_upstream(SbxExchange *exchange, const char *problem, gboolean may_retry);

const char *sbx_status_get_reason(guint status);
