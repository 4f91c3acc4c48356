/* Finds the workspace that a folder is in, and the runs that a request means. */
#pragma once

#include "history/run.h"

typedef struct {
    const SbxHistory *history;
    char *top;        /* the workspace, or the folder itself if no sandbox has had it */
    GPtrArray *roots; /* every folder of these runs that is still there */
    GPtrArray *runs;  /* all of the home's, the one that was written last first */
    char *sandbox;    /* Only this sandbox's runs count, unless it is NULL. */
} SbxWorkspace;

/* `folder` is canonical. If `sandbox` has no run there, that of its latest run is taken. */
SbxWorkspace *sbx_workspace_find(const SbxHistory *history, const char *folder,
                                 const char *sandbox);
void sbx_workspace_free(SbxWorkspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxWorkspace, sbx_workspace_free)

/* Whether the run is one of the workspace's. If so, its journal has been read. */
gboolean sbx_workspace_has_run(SbxWorkspace *workspace, SbxRun *run);
/* Whether some step of it changed something, that has not been undone. */
gboolean sbx_run_is_in_effect(const SbxRun *run);

typedef enum {
    /* The latest command, and what has been applied or discarded since. */
    SBX_CHOOSE_TO_SHOW,
    SBX_CHOOSE_TO_UNDO,
    SBX_CHOOSE_TO_REDO,
} SbxChoice;

typedef struct {
    guint run;         /* the earliest that counts, or 0 */
    gint64 not_before; /* Unix microseconds */
    gboolean takes_all;
    gboolean reaches_command; /* An undo takes the runs that would be shown. */
} SbxSince;

/* Returns borrowed runs, the latest first: the latest one that is in effect, or else all that
 * count. An earlier try at the same undo or redo, which was killed, is among them. */
GPtrArray *sbx_workspace_choose(SbxWorkspace *workspace, SbxChoice choice, SbxSince since,
                                GError **error);
