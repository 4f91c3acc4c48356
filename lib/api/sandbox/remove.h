/* Removing a sandbox, and what it has in a repository. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

#include "state/record.h"

typedef enum {
    SBX_REMOVE_IF_STOPPED,
    SBX_REMOVE_IF_IDLE,
    SBX_REMOVE_ANYWAY,
} SbxRemoval;

/* Fails as a removal without force would. A stopped sandbox that has to be asked stops again. */
gboolean sbx_sandbox_check_removal(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                                   GError **error);
gboolean sbx_sandbox_remove_internal(SbxSandbox *sandbox, SbxRemoval removal, SbxCancel *cancel,
                                     GError **error);
