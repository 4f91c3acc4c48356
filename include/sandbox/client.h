/* The entry point: one home folder with its settings and sandboxes. */
#ifndef SANDBOX_CLIENT_H
#define SANDBOX_CLIENT_H

#include <sandbox/base.h>
#include <sandbox/cancel.h>
#include <sandbox/event.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Any thread may use a client. Objects made from it keep it alive, so they may be freed in any
 * order. */
typedef struct SbxClient SbxClient;

/* `home` holds settings and sandboxes; NULL means $SBX_HOME, or else the XDG folders. `store`
 * holds images and kernels; NULL means $SBX_STORE, or else the XDG data folder. Nothing is
 * written until it is needed. */
/* Free with sbx_client_free(). Fails with NULL. Any thread. */
SbxClient *sbx_client_new(const char *home, const char *store, SbxError **error);

/* Running sandboxes keep running. */
/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_client_free(SbxClient *client);

/* Receives the events that arise in blocking calls, on the thread that made the call. Replaces
 * the previous handler; NULL removes it. */
/* Keeps `user_data` until `destroy`. Cannot fail. Any thread. */
void sbx_client_set_event_handler(SbxClient *client, SbxEventFunc handler, void *user_data,
                                  SbxDestroyFunc destroy);

/* A descriptor that is readable whenever sbx_client_dispatch() has work. Poll it in any loop;
 * do not read or close it. */
/* The result is borrowed. Cannot fail. Any thread. */
int sbx_client_get_fd(const SbxClient *client);

/* Runs the handlers of watched processes and of subscriptions, without blocking. One thread at a
 * time. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_client_dispatch(SbxClient *client);

/* Builds the default image and probes the accelerator, unless the store has both already.
 * Creating a sandbox does this too. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_client_prepare(SbxClient *client, SbxCancel *cancel, SbxError **error);

typedef enum {
    SBX_LIST_BRIEF = 1 /* only name, status, agent, isolation, accelerator and workspaces */
} SbxListFlags;

/* A JSON array of every sandbox, by name, each as sbx_sandbox_describe() gives it. It talks to no
 * sandbox, so a stuck one cannot hold it up. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_list(SbxClient *client, uint32_t flags, SbxError **error);

/* What each running sandbox takes of the host: a JSON array of {name, processes, cpu_ms,
 * memory_bytes}. The time is the total since its start, and shared memory counts once. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_measure(SbxClient *client, SbxError **error);

typedef enum {
    SBX_PRUNE_DRY_RUN = 1
} SbxPruneFlags;

/* Removes the stopped sandboxes that have been unused for `unused_ms` or longer, and worktrees that
 * have outlasted their sandbox and hold no work. It may start a sandbox to look for work in git,
 * also in a dry run. Returns a JSON array of {action, resource, name, id, error}. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_prune(SbxClient *client, uint64_t unused_ms, uint32_t flags, SbxCancel *cancel,
                       SbxError **error);

/* Checks the host and each running sandbox, and starts a throwaway sandbox of each kind. Returns a
 * JSON array of {name, status, message, fix}, where status is "pass", "warn" or "fail". The fix is
 * a shell command, a shell comment where no command helps, or null. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_diagnose(SbxClient *client, SbxCancel *cancel, SbxError **error);

/* A JSON array of {key, value, source, default, env, description}. A variable beats the stored
 * value, which beats the default. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_list_settings(SbxClient *client, SbxError **error);

/* The value in force. Here and in the list, the upstream proxy's sign-in is left out. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_read_setting(SbxClient *client, const char *key, SbxError **error);

/* Checks and stores a value; NULL removes the stored one. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_client_write_setting(SbxClient *client, const char *key, const char *value,
                              SbxCancel *cancel, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif
