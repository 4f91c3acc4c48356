/* A sandbox's folder, and the three locks that order work on it.
 *
 * The folder's own lock is held briefly, to start, change or remove the sandbox.
 * The run lock is held by the supervisor for its whole life. The kernel says who holds it, so a
 * sandbox's state and pid are never stale, and reading them waits on nobody.
 * The owner lock is held by the program that made an ephemeral sandbox. */
#pragma once

#include <sys/types.h>

#include "base/paths.h"

#define SBX_FILE_INSTALLED "installed.json" /* the install hooks that have run */
#define SBX_FILE_TOKEN "token"              /* of a proxy that runs alone */
#define SBX_FILE_PORTS "ports.json"         /* where its ports were last published */
#define SBX_FILE_CLONED "cloned"            /* from when its clone has been made */
#define SBX_FILE_OWNER "owner"
#define SBX_FILE_USED "used"               /* its time is that of the last use */
#define SBX_FILE_STOP_REASON "stop-reason" /* why it last stopped by itself */
#define SBX_FOLDER_HOME "home"             /* of a process sandbox */
#define SBX_FOLDER_JOBS "jobs"
#define SBX_FOLDER_LOGS "logs"
#define SBX_FOLDER_RUN "run"
#define SBX_FOLDER_INSIDE                                                                          \
    SBX_FOLDER_RUN "/inside" /* what a process sandbox has as SBX_JAIL_FILES */
#define SBX_FILE_RUN_LOCK SBX_FOLDER_RUN "/lock"
#define SBX_FILE_SOCKET SBX_FOLDER_RUN "/supervisor.sock"
#define SBX_FILE_UNCLEAN SBX_FOLDER_RUN "/unclean" /* from boot until the guest has flushed */

/* With a NULL name, this returns the folder of all sandboxes. */
char *sbx_folder_path(const SbxPaths *paths, const char *name);

char *sbx_folder_audit_path(const SbxPaths *paths, const char *name, gboolean is_shared);

/* Makes the files that every sandbox has. */
gboolean sbx_folder_ensure_layout(const char *folder, GError **error);

/* The caller holds its lock. Its secrets leave the keyring too, and its audit record stays. */
gboolean sbx_folder_discard(const SbxPaths *paths, const char *folder, GError **error);
/* Removes the sandbox, but keeps the rest of its folder among what is rescued. Returns its new
 * place. */
char *sbx_folder_set_aside(const SbxPaths *paths, const char *folder, GError **error);

/* The names of all sandboxes, after removing ephemeral ones that were left behind. */
char **sbx_folder_list(const SbxPaths *paths, GError **error);

/* 0 if it is stopped, and -1 if its supervisor is in a pid namespace that we cannot see. The
 * supervisor must not call this: closing the file would release its lock. */
pid_t sbx_folder_get_supervisor(const char *folder);

/* The descriptor must stay open. */
int sbx_folder_take_run_lock(const char *folder, GError **error);

gboolean sbx_folder_has_clone(const char *folder);

void sbx_folder_mark_used(const char *folder);
gint64 sbx_folder_get_last_use(const char *folder); /* Unix microseconds */
void sbx_folder_set_last_use(const char *folder, gint64 time);
