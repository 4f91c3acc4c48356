/* What gate.c and rename.c share. A function that returns an int returns 0 or an errno value. */
#pragma once

#include "programs/keeper/gate.h"

/* Fails for a target that a rule refuses. One that is not the host's to change gets its outcome. */
int sbx_gate_check(SbxTarget *target, SbxFileOutcome *outcome);
/* Keeps the host's version of a path that is about to change. */
int sbx_gate_keep(const SbxTarget *target, SbxKeep why);

/* These lock and unlock the target's held files. The second returns `failure`. */
int sbx_gate_begin_held(const SbxTarget *target, SbxOverlay *overlay);
int sbx_gate_end_held(const SbxTarget *target, int failure);

/* Removes a folder of the host in which the sandbox sees nothing, with the files whose removal was
 * held. */
int sbx_gate_remove_emptied(const SbxOverlay *overlay, const char *path);
/* Whether something below the path is held because the user has chosen so. */
gboolean sbx_gate_has_chosen_holds(const SbxTarget *target);

int sbx_gate_admit_rename(const SbxFileChange *change, SbxFileOutcome *outcome);
