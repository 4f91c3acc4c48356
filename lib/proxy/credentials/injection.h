/* What happens to a request to a host that has credentials, and to its answer. */
#pragma once

#include "proxy/credentials/sigv4.h"
#include "proxy/http/filter.h"
#include "proxy/http/session.h"

/* One credential's part in it. */
typedef struct {
    SbxCredential *credential;
    SbxValue *value;   /* NULL until it is fetched */
    gboolean is_found; /* its stand-in, in the place that is being searched */
    gboolean is_in_body;
    char *place; /* where it was first put in, or NULL */
} SbxUse;

struct SbxDeal {
    SbxExchange *exchange;
    GArray *uses;
    guint fetched;
    SbxSwaps *echoes;     /* from values to stand-ins */
    SbxSwaps *body_swaps; /* the other way; or NULL */
    SbxFilter *up;        /* each may be NULL */
    SbxFilter *down;
    gboolean is_gathering; /* the request's body */
    SbxHead *held_answer;  /* borrowed from the queue, which it must not leave yet; or NULL */

    SbxUse *signer; /* of an AWS request; or NULL */
    SbxAwsClaim *claim;

    const SbxService *token_service; /* if the request is for its token endpoint */
    gboolean is_exchange;            /* or for its exchange */
    SbxCredential *sign_in;          /* while that is being stored or refreshed */
    char *client_id;
    char *client_secret;
    gboolean as_form;
    char *shown_key; /* the exchange's answer as the sandbox may see it, if it gave a key */
};

/* In deal.c. Takes over a request that the rules allow, unless it returns FALSE. The request then
 * comes to wait for a back, or is answered. */
gboolean sbx_deal_begin(SbxExchange *exchange);
/* Its front has gone, or it has been refused. */
void sbx_deal_cancel(SbxDeal *deal);
void sbx_deal_free(SbxDeal *deal);
/* For the front, each time that it has run. */
void sbx_deal_step(SbxDeal *deal);
void sbx_deal_refuse(SbxDeal *deal, guint status, const char *problem);
/* Puts it on record, the first time. */
void sbx_deal_note_use(SbxDeal *deal, SbxUse *use, const char *place);

/* In inject.c. Each returns NULL, or why a secret that is wanted cannot be had. */
const char *sbx_inject_head(SbxDeal *deal);
/* Sets `body_swaps`, if there is anything to put in the body. */
const char *sbx_inject_plan_body(SbxDeal *deal);

/* In sign.c. Each returns NULL, or why the request is refused. */
const char *sbx_sign_plan(SbxDeal *deal);
gboolean sbx_sign_needs_body(const SbxDeal *deal);
/* `adjust` makes the other changes to the head, once the client's own signature has been read. */
const char *sbx_sign_request(SbxDeal *deal, const char *(*adjust)(SbxDeal *deal));

/* In scrub.c. The first keeps the server to encodings that can be read. */
void sbx_scrub_prepare(SbxDeal *deal);
void sbx_scrub_answer(SbxDeal *deal, SbxHead *response);
/* Lets the held answer go, with `body` unless that is NULL. */
void sbx_scrub_release(SbxDeal *deal, const char *body);
void sbx_scrub_fail(SbxDeal *deal, const char *problem);

/* In sign-in.c. The first says whether it answers the request itself. */
gboolean sbx_sign_in_take_request(SbxDeal *deal);
void sbx_sign_in_take_answer(SbxDeal *deal);
