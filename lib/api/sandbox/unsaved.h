/* Work in git that would go with a sandbox: finding it, and bringing it to the host. */
#pragma once

#include "state/record.h"
#include "workspace/worktree.h"

/* SBX_ERROR_IN_USE if removing the sandbox would lose work. It starts the sandbox if only that can
 * tell: for a clone, submodules or further worktrees. */
gboolean sbx_unsaved_check(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                           GError **error);

/* What removing a worktree of ours would lose, as a phrase, which may be empty. With `is_alone`,
 * what cannot be seen from the host counts too. */
char *sbx_unsaved_describe(const SbxWorktree *worktree, gboolean is_alone, const SbxGitJob *job,
                           GError **error);
gboolean sbx_unsaved_refuse(const char *sandbox, const char *work, GError **error);

/* Before a removal by force, these put unmerged commits under refs of the host. The first may start
 * the sandbox, and the second is for when it has stopped. */
gboolean sbx_unsaved_rescue_inside(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                                   GError **error);
gboolean sbx_unsaved_rescue(SbxClient *client, const SbxWorktree *worktree, GError **error);

/* Gives the host the Git LFS objects that only a clone has. */
gboolean sbx_unsaved_fetch_lfs(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                               GError **error);
