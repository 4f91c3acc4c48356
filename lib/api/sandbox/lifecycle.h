/* Stopping a sandbox. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

typedef enum {
    SBX_STOP_ORDERLY = 0,
    SBX_STOP_IF_IDLE = 1 << 0,   /* Fail if a command runs. */
    SBX_STOP_CUT_POWER = 1 << 1, /* Flush no disk. */
    SBX_STOP_FORCED = 1 << 2,    /* Cut the power, and kill a supervisor that does not answer. */
} SbxStopFlags;

/* Succeeds if the sandbox is stopped already. */
gboolean sbx_sandbox_stop_internal(const SbxSandbox *sandbox, SbxStopFlags flags, SbxCancel *cancel,
                                   GError **error);
