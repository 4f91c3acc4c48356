/* Folders that a tool can plainly make again: dependencies, and caches that say so. */
#pragma once

#include "history/root.h"

/* The length of the start of the site's path that names the outermost such folder, or 0. `known` is
 * a set from sbx_rebuildable_new_cache(). */
gsize sbx_rebuildable_measure(GHashTable *known, const SbxSite *site);
GHashTable *sbx_rebuildable_new_cache(void);
