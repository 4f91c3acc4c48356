/* A held content that was in none of the host's commits is marked, until the user applies it or the
 * host comes to have it. So it is not released because a later commit of the host's builds on one
 * of the sandbox's. */
#pragma once

#include "held/store.h"

void sbx_holds_mark(const SbxHolds *holds, const char *path, const SbxVersion *version);
void sbx_holds_unmark(const SbxHolds *holds, const char *path, const SbxVersion *version);
gboolean sbx_holds_is_marked(const SbxHolds *holds, const char *path, const SbxVersion *version);
