/* The public handle to a sandbox. It holds no state of the sandbox: that is read when needed. */
#pragma once

#include <sandbox/lifecycle.h>

#include "client/client.h"
#include "config/settings.h"
#include "state/record.h"

struct SbxSandbox {
    SbxClient *client;
    char *name;
    char *folder;
    char *id; /* NULL if the record could not be read, so that it can still be removed */
    gboolean is_new;
    int owner_lock; /* of an ephemeral sandbox that this handle made */
    pid_t owner_pid;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSandbox, sbx_sandbox_free)

gboolean sbx_sandbox_fail_exists(const char *name, GError **error);
SbxSandbox *sbx_sandbox_open_internal(SbxClient *client, const char *name, GError **error);

/* Frees the handle alone. sbx_sandbox_free() also removes an ephemeral sandbox that it owns. */
void sbx_sandbox_close(SbxSandbox *sandbox);
/* New handles: to `scope` alone, or for NULL to every sandbox. */
GPtrArray *sbx_sandboxes_open(SbxClient *client, const SbxSandbox *scope, GError **error);

/* These fail with SBX_ERROR_NOT_FOUND once the sandbox is gone. */
gboolean sbx_sandbox_check_exists(const SbxSandbox *sandbox, GError **error);
SbxRecord *sbx_sandbox_load_record(const SbxSandbox *sandbox, GError **error);
int sbx_sandbox_lock(const SbxSandbox *sandbox, SbxWait wait, GError **error);

/* Changes the record under the lock, and has a running sandbox obey. `edit` says through
 * `changed` whether there is anything to save. */
typedef gboolean (*SbxEditFunc)(SbxRecord *record, const void *data, gboolean *changed,
                                GError **error);
gboolean sbx_sandbox_edit(SbxSandbox *sandbox, SbxEditFunc edit, const void *data,
                          gboolean *changed, SbxCancel *cancel, GError **error);
