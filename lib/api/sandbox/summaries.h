/* A cache of one text for each sandbox's record, so that a listing need not parse them all. */
#pragma once

#include "base/paths.h"

typedef struct SbxSummaries SbxSummaries;

/* A missing or damaged cache is an empty one. */
SbxSummaries *sbx_summaries_open(const SbxPaths *paths);

/* Stores those that were asked for, if any is new. */
void sbx_summaries_close(SbxSummaries *summaries);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSummaries, sbx_summaries_close)

/* `make` runs unless the record is as it was. Its text is one line, or NULL. */
const char *sbx_summaries_get(SbxSummaries *summaries, const char *folder,
                              char *(*make)(const char *folder));
