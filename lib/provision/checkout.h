/* Sets up and takes down a sandbox's place in a repository: a branch with its worktree, a clone, or
 * a private git folder for a worktree that the user made. */
#pragma once

#include "client/handle.h"
#include "workspace/worktree.h"

#define SBX_CLONE_SOURCE "/run/sandbox/source"

/* Sets up the checkout of a new sandbox, and changes its first mount. `lock` may get a descriptor,
 * which is to stay open until the sandbox is in place. */
gboolean sbx_checkout_make(SbxClient *client, SbxRecord *record, int *lock, SbxCancel *cancel,
                           GError **error);
/* Fails if a share that was added would let a branch write the whole repository. */
gboolean sbx_checkout_check_mounts(const SbxRecord *record, GError **error);
/* Call this once the sandbox has its name. */
gboolean sbx_checkout_announce(SbxClient *client, const SbxRecord *record, SbxCancel *cancel,
                               GError **error);
/* Adds a clone's remote again, since its repository may have been replaced. A failure is only a
 * notice. */
void sbx_checkout_restore_remote(SbxClient *client, const SbxRecord *record, SbxCancel *cancel);
gboolean sbx_checkout_remove(SbxClient *client, const SbxRecord *record, gboolean was_announced,
                             GError **error);

/* Brings the branch in step, both ways. A failure is a notice. */
void sbx_checkout_sync(SbxClient *client, const SbxRecord *record, SbxCancel *cancel);

/* The first fails if its repository has moved or gone, and the second also if its worktree has. */
gboolean sbx_checkout_check_repository(const SbxRecord *record, SbxErrorCode code, GError **error);
gboolean sbx_checkout_check_place(const SbxRecord *record, GError **error);

/* The name of a sandbox that works in that folder, or NULL. `except` may be NULL. */
char *sbx_checkout_find_user(SbxClient *client, const char *tree, const char *except);

SbxGitJob sbx_git_job_new(SbxClient *client, SbxSetting timeout, SbxCancel *cancel);

/* Adds the steps that make its clone, if it has one. */
void sbx_checkout_plan_clone(const SbxRecord *record);
