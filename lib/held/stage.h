/* A process sandbox reads the host's folders directly, and sees a held file through a mount. So
 * while it runs, the names in those folders must be the ones that it is to see. A name that the
 * host lacks gets an empty placeholder, and a file that the sandbox has removed is set aside.
 *
 * Each step is noted first, so the next program can put the folder right after a kill. All but the
 * first function need the lock, and they set errno on failure. */
#pragma once

#include "held/store.h"

/* Reads the version that the host has, as if nothing were staged. */
gboolean sbx_stage_read_host(const SbxHolds *holds, const char *path, SbxVersion *version);

/* Stages a path, and the folders above it, as the held files now need. */
gboolean sbx_stage(SbxHolds *holds, const char *path);
/* A held folder has no mount, so its placeholder has to show its mode. */
gboolean sbx_stage_show_mode(const SbxHolds *holds, const char *path, mode_t mode);
/* Gives the host its own names back, at a path and at the held paths below it. */
gboolean sbx_unstage(SbxHolds *holds, const char *path);
gboolean sbx_unstage_all(SbxHolds *holds);

/* Whether the path has a placeholder and nothing else, which a file can replace in one step. Call
 * the second function once one has. */
gboolean sbx_stage_is_placeholder(const SbxHolds *holds, const char *path);
void sbx_stage_forget(SbxHolds *holds, const char *path);

/* This program no longer needs anything staged. If no other does, all is unstaged. */
void sbx_stage_leave(SbxHolds *holds);
