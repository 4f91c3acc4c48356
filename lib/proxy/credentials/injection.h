/* An injection puts credentials into one request, and keeps them out of its answer.
 *
 * It first fetches the value of each credential that belongs to the host. It then replaces the
 * stand-ins in the head, or signs the request again for AWS. The body streams through a filter,
 * unless it must be gathered for a hash, a new length or an OAuth sign-in. The answer streams
 * through a second filter, which replaces any reflected value with its stand-in. */
#pragma once

#include "proxy/credentials/sigv4.h"
#include "proxy/http/filter.h"
#include "proxy/http/session.h"

/* This is one credential's part in an injection. */
typedef struct {
    SbxCredential *credential;
    SbxValue *value;   /* NULL until it is fetched */
    gboolean is_found; /* its stand-in, in the place that is being searched */
    gboolean is_in_body;
    char *place; /* where it was first put in, or NULL */
} SbxUse;

struct SbxInjection {
    SbxExchange *exchange;
    GArray *uses;
    guint fetched;
    SbxSubstitutions *reflected;          /* from values to stand-ins */
    SbxSubstitutions *body_substitutions; /* from stand-ins to values; or NULL */
    SbxFilter *up;                        /* each may be NULL */
    SbxFilter *down;
    gboolean is_gathering; /* the request's body */
    SbxHead *held_answer;  /* borrowed from the queue, which it must not leave yet; or NULL */

    SbxUse *signer; /* of an AWS request; or NULL */
    SbxAwsSignature *signed_by;

    const SbxService *token_service; /* if the request is for its token endpoint */
    gboolean is_exchange;            /* or for its exchange */
    SbxCredential *sign_in;          /* while that is being stored or refreshed */
    char *client_id;
    char *client_secret;
    gboolean as_form;
    char *shown_key; /* the exchange's answer as the sandbox may see it, if it gave a key */
};

/* These are in injection.c. The first takes over a request that the rules allow, unless it returns
 * FALSE. The request later waits for an upstream, or is answered. */
gboolean sbx_injection_begin(SbxExchange *exchange);
/* Its downstream has gone, or it has been refused. */
void sbx_injection_cancel(SbxInjection *injection);
void sbx_injection_free(SbxInjection *injection);
/* The downstream calls this each time that it has run. */
void sbx_injection_step(SbxInjection *injection);
void sbx_injection_refuse(SbxInjection *injection, guint status, const char *problem);
/* Puts it on record, the first time. */
void sbx_injection_note_use(SbxInjection *injection, SbxUse *use, const char *place);

/* These are in request-secrets.c. Each returns NULL, or why a secret that is wanted cannot be had.
 */
const char *sbx_inject_head(SbxInjection *injection);
/* Sets `body_substitutions`, if there is anything to put in the body. */
const char *sbx_inject_plan_body(SbxInjection *injection);

/* These are in sign.c. Each returns NULL, or why the request is refused. */
const char *sbx_sign_plan(SbxInjection *injection);
gboolean sbx_sign_needs_body(const SbxInjection *injection);
/* `adjust` makes the other changes to the head, once the client's own signature has been read. */
const char *sbx_sign_request(SbxInjection *injection,
                             const char *(*adjust)(SbxInjection *injection));

/* These are in redact.c. The first limits the server to encodings that we can read. */
void sbx_redact_prepare(SbxInjection *injection);
void sbx_redact_answer(SbxInjection *injection, SbxHead *response);
/* Lets the held answer go, with `body` unless that is NULL. */
void sbx_redact_release(SbxInjection *injection, const char *body);
void sbx_redact_fail(SbxInjection *injection, const char *problem);

/* These are in sign-in.c. The first returns whether it answers the request itself. */
gboolean sbx_sign_in_take_request(SbxInjection *injection);
void sbx_sign_in_take_answer(SbxInjection *injection);
