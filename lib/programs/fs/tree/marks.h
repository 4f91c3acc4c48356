/* The paths that the supervisor has marked, since the host may replace what is there. */
#pragma once

#include "programs/fs/tree/nodes.h"

typedef enum {
    /* Linux drops the mount that hides a file when the host replaces it. The guest is kept away
     * from the name until the supervisor has covered it again. */
    SBX_FS_HIDDEN,
    /* The guest has mounted this file's node, so the node must stand for each file that follows. */
    SBX_FS_SHARED_FILE,
    SBX_FS_MARKS,
} SbxFsMark;

void sbx_fs_marks_add(SbxFsMark mark, const char *const *paths);
void sbx_fs_marks_clear(void);
gboolean sbx_fs_has_mark(const SbxFsNode *folder, const char *name, SbxFsMark mark);
