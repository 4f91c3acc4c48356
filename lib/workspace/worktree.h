/* A worktree and its private git folder: see lib/data/git/worktree.sh. It is described by a JSON
 * object with "common", "admin", "tree" and "store", the last being a name in our state folder. */
#pragma once

#include "base/paths.h"
#include "base/report.h"
#include "base/scratch.h"
#include "config/json.h"
#include "ipc/child.h"
#include "workspace/repository.h"

#define SBX_WORKTREE_NOTICE "N: "
#define SBX_WORKTREE_FAILURE "E: "
#define SBX_WORKTREE_UNSAVED "U: "
#define SBX_WORKTREE_ASK_INSIDE "I: "
#define SBX_WORKTREE_TEMPORARY_STORE "store"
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

/* Makes one, which has "is_ours", and "new_branch" if that did not exist. With `guesses`, a new
 * branch starts at a remote's of that name. Until `lock` is closed, `prune` spares it. */
JsonObject *sbx_worktree_add(const SbxRepository *repository, const char *sandbox,
                             const char *branch, gboolean guesses, int *lock, const SbxGitJob *job,
                             GError **error);
gboolean sbx_worktree_remove(JsonObject *worktree, const SbxGitJob *job, GError **error);

/* Those that we made at least that long ago. Each also has "sandbox" and "branch". */
JsonArray *sbx_worktrees_list_made(const SbxPaths *paths, guint64 age_ms);

/* To be held from a check to the removal, or two branches could each pass for the other's copy. */
int sbx_worktrees_lock(const SbxGitJob *job, GError **error);

/* Whether its repository is still where it was. */
gboolean sbx_worktree_has_repository(JsonObject *worktree);
/* Whether that still has it as a worktree. */
gboolean sbx_worktree_is_known(JsonObject *worktree);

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

/* For the steps that need a repository alone. Its store is a folder in `scratch`. */
JsonObject *sbx_worktree_new_temporary(const char *common, SbxScratch **scratch,
                                       const SbxPaths *paths, GError **error);
