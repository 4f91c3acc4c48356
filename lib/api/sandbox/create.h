/* Making a sandbox from a spec, or finding the one that the spec describes. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* As sbx_sandbox_create(), but it also takes the spec of a proxy. */
SbxSandbox *sbx_sandbox_create_internal(SbxClient *client, const SbxSpec *spec, guint32 flags,
                                        SbxCancel *cancel, GError **error);
