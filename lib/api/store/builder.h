/* Runs recipes under BuildKit, in a sandbox of its own. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

#include "kit/kit.h"
#include "oci/image.h"
#include "provision/loader.h"

/* This is the SbxRecipeFunc of a loader that builds. */
SbxImage *sbx_builder_run(const SbxLoader *loader, const SbxKit *kit, const char *recipe,
                          JsonObject *build_args, SbxImage **base, GError **error);
char *sbx_builder_dup_home(const SbxPaths *paths);
/* Returns NULL if there is no builder. */
SbxSandbox *sbx_builder_open(SbxClient *user);
