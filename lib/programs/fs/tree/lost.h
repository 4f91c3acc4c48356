/* A folder is lost when the host moves it to a place that the guest has not looked at. No event
 * names that place, so the server searches the folder's mount for it. */
#pragma once

#include "programs/fs/tree/nodes.h"

/* Returns TRUE if the node was in a lost folder, and now has a path again. Each lost folder is
 * searched for once. */
gboolean sbx_fs_find_lost(SbxFsNode *node);
/* The same, unless searches have lately taken much time. Use it when no program waits. */
gboolean sbx_fs_find_lost_if_cheap(SbxFsNode *node);
