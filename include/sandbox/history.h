/* What sandboxes have changed in your folders, and the files that are held back from the host. The
 * history belongs to a workspace, and outlasts its sandboxes. All of this exists since 0.2.
 *
 * A run is one command or job that changed something, or one use of undo, redo, apply or discard.
 */
#ifndef SANDBOX_HISTORY_H
#define SANDBOX_HISTORY_H

#include <sandbox/lifecycle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Which runs and paths a call is about. At first, that is all paths of the latest run. */
typedef struct SbxSelection SbxSelection;

/* `folder` is a workspace or a folder in one; NULL means the current one. */
/* Free with sbx_selection_free(). Fails with NULL. Any thread. */
SbxSelection *sbx_selection_new(const char *folder, SbxError **error);

/* The sandbox's workspace, and only that sandbox's runs. */
/* Free with sbx_selection_free(). Fails with NULL. Any thread. */
SbxSelection *sbx_selection_new_for_sandbox(SbxSandbox *sandbox, SbxError **error);

/* The same, with all of its runs since that snapshot, or for NULL since the newest. */
/* Free with sbx_selection_free(). Fails with NULL. Any thread. */
SbxSelection *sbx_selection_new_for_snapshot(SbxSandbox *sandbox, const char *name,
                                             SbxError **error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_selection_free(SbxSelection *selection);

/* Narrows it to files and folders. A relative path starts at the selection's folder. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_selection_add_path(SbxSelection *selection, const char *path, SbxError **error);

/* Only the runs of that sandbox, which may be gone. Those of `sbx wrap` have the name "wrap". */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_selection_set_sandbox(SbxSelection *selection, const char *name, SbxError **error);

/* That run and all later ones. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_selection_set_since(SbxSelection *selection, uint32_t run, SbxError **error);

/* Values never change. */
typedef enum {
    SBX_CHANGE_ADDED = 1,
    SBX_CHANGE_MODIFIED = 2,
    SBX_CHANGE_DELETED = 3
} SbxChangeKind;

/* Values never change. */
typedef enum {
    SBX_CHANGE_IS_HELD = 1,
    SBX_CHANGE_HAS_CONFLICT = 2, /* The host has changed the file since it was held. */
    SBX_CHANGE_IS_LEFT = 4,      /* The call has not done all that it was to do with it. */
    SBX_CHANGE_IS_FOLDER = 8,
    SBX_CHANGE_IS_UNKEPT = 16, /* It is a rebuildable folder, and its old state was not kept. */
    /* It stands for `count` changes in a git folder, a dependency folder or another shared folder.
     */
    SBX_CHANGE_IS_SUMMARY = 32
} SbxChangeFlags;

/* The library owns it, and later versions add fields at its end. A sandbox has chosen the paths, so
 * they may hold any bytes: pass them through sbx_escape() before you show them. */
typedef struct {
    const char *path; /* from the workspace, or absolute if it is outside */
    SbxChangeKind kind;
    uint32_t flags;
    uint64_t count;
    const char *note; /* why it is left or unkept, or what it sums up; or NULL */
} SbxChange;

/* A list of them, in the order of their paths. */
typedef struct SbxChanges SbxChanges;

/* Keeps no argument. Cannot fail. Any thread. */
size_t sbx_changes_count(const SbxChanges *changes);

/* Returns NULL past the end. */
/* The result is borrowed. Cannot fail. Any thread. */
const SbxChange *sbx_changes_get(const SbxChanges *changes, size_t index);

/* One change from sbx_history_diff() as a unified diff, which is safe for a terminal. It is empty
 * for a folder. */
/* Free with sbx_free(). Fails with NULL. One thread per object. */
char *sbx_changes_read_patch(SbxChanges *changes, size_t index, SbxCancel *cancel,
                             SbxError **error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_changes_free(SbxChanges *changes);

/* Values never change. */
typedef enum {
    SBX_HISTORY_FORCE = 1,    /* Overwrite what the host has changed since. */
    SBX_HISTORY_DRY_RUN = 2,  /* Only say what would be done. */
    SBX_HISTORY_SUMMARIZE = 4 /* A dependency folder is one change, as a git folder always is. */
} SbxHistoryFlags;

/* What the runs did, and all that is held. It takes only SBX_HISTORY_SUMMARIZE. */
/* Free with sbx_changes_free(). Fails with NULL. Any thread. */
SbxChanges *sbx_history_diff(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **error);

/* Takes the runs back, in all of their shared folders. Returns what that does to each path. A path
 * that the host has changed since is left, and that is no failure. A call that is cancelled or
 * killed can be made again. */
/* Free with sbx_changes_free(). Fails with NULL. Any thread. */
SbxChanges *sbx_history_undo(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **error);

/* Takes the latest undo back, in the same way. */
/* Free with sbx_changes_free(). Fails with NULL. Any thread. */
SbxChanges *sbx_history_redo(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **error);

/* Gives the host the held files at the selection's paths, or without paths all of them. */
/* Free with sbx_changes_free(). Fails with NULL. Any thread. */
SbxChanges *sbx_history_apply(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                              SbxCancel *cancel, SbxError **error);

/* Drops them, so that sandboxes see the host's files again. */
/* Free with sbx_changes_free(). Fails with NULL. Any thread. */
SbxChanges *sbx_history_discard(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                                SbxCancel *cancel, SbxError **error);

/* Values never change. */
typedef enum {
    SBX_RUN_COMMAND = 1,
    SBX_RUN_APPLY = 2,
    SBX_RUN_DISCARD = 3,
    SBX_RUN_UNDO = 4,
    SBX_RUN_REDO = 5
} SbxRunKind;

/* The library owns it, and later versions add fields at its end. */
typedef struct {
    uint32_t id;
    SbxRunKind kind;
    const char *sandbox; /* the one that it ran in or was meant for, or NULL */
    const char *program; /* NULL unless it is a command */
    int64_t time;        /* of its first change, in Unix seconds */
    /* These count files outside git folders. */
    uint64_t added;
    uint64_t modified;
    uint64_t deleted;
    uint64_t held;
    bool has_git_changes;
    bool is_undone; /* wholly */
} SbxPastRun;

typedef struct SbxPastRuns SbxPastRuns;

/* All runs of the selection's workspace and sandbox, the latest first. */
/* Free with sbx_past_runs_free(). Fails with NULL. Any thread. */
SbxPastRuns *sbx_history_list(SbxClient *client, const SbxSelection *selection, SbxCancel *cancel,
                              SbxError **error);

/* Keeps no argument. Cannot fail. Any thread. */
size_t sbx_past_runs_count(const SbxPastRuns *runs);

/* Returns NULL past the end. */
/* The result is borrowed. Cannot fail. Any thread. */
const SbxPastRun *sbx_past_runs_get(const SbxPastRuns *runs, size_t index);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_past_runs_free(SbxPastRuns *runs);

#ifdef __cplusplus
}
#endif

#endif
