/* Stands between the side that fills a flow and the side that sends it on. It works only while its
 * own output has room, so back-pressure holds even for a body that inflates. */
#pragma once

#include <gio/gio.h>

#include "proxy/credentials/substitute.h"
#include "proxy/http/message.h"
#include "proxy/io/connection.h"

typedef struct SbxFilter SbxFilter;
struct SbxFilter {
    SbxFlow out; /* first, so that it leads back here */
    SbxFlow *in;
    SbxConnection **producer;
    SbxConnection **consumer;
    /* Called once, when the body is whole or, with a `problem`, will never be. */
    void (*ended)(const char *problem, void *data);
    void *data;

    /* The owner may set these before it runs. The filter frees the rewriter. */
    const char *encoding; /* "gzip" or "deflate", to be undone; or NULL */
    SbxRewriter *rewriter;
    const SbxSubstitutions *trailer_substitutions;
    gboolean releases; /* the rewriter is told of pauses */
    gsize gathers;     /* if not 0, the output has room for this much, and more is a problem */

    GConverter *decoder;
    gboolean is_within_member;
    gboolean has_ended;
    gsize charged;
    guint pause_timer;
};

SbxFilter *sbx_filter_new(SbxFilter filter);
void sbx_filter_free(SbxFilter *filter);
/* Moves what it can. Taking from the output does so too. */
void sbx_filter_run(SbxFilter *filter);
/* After this call, the filter's output is `body` and nothing more. */
void sbx_filter_replace(SbxFilter *filter, const char *body);
