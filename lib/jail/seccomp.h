/* System call filters for jails, and for the supervisor. */
#pragma once

#include <glib.h>

typedef enum {
    /* Refuses what reaches beyond the jail or deep into the kernel. */
    SBX_SECCOMP_JAIL,
    /* With this filter, no file can be given a setuid or setgid bit either. */
    SBX_SECCOMP_FILE_SERVER,
    /* This filter is for a process sandbox. Debuggers work. No file can be given a setuid bit, and
     * the only sockets are those that the network namespace or sbx-init's broker confines. */
    SBX_SECCOMP_COMMANDS,
} SbxSeccompProfile;

/* Returns a file that holds the BPF program. */
int sbx_seccomp_compile(SbxSeccompProfile profile, GError **error);

/* For the supervisor, on all its threads and for good: a jail's rules, and no new process. */
gboolean sbx_seccomp_confine_self(GError **error);
