/* Every change that a sandbox makes to a shared folder comes through here first. */
#pragma once

#include "held/overlay.h"
#include "ipc/file-change.h"
#include "programs/keeper/target.h"

/* Returns 0 and sets the outcome, or else the errno value that the change fails with. */
int sbx_gate_admit(const SbxFileChange *change, SbxFileOutcome *outcome);
