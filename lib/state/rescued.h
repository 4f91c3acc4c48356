/* What held commits that a removal by force could bring to no repository. It stays for 30 days.
 * Sandboxes lie in that folder as they do in a home. lib/data/git/removal.sh adds bundles and
 * private git folders at its top. */
#pragma once

#include "base/paths.h"

#define SBX_FOLDER_RESCUED "rescued"

/* The path of each. */
GPtrArray *sbx_rescued_list(const SbxPaths *paths);
void sbx_rescued_expire(const SbxPaths *paths);

/* Moves a sandbox's folder, and returns where it is. */
char *sbx_rescued_add_sandbox(const SbxPaths *paths, const char *folder, GError **error);
