/* A change to a file changes it under each of its names. This finds the others in a root. */
#pragma once

#include "history/root.h"
#include "history/version.h"

typedef struct SbxAliases SbxAliases;

SbxAliases *sbx_aliases_new(void);
void sbx_aliases_free(SbxAliases *aliases);

/* Takes note of a name that a file with several has, or will have. */
void sbx_aliases_note(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp);
/* The file is about to get a further name. Knowing both spares a search when it is written. */
void sbx_aliases_note_link(SbxAliases *aliases, const SbxSite *site, const SbxSite *link);
/* Returns the file's paths. It searches the root if the file has a name that is not accounted for.
 */
GPtrArray *sbx_aliases_list(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp);
