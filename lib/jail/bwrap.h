/* Jails, made by bubblewrap. A builder owns the arguments and descriptors. */
#pragma once

#include "ipc/child.h"
#include "jail/seccomp.h"

/* The uid and gid that the host user has in a jail, which are those of a guest's agent. */
#define SBX_JAIL_ID "1000"

/* The copy that our AppArmor profile attaches to. lib/data/apparmor/sbx-apparmor makes it. */
#define SBX_PROFILED_BWRAP "/usr/libexec/libsandbox/bwrap"

/* The path of bubblewrap: that copy where it exists, and else the system's. */
char *sbx_bwrap_find(GError **error);

/* New user, mount, pid, IPC, UTS and network namespaces with no capabilities. It holds the host's
 * programs and libraries, read-only, and empty /tmp and /run. It dies with the calling thread. */
SbxLaunch *sbx_bwrap_new(SbxSeccompProfile profile, const char *const *hidden, GError **error);

/* Prepares the namespaces of a process sandbox. The user keeps their uid, and the root is empty but
 * for /proc. It makes one user namespace, and none inside that. */
SbxLaunch *sbx_bwrap_new_empty(GError **error);

/* What must be read-only in /proc, since the host's root can write it without any capability. The
 * view of an empty jail has to see to that. */
const char *const *sbx_jail_list_kernel_controls(void);

void sbx_bwrap_bind(SbxLaunch *launch, const char *path, const char *target, gboolean read_only);

/* A file that holds `data`, and that the jail may change without effect outside. */
gboolean sbx_bwrap_add_file(SbxLaunch *launch, const char *target, const void *data, gsize size,
                            GError **error);

typedef struct {
    SbxChild *bwrap;
    pid_t init_pid;
    int init_pidfd; /* readable once every process in the jail has ended */
    int output;     /* what the jail prints */
} SbxJail;

/* Runs `command` in the jail, and returns once its namespaces exist. */
SbxJail *sbx_jail_start(SbxLaunch *launch, const char *const *command, SbxWait wait,
                        GError **error);

gboolean sbx_jail_has_ended(const SbxJail *jail);

/* Each kills everything in the jail, and waits for that to end. */
void sbx_jail_kill(SbxJail *jail);
void sbx_jail_free(SbxJail *jail);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxJail, sbx_jail_free)
