/* Takes runs back. An undo is a run itself, so a redo is the undo of an undo, and one that is
 * killed can be tried again. */
#pragma once

#include "history/chains.h"

/* Decides what becomes of each chain that is chosen. It also chooses the rest of a git folder, and
 * the folders that a chosen path needs. Unless `forces`, what the host has changed since stays. */
void sbx_undo_plan(GPtrArray *chains, gboolean forces);

/* Carries the plan out. A path that cannot be written gets an obstacle, and is no failure. */
gboolean sbx_undo_perform(SbxWorkspace *workspace, SbxRunKind kind, const GPtrArray *runs,
                          GPtrArray *chains, SbxWait wait, GError **error);
