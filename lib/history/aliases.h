/* A change to a file changes it under each of its names. This finds the others in the roots. */
#pragma once

#include "history/root.h"
#include "history/version.h"

typedef struct SbxAliases SbxAliases;

/* It borrows the roots. */
SbxAliases *sbx_aliases_new(const GPtrArray *roots);
void sbx_aliases_free(SbxAliases *aliases);

/* Takes note of a name that a file with several has, or will have. */
void sbx_aliases_note(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp);
/* The file is about to get a further name. Knowing both spares a search when it is written. */
void sbx_aliases_note_link(SbxAliases *aliases, const SbxSite *site, const SbxSite *link);
/* Returns an SbxSite for each name of a file that has several. It searches the roots if one of them
 * is not accounted for. On failure it returns NULL and sets errno. */
GPtrArray *sbx_aliases_list(SbxAliases *aliases, const SbxSite *site);
