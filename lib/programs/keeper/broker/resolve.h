/* Follows a caller's path through the sandbox's own view, as the kernel would, to a canonical one.
 */
#pragma once

#include <sys/stat.h>

#include "ipc/file-change.h"
#include "programs/keeper/broker/calls.h"
#include "programs/keeper/target.h"

typedef struct {
    GString *path;
    int folder;       /* that has the last name, or -1 if the path ends at a descriptor */
    int fd;           /* O_PATH, or -1 if nothing is there */
    int error_number; /* why not */
    struct stat info;
    gboolean has_slash; /* at its end */
    gboolean is_dot;    /* It ends with no name of its own: ".", ".." or "/". */
    /* It was reached through a descriptor that is not on a read-only mount, so the sandbox's kernel
     * can change it. */
    gboolean is_writable_already;
} SbxResolved;

#define SBX_UNRESOLVED ((SbxResolved){NULL, -1, -1})
void sbx_resolved_clear(SbxResolved *resolved);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxResolved, sbx_resolved_clear)

typedef enum {
    SBX_RESOLVE_NAME,      /* The call is on the last name itself. */
    SBX_RESOLVE_NO_FOLLOW, /* The same, unless a slash follows it. */
    SBX_RESOLVE_FOLLOW,
    SBX_RESOLVE_MAY_BE_EMPTY = 4, /* An empty path means the descriptor. */
} SbxResolveFlags;

/* Each returns 0, or the errno value of a failure before the last name. */
int sbx_resolve(const SbxCall *call, int folder, guint64 path, SbxResolveFlags flags,
                SbxResolved *resolved);
int sbx_resolve_text(SbxCaller *caller, int folder, const char *path, SbxResolveFlags flags,
                     SbxResolved *resolved);

/* Where a change is made on the host, once the gate has admitted it. */
typedef struct {
    int folder;
    char *name; /* with the caller's slash, so that the kernel gives the same errors */
} SbxHostName;

#define SBX_NO_HOST_NAME ((SbxHostName){-1})
gboolean sbx_host_name_open(SbxHostName *name, const SbxResolved *resolved);
void sbx_host_name_clear(SbxHostName *name);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxHostName, sbx_host_name_clear)

/* Opens the host's file, or after SBX_OUTCOME_DONE the private copy, with O_PATH. */
int sbx_reach_admitted(const SbxResolved *resolved, SbxFileOutcome outcome);

/* Asks the gate. Returns TRUE if the broker has work to do, and otherwise sets the call's result.
 * With `may_be_done`, that work is on a private copy after SBX_OUTCOME_DONE. */
gboolean sbx_broker_admit(const SbxFileChange *change, gboolean may_be_done,
                          SbxFileOutcome *outcome, int *result);

/* Makes the caller's umask ours, until the next call of this with NULL. */
void sbx_broker_take_umask(SbxCaller *caller);
