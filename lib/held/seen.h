/* Which content of a held file the user was last shown. A sandbox that still runs could otherwise
 * swap the file between the review and the apply. */
#pragma once

#include "held/store.h"

/* Loads the content into `version`, so that what is shown is what was noted. */
void sbx_holds_note_seen(const SbxHolds *holds, const char *path, SbxVersion *version);
void sbx_holds_forget_seen(const SbxHolds *holds, const char *path);
/* It is FALSE for a file that has not been shown. */
gboolean sbx_holds_differs_from_seen(const SbxHolds *holds, const char *path);
