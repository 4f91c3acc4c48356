/* A worktree and its private git folder: see lib/data/git/worktree.sh. It is described by a JSON
 * object with "common", "admin", "tree" and "store", the last being a name in our state folder. */
#pragma once

#include "core/child.h"
#include "core/json.h"
#include "core/paths.h"
#include "core/report.h"
#include "workspace/repository.h"

#define SBX_WORKTREE_NOTICE "N: "
#define SBX_WORKTREE_FAILURE "E: "
#define SBX_WORKTREE_UNSAVED "U: "
/* What the script is told. */
#define SBX_WORKTREE_VARIABLES "COMMON ADMIN TREE IGNORE_FILE STORE"

typedef struct {
    const SbxPaths *paths;
    const SbxReporter *reporter;
    SbxWait wait;
} SbxGitJob;

/* For a linked worktree that exists. */
JsonObject *sbx_worktree_adopt(const SbxRepository *repository, const SbxGitJob *job,
                               GError **error);

/* Makes one, which has "is_ours", and "new_branch" if that did not exist. */
JsonObject *sbx_worktree_add(const SbxRepository *repository, const char *sandbox,
                             const char *branch, const SbxGitJob *job, GError **error);
gboolean sbx_worktree_remove(JsonObject *worktree, const SbxGitJob *job, GError **error);

/* Passes on notices, and returns the other lines. `argument` may be NULL. */
GPtrArray *sbx_worktree_run(JsonObject *worktree, const char *step, const char *argument,
                            const SbxGitJob *job, GError **error);
/* For running a step by other means. */
SbxLaunch *sbx_worktree_launch(JsonObject *worktree, const SbxPaths *paths, const char *step,
                               GError **error);
/* Whether these are the arguments of such a launch. */
gboolean sbx_worktree_is_script(const char *const *argv);

/* Fails if a newer release keeps it. */
gboolean sbx_worktree_check_format(JsonObject *worktree, const SbxPaths *paths, GError **error);
char *sbx_worktree_dup_private_folder(JsonObject *worktree, const SbxPaths *paths);

/* Each ref's tip in a repository, with a '^' before it. */
GPtrArray *sbx_repository_list_tips(const char *common, const SbxGitJob *job, GError **error);
