/* A sandbox's place in a repository. A spec's `git` has "origin", the folder that was given, and
 * "common". If it has a private git folder, it is also a worktree as in workspace/worktree.h. */
#pragma once

#include "client/handle.h"
#include "workspace/worktree.h"

#define SBX_AUTO_BRANCH "auto"
#define SBX_CLONE_SOURCE "/run/sandbox/source"

static inline gboolean sbx_spec_has_private_git(const SbxSpec *spec)
{
    return sbx_json_get_string(spec->git, "store") != NULL;
}

/* The folder that it was made for, or NULL. */
const char *sbx_spec_get_origin(const SbxSpec *spec);

/* For a new sandbox's own spec. Changes its first mount. `lock` may get a descriptor, which is to
 * stay open until the sandbox is in place. */
gboolean sbx_checkout_make(SbxClient *client, SbxSpec *spec, int *lock, SbxCancel *cancel,
                           GError **error);
/* Once the sandbox has its name. */
gboolean sbx_checkout_announce(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel,
                               GError **error);
/* For a clone, whose repository may have been replaced. A failure is a notice. */
void sbx_checkout_restore_remote(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel);
gboolean sbx_checkout_remove(SbxClient *client, const SbxSpec *spec, gboolean was_announced,
                             GError **error);

/* Brings the branch in step, both ways. A failure is a notice. */
void sbx_checkout_sync(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel);

/* The first fails if its repository has moved or gone, and the second also if its worktree has. */
gboolean sbx_checkout_check_repository(const SbxSpec *spec, SbxErrorCode code, GError **error);
gboolean sbx_checkout_check_place(const SbxSpec *spec, GError **error);

/* The name of a sandbox that works in that folder, or NULL. `except` may be NULL. */
char *sbx_checkout_find_user(SbxClient *client, const char *tree, const char *except);

/* The Git LFS objects of its repository, or NULL. */
char *sbx_checkout_dup_lfs_folder(const SbxSpec *spec);

SbxGitJob sbx_git_job_new(SbxClient *client, SbxSetting timeout, SbxCancel *cancel);

/* Adds the steps that make its clone, if it has one. */
void sbx_checkout_plan_clone(const SbxSpec *spec);

/* In ssh-setup.c: a shell command that runs sbx-bridge for that home. */
char *sbx_bridge_dup_command(const SbxPaths *paths, GError **error);
