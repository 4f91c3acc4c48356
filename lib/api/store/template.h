/* Makes an image of what a sandbox's disk holds. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

#include "oci/image.h"
#include "provision/loader.h"

/* `flags` are SbxSaveFlags. */
SbxImage *sbx_template_make(const SbxLoader *loader, SbxSandbox *sandbox, guint32 flags,
                            GError **error);
