/* Runs the script that makes a built-in image from Debian's packages: with the host's own tools
 * where it has them, and otherwise inside Debian's base image. */
#pragma once

#include "base/scratch.h"
#include "oci/store.h"

typedef struct {
    JsonObject *recipe;
    const char *task;     /* for progress */
    const char *contents; /* what an earlier build listed, or NULL */
} SbxRecipeRun;

/* Leaves the script's output in `scratch`, and returns the list of the image's contents. If that is
 * still `contents`, nothing has been built. */
char *sbx_recipe_run(const SbxRecipeRun *run, const SbxScratch *scratch, const SbxStoreTask *job,
                     GError **error);

gboolean sbx_recipe_runs_on_host(void);
