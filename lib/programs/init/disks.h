/* The file systems that a snapshot covers. The first is the writable one, below the root. */
#pragma once

#include "ipc/link.h"

gboolean sbx_own_disks_add(const char *mount_point, GError **error);

/* A path on the first, which lies outside the sandbox's root. */
char *sbx_own_disks_dup_path(const char *name);

/* Flushes them and holds all writes, and then sends "frozen". */
void sbx_own_disks_freeze(SbxLink *host);
void sbx_own_disks_thaw(void);
void sbx_own_disks_reaped(pid_t pid, int status);
