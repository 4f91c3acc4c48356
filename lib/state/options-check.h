/* The checks of a sandbox's options that no single setter can make. */
#pragma once

#include <glib.h>

#include "base/paths.h"
#include "state/options.h"

#define SBX_PROCESS_HAS_NO_IMAGE "a process sandbox has no image or kits; a VM can"

gboolean sbx_options_check(const SbxOptions *options, const SbxPaths *paths, GError **error);
/* Fails if managed settings fix the allowed hosts. `subject` is what was to be allowed. */
gboolean sbx_options_check_may_allow(const SbxOptions *options, const char *subject,
                                     GError **error);
