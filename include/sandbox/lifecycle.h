/* A sandbox, from creation to removal. */
#ifndef SANDBOX_LIFECYCLE_H
#define SANDBOX_LIFECYCLE_H

#include <sandbox/client.h>
#include <sandbox/spec.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A handle to one sandbox, which other programs may use too. Any thread may use it. Once the
 * sandbox is removed, calls fail with SBX_ERROR_NOT_FOUND, even if its name is used again. */
typedef struct SbxSandbox SbxSandbox;

typedef enum {
    /* Return the sandbox that has the spec's name or, with no name, its agent and workspace, if
     * there is one. The spec's variables, preset and rules are then added to it. If its size,
     * mounts or file rules differ from what the spec sets, the call fails with SBX_ERROR_EXISTS. */
    SBX_CREATE_REUSE = 1,
    /* Remove the sandbox when this handle is freed or the program ends, however it ends. */
    SBX_CREATE_EPHEMERAL = 2
} SbxCreateFlags;

typedef enum {
    /* Stop: cut the power instead of shutting down. Remove: even while commands run. Both then
     * work on a sandbox that no longer answers. */
    SBX_FORCE = 1
} SbxForceFlags;

/* Makes a stopped sandbox. A failure leaves nothing behind. The two flags exclude each other. */
/* Free with sbx_sandbox_free(). Fails with NULL. Any thread. */
SbxSandbox *sbx_sandbox_create(SbxClient *client, const SbxSpec *spec, uint32_t flags,
                               SbxCancel *cancel, SbxError **error);

/* The rules that a sandbox made from `spec` would have now, built-in ones included. It makes
 * nothing. Returns a JSON array of {kind, value, source, status, note}, where status is "enforced",
 * "unused", "ignored" or, for what bears on approvals alone, "set". */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_client_explain(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel,
                         SbxError **error);

/* One that does not exist is SBX_ERROR_NOT_FOUND. */
/* Free with sbx_sandbox_free(). Fails with NULL. Any thread. */
SbxSandbox *sbx_sandbox_open(SbxClient *client, const char *name, SbxError **error);

/* Frees the handle. The sandbox stays as it is, unless this handle made it as ephemeral. */
/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_sandbox_free(SbxSandbox *sandbox);

/* The name that it was given, or that was chosen for it. */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_sandbox_get_name(const SbxSandbox *sandbox);

/* Whether the call that returned this handle made the sandbox. */
/* Keeps no argument. Cannot fail. Any thread. */
bool sbx_sandbox_is_new(const SbxSandbox *sandbox);

/* A JSON object: name, id, agent, status, pid, workspaces and more. A running VM has
 * "accelerator": "kvm", or "tcg" if it is emulated. Later versions add keys. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_sandbox_describe(SbxSandbox *sandbox, SbxError **error);

/* Tries each rule from inside, beside a control that should succeed. It starts the sandbox if need
 * be, changes no file, and has the proxy dial nobody. Returns a JSON array of {rule, source,
 * result, detail, control}, where result is "held", "failed" or "untested". */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_sandbox_verify(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **error);

/* Boots the sandbox unless it runs, and returns when it takes commands. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_start(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **error);

/* Ends its commands and shuts it down. Its disk stays. Stopping a stopped sandbox succeeds. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_stop(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **error);

/* Deletes the sandbox and its disk, never a shared folder. Fails with SBX_ERROR_IN_USE while a
 * command runs, or if work in git would be lost. With SBX_FORCE, unmerged commits stay for 30 days,
 * and a notice says where. */
/* Keeps no argument. Fails with false. Any thread. */
bool sbx_sandbox_remove(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif
