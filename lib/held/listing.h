/* What is held, for the user and for the automatic release. */
#pragma once

#include "held/store.h"

/* Lists as SbxFound, in the order of their paths, the held files, the removals and the empty
 * folders at or below a path. A removal has a type of 0. */
GArray *sbx_holds_list(const SbxHolds *holds, const char *path);

/* Lists as SbxFound all that the host has below a held path. */
GArray *sbx_holds_list_replaced(const SbxHolds *holds, const char *path);

/* Whether the host has changed the path, or something below it, since it was held. */
gboolean sbx_holds_has_conflict(const SbxHolds *holds, const char *path);
/* Whether the host has just what the sandbox sees, so that nothing is held back. */
gboolean sbx_holds_is_moot(const SbxHolds *holds, const char *path);
/* Reads the private copy. For a removal, the version is that of nothing. */
gboolean sbx_holds_read_private(const SbxHolds *holds, const char *path, SbxVersion *version);
