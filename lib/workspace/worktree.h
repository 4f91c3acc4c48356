/* A worktree and its private git folder. lib/data/git/worktree.sh tells how the two work. */
#pragma once

#include "base/paths.h"
#include "base/report.h"
#include "base/scratch.h"
#include "ipc/child.h"
#include "workspace/repository.h"
#include <json-glib/json-glib.h>

#define SBX_WORKTREE_NOTICE "N: "
#define SBX_WORKTREE_FAILURE "E: "
#define SBX_WORKTREE_UNSAVED "U: "
#define SBX_WORKTREE_ASK_INSIDE "I: "
#define SBX_WORKTREE_TEMPORARY_STORE "store"
/* What the script is told. */
#define SBX_WORKTREE_VARIABLES "COMMON ADMIN TREE IGNORE_FILE STORE"

/* A sandbox's place in a repository. A clone has only `common`. */
typedef struct {
    char *common;     /* the repository's git folder */
    char *admin;      /* the worktree's folder within that */
    char *tree;       /* its files */
    char *store;      /* the name, in our state folder, of what holds its private git folder */
    gboolean is_ours; /* We made the worktree. */
    char *new_branch; /* the branch that we made with it, or NULL */
    char *origin;     /* the folder that the user gave for a worktree of ours */
    char *maker;      /* the sandbox that it was made for; only sbx_worktrees_list_made() sets it */
} SbxWorktree;

SbxWorktree *sbx_worktree_new(const char *common);
/* Returns NULL if a field is missing. */
SbxWorktree *sbx_worktree_load(JsonObject *stored);
JsonObject *sbx_worktree_save(const SbxWorktree *worktree);
void sbx_worktree_free(SbxWorktree *worktree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxWorktree, sbx_worktree_free)

typedef struct {
    const SbxPaths *paths;
    const SbxReporter *reporter;
    SbxWait wait;
    const char *ignore_file; /* the user's, for the step "unsaved"; or NULL */
} SbxGitJob;

/* Adopts a linked worktree that exists already. */
SbxWorktree *sbx_worktree_adopt(const SbxRepository *repository, const SbxGitJob *job,
                                GError **error);

/* Makes a worktree, and the branch if that does not exist. With `guesses`, a new
 * branch starts at a remote's of that name. Until `lock` is closed, `prune` spares it. */
SbxWorktree *sbx_worktree_add(const SbxRepository *repository, const char *sandbox,
                              const char *branch, gboolean guesses, int *lock, const SbxGitJob *job,
                              GError **error);
gboolean sbx_worktree_remove(const SbxWorktree *worktree, const SbxGitJob *job, GError **error);

/* Returns the worktrees that we made at least that long ago. */
GPtrArray *sbx_worktrees_list_made(const SbxPaths *paths, guint64 age_ms);

/* Hold this lock from a check until the removal, or two branches could each pass for the other's
 * copy. */
int sbx_worktrees_lock(const SbxGitJob *job, GError **error);

/* Whether its repository is still where it was. */
gboolean sbx_worktree_has_repository(const SbxWorktree *worktree);
/* Whether that still has it as a worktree. */
gboolean sbx_worktree_is_known(const SbxWorktree *worktree);

/* Passes on notices, and returns the other lines. `argument` may be NULL. */
GPtrArray *sbx_worktree_run(const SbxWorktree *worktree, const char *step, const char *argument,
                            const SbxGitJob *job, GError **error);
/* Prepares a step for a caller that runs it by other means. */
SbxLaunch *sbx_worktree_launch(const SbxWorktree *worktree, const SbxPaths *paths, const char *step,
                               GError **error);

/* Fails if a newer release keeps it. */
gboolean sbx_worktree_check_format(const SbxWorktree *worktree, const SbxPaths *paths,
                                   GError **error);
char *sbx_worktree_dup_private_folder(const SbxWorktree *worktree, const SbxPaths *paths);

/* This worktree is for the steps that need only a repository. Its private folder is in `scratch`.
 */
SbxWorktree *sbx_worktree_new_temporary(const char *common, SbxScratch **scratch,
                                        const SbxPaths *paths, GError **error);
/* Returns the folder of its repository's Git LFS objects, or NULL. */
char *sbx_worktree_dup_lfs_folder(const SbxWorktree *worktree);
