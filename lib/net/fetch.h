/* HTTP requests of the host's own. They go the way that a sandbox's would: by network.connect_to or
 * the upstream proxy, and trusting network.ca_file. No redirect is followed. */
#pragma once

#include "config/settings.h"

typedef struct SbxFetcher SbxFetcher;

/* Keeps connections open between requests. Borrows the settings. */
SbxFetcher *sbx_fetcher_new(const SbxSettings *settings, GError **error);
void sbx_fetcher_free(SbxFetcher *fetcher);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxFetcher, sbx_fetcher_free)

typedef struct {
    const char *method;
    const char *url;
    const char *const *headers; /* may be NULL */
    GBytes *body;               /* may be NULL */
    gsize answer_max;
    /* If given, it gets the body of a 2xx answer in place of `SbxResponse.body`. */
    gboolean (*take)(long status, const char *piece, gsize size, void *data, GError **error);
    void (*sent)(guint64 bytes, void *data); /* may be NULL */
    void *data;
    const char *wanted_header; /* may be NULL */
    gboolean may_stall;
} SbxFetch;

typedef struct {
    long status; /* 0 if none came */
    GString *body;
    char *location; /* absolute; these may be NULL */
    char *challenge;
    char *wanted; /* the header that the request named */
} SbxResponse;

void sbx_response_clear(SbxResponse *answer);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxResponse, sbx_response_clear)

/* Any status is a success. A broken connection, which may be worth another try, is
 * SBX_ERROR_PROTOCOL. */
gboolean sbx_fetch(SbxFetcher *fetcher, const SbxFetch *fetch, SbxResponse *answer, SbxWait wait,
                   GError **error);
