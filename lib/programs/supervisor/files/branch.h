/* Brings a worktree's branch back from the private git folder. */
#pragma once

#include <glib.h>

typedef struct SbxBranchSync SbxBranchSync;

/* Calls `done`, which must free it. NULL if there is nothing to wait for. */
SbxBranchSync *sbx_branch_begin_sync(GSourceOnceFunc done, void *data);
/* One that has not ended goes on. */
void sbx_branch_sync_free(SbxBranchSync *sync);

/* After this call, the branch is also synced every few seconds while commands run. */
void sbx_branch_follow(void);
/* Call this once the jail has ended. */
void sbx_branch_finish(void);
