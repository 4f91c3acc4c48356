/* A run, as it is read back: one command or job, or one use of undo, redo, apply or discard. */
#pragma once

#include <sandbox/history.h>

#include "history/root.h"
#include "history/store.h"
#include "history/version.h"

/* What is known of a run when it begins. */
typedef struct {
    SbxRunKind kind;
    char *sandbox; /* or NULL */
    char *program; /* or NULL */
    gint64 time;   /* Unix microseconds */
    /* These hold the ids of runs, as guint, and may be NULL. */
    GArray *targets;   /* those that it takes back */
    GArray *continues; /* earlier tries at that, which were killed */
} SbxRunInfo;

typedef struct SbxRun SbxRun;

/* A run's changes to one path, during which nobody else changed it. */
typedef struct {
    SbxRun *run;
    guint number;
    SbxSite site; /* Its root is NULL if that folder is gone. */
    gint64 began_at;
    gint64 touched_at;
    SbxVersion before;
    SbxVersion after;
    gboolean is_sealed; /* `after` is known. */
    gboolean is_same;
    gboolean is_unkept; /* It is in a folder that cannot be taken back, or it names that folder. */
    gboolean names_unkept;
    gboolean is_undone;
} SbxRunStep;

/* A step that an undo or a redo has taken back. */
typedef struct {
    guint run;
    guint step;
    SbxSite site;
} SbxUndoneStep;

struct SbxRun {
    guint id;
    char *folder;
    SbxRunInfo info;
    GPtrArray *keys; /* of its roots, the workspace first */
    GPtrArray *paths;
    gint64 written_at; /* Unix nanoseconds */
    /* sbx_run_read_journal() fills the rest. */
    GPtrArray *roots; /* borrowed, and NULL for one that is gone */
    GBytes *journal;
    GPtrArray *steps;
    GArray *undone;
    gboolean has_ended;
    gboolean is_recording;
};

const char *sbx_run_kind_get_name(SbxRunKind kind);

/* Makes the folder of a new run, and returns its journal, locked. Sets errno on failure. */
int sbx_run_create(const SbxHistory *history, const SbxRunInfo *info, const GPtrArray *roots,
                   guint *id);

/* Returns NULL for what is no whole run. */
SbxRun *sbx_run_load(const SbxHistory *history, guint id);
/* `known` has the SbxWorkRoot of each folder that has been found. More are added by their paths. */
void sbx_run_read_journal(SbxRun *run, GPtrArray *known);
void sbx_run_free(SbxRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRun, sbx_run_free)

gboolean sbx_ids_contain(const GArray *ids, guint id);
/* Whether it changed something that an undo could still take back, or that was not kept. */
gboolean sbx_run_step_is_in_effect(const SbxRunStep *step);
