/* The credentials in force. A stored one's value is fetched from sbx-secret-helper when a request
 * needs it, and wiped when its lifetime ends. */
#pragma once

#include "base/endpoint.h"
#include "config/settings.h"
#include "ipc/link.h"
#include "plan/plan.h"
#include "secret/secret.h"

/* Counted references; never changed. */
typedef struct {
    char *text;       /* for AWS, the access key ID */
    char *aws_secret; /* these may be NULL */
    char *aws_token;
    char *answer;     /* what a token endpoint would tell the sandbox */
    char *previous;   /* the text before a refresh */
    char *problem;    /* instead of all the rest */
    gboolean is_gone; /* so the problem will not pass */
} SbxValue;
SbxValue *sbx_value_new(const char *text, const char *aws_secret, const char *aws_token);
void sbx_value_unref(SbxValue *value);

typedef struct SbxCredentialCache SbxCredentialCache;

/* Counted references. */
typedef struct {
    SbxCredentialCache *cache;
    SbxSecret *secret;
    GArray *hosts; /* of SbxPattern */
    gboolean is_mask;
    gboolean follows_allows; /* a mask whose hosts are those that the sandbox allows */
    char *aws_stand_in;      /* for the secret key */
    gboolean refuses_presigned;
    gboolean refuses_chunks;

    SbxValue *value; /* or NULL */
    guint expiry;
    char *previous;
    char *rejected; /* what to tell the secret helper of the access token */
    char *client_id;
    SbxLink *helper;
    GArray *waiters;
    guint64 file_mark;
} SbxCredential;
void sbx_credential_unref(SbxCredential *credential);

/* The cache lasts as long as the program. `paths` is borrowed. */
SbxCredentialCache *sbx_credential_cache_new(const SbxPaths *paths, const char *sandbox_folder,
                                             void (*notify)(const char *text));
/* Reads the secret stores again. `allowed` are the sandbox's own network rules. */
void sbx_credential_cache_reload(SbxCredentialCache *cache, SbxSettings *settings,
                                 const GPtrArray *allowed, const SbxPlan *plan, SbxPhase phase);
/* Whether a secret store has changed since. */
gboolean sbx_credential_cache_is_stale(const SbxCredentialCache *cache);

/* Takes both. With NULL `hosts` it follows the allows. Returns it borrowed, or NULL past the limit.
 */
SbxCredential *sbx_credential_cache_add_mask(SbxCredentialCache *cache, SbxSecret *secret,
                                             SbxValue *value, const GPtrArray *hosts);

/* Whether TLS to it must be opened: it gets a secret, or gives out tokens. */
gboolean sbx_credential_cache_covers(const SbxCredentialCache *cache,
                                     const SbxEndpoint *destination);
/* The one whose token endpoint is on that host, or NULL. */
const SbxService *sbx_credential_cache_find_token_service(const SbxCredentialCache *cache,
                                                          const char *host);
/* New references, the stronger first; or NULL. */
GPtrArray *sbx_credential_cache_find(const SbxCredentialCache *cache,
                                     const SbxEndpoint *destination);
gboolean sbx_credential_cache_has(const SbxCredentialCache *cache, const char *name);
/* A new reference, or NULL. */
SbxCredential *sbx_credential_cache_find_sign_in(const SbxCredentialCache *cache,
                                                 const SbxService *service);

/* The callback takes a reference. It is called once, perhaps at once, unless the wait is cancelled.
 */
typedef void (*SbxValueFunc)(SbxValue *value, void *data);
void sbx_credential_fetch(SbxCredential *credential, SbxValueFunc take, void *data);
void sbx_credential_cancel(SbxCredential *credential, const void *data);
/* Has the next fetch get a new value. `digest` is as the secret helper's "rejected". */
void sbx_credential_distrust(SbxCredential *credential, const char *digest);

/* What a sandbox has been given by signing in. */
typedef struct {
    const SbxService *service;
    const char *value; /* a token endpoint's answer, or an API key */
    gboolean is_key;
    gboolean is_auxiliary;
    const char *client_id; /* these may be NULL */
    const char *client_secret;
    gboolean as_form;
} SbxCapture;

/* Stores it. The result, a new reference, is to be fetched for the outcome. */
SbxCredential *sbx_credential_cache_sign_in(SbxCredentialCache *cache, const SbxCapture *capture);

/* Only credential.c uses the rest. */
struct SbxCredentialCache {
    const SbxPaths *paths;
    char *folder;
    char *stores[2]; /* the global one, and the sandbox's */
    guint64 marks[2];
    SbxSettings *settings;
    SbxPlan *plan;
    SbxPhase phase;
    GPtrArray *stored;
    GPtrArray *masks;
    GArray *allowed; /* of SbxPattern */
    void (*notify)(const char *text);
};
/* Takes the secret. */
SbxCredential *sbx_credential_new(SbxCredentialCache *cache, SbxSecret *secret);
void sbx_credential_ask(SbxCredential *credential, SbxMessage *request, const char *input);
/* Differs once the file or folder has been changed or replaced. */
guint64 sbx_file_mark(const char *path);
