/* The record of connections, requests, approvals and commands. `name` is a sandbox's, or "wrap" or
 * "proxy" for the records that those share, or NULL for all. A removed sandbox's record stays for
 * 30 days. */
#ifndef SANDBOX_AUDIT_H
#define SANDBOX_AUDIT_H

#include <sandbox/client.h>

#ifdef __cplusplus
extern "C" {
#endif

/* JSON Lines, oldest first. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_audit_read(SbxClient *client, const char *name, SbxError **error);

/* A JSON array of {name, ok, records, problem}. A record that was tampered with is no error. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_audit_verify(SbxClient *client, const char *name, SbxError **error);

/* The network's decisions, counted: a JSON object with "allowed" and "blocked", latest first. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_audit_summarize(SbxClient *client, const char *name, SbxError **error);

/* Make and free one only on the thread that dispatches; its handler may free it. */
typedef struct SbxSubscription SbxSubscription;

/* From now on sbx_client_dispatch() gives each new record to `handler` as SBX_EVENT_AUDIT, and each
 * new question as SBX_EVENT_APPROVAL_NEEDED. The sandbox need not exist yet. Nothing waits for a
 * subscriber: one that falls far behind misses records. It keeps `user_data` until it is freed.
 * `destroy` also runs when this call fails. */
/* Free with sbx_subscription_free(). Fails with NULL. Dispatching thread. */
SbxSubscription *sbx_audit_subscribe(SbxClient *client, const char *name, SbxEventFunc handler,
                                     void *user_data, SbxDestroyFunc destroy, SbxError **error);

/* Its handler is not called again. */
/* Frees its argument, which may be NULL. Cannot fail. Dispatching thread. */
void sbx_subscription_free(SbxSubscription *subscription);

#ifdef __cplusplus
}
#endif

#endif
