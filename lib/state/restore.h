/* Takes a VM's disks back to a snapshot. The notes of what has been done on those disks go back
 * with them. disks.json holds the notes until they are in place, so a kill at any point loses
 * nothing. */
#pragma once

#include <glib.h>

#include "vm/stack.h"

/* Makes the disks of `snapshot`, an entry of disks.json, the live ones, and saves. */
gboolean sbx_snapshots_go_to(SbxStacks *stacks, JsonObject *snapshot, SbxWait wait, GError **error);
/* Finishes that, in case it was interrupted. */
gboolean sbx_snapshots_settle(SbxStacks *stacks, GError **error);
