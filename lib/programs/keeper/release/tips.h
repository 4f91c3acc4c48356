/* Which commits the host had. A sandbox can write refs, so a repository's tips are noted before its
 * first such change. The tips that it leaves are noted too, or the next sandbox would take them for
 * the host's. */
#pragma once

#include "history/root.h"

/* Call this before each change. It does nothing unless the path can be a ref. */
void sbx_tips_note_before(const SbxSite *site);
/* Call this when a run has ended. */
void sbx_tips_note_after(void);

/* Returns the ids that are trusted in a git folder, which is given by its path on the host. */
GPtrArray *sbx_tips_list_trusted(const char *git_folder);
