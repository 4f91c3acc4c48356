/* Gives the host the held files that cannot harm it, without asking the user. */
#pragma once

#include "held/store.h"

/* Something has changed among these held files. */
void sbx_release_note_change(SbxHolds *holds);
/* The roots are about to be replaced. */
void sbx_release_forget(void);
/* In monotonic microseconds. */
gint64 sbx_release_get_due_time(void);

/* `is_final` says that a command has ended, so nothing is half done. */
void sbx_release(gboolean is_final);

/* Before a command: forgets the held files that the host has by now, and those of a folder that the
 * host has removed. */
void sbx_release_tidy(void);
