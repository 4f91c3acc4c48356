/* Folders for work in progress. Their owner keeps them locked, so the ones that a killed program
 * left can be told from live ones and swept away. */
#pragma once

#include <glib.h>

typedef struct {
    char *path;
    int lock;
} SbxScratch;

/* Sweeps `parent` first. */
SbxScratch *sbx_scratch_new(const char *parent, GError **error);

char *sbx_scratch_path(const SbxScratch *scratch, const char *name);

/* Removes the folder, unless it was renamed. */
void sbx_scratch_free(SbxScratch *scratch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxScratch, sbx_scratch_free)

/* Removes a folder that the caller has locked. It leaves its name at once, and a later sweep
 * finishes an interrupted removal. */
gboolean sbx_scratch_discard(const char *path, GError **error);

void sbx_scratch_sweep(const char *parent);
