/* Shows a process sandbox its held files, each by a read-only mount of the private copy. For a VM,
 * these do nothing. */
#pragma once

#include "held/store.h"

/* Follows what has been announced. The caller holds the lock. */
void sbx_covers_follow(SbxHolds *holds);
/* Takes the mounts at and below a path away. */
void sbx_covers_remove(const char *path);

/* Shows all that is held, also where the host has replaced a file and so dropped its mount. Returns
 * whether anything is shown. */
gboolean sbx_covers_check_all(void);
/* The sandbox needs none of them for now. */
void sbx_covers_withdraw(void);
