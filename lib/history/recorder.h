/* Writes a run's history. Each path's version is kept before its first change. Soon after a change,
 * the path is sealed: its new version is noted, so that a later one is known to be someone else's.
 */
#pragma once

#include "history/aliases.h"
#include "history/run.h"

typedef struct SbxRecorder SbxRecorder;

/* Nothing is stored until something is kept. It copies `info`, and borrows the rest. */
SbxRecorder *sbx_recorder_new(const SbxHistory *history, const SbxRunInfo *info,
                              const GPtrArray *roots);
/* Seals every path. A run that came to nothing is removed. */
void sbx_recorder_free(SbxRecorder *recorder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRecorder, sbx_recorder_free)

typedef enum {
    SBX_KEEP_FOR_WRITE,   /* Its content or its times may change. */
    SBX_KEEP_FOR_MODE,    /* Only other attributes may change. */
    SBX_KEEP_FOR_MOVE,    /* It gets another name, and stays as it is. */
    SBX_KEEP_FOR_REMOVAL, /* It is removed or replaced. */
    SBX_KEEP_AS_ABSENT,   /* What is there is only a placeholder of ours. */
} SbxKeep;

/* Call this before each change. It returns 0, or the errno value that the change must fail with:
 * EDQUOT if the run has used all the room that the history has. `recorder` may be NULL. */
int sbx_recorder_keep(SbxRecorder *recorder, const SbxSite *site, SbxKeep why);
/* The same for a path and for all below it. */
int sbx_recorder_keep_tree(SbxRecorder *recorder, const SbxSite *site, SbxKeep why);
SbxAliases *sbx_recorder_get_aliases(const SbxRecorder *recorder);

typedef enum {
    SBX_SEAL_EARLIER, /* what was kept before the last call of this function */
    SBX_SEAL_CLOSED,  /* all that has just been changed, unless it is still open for writing */
    SBX_SEAL_POLL,    /* also what was open then, and is not now */
    SBX_SEAL_ALL,     /* also what is still open, which is then polled further */
} SbxSeal;

void sbx_recorder_seal(SbxRecorder *recorder, SbxSeal what);
/* How many files it waits to see closed. */
guint sbx_recorder_count_open(const SbxRecorder *recorder);
/* Another run is about to change the path, so this one is done with it. */
void sbx_recorder_hand_over(SbxRecorder *recorder, const SbxSite *site);

typedef struct {
    guint id; /* 0 if nothing has been stored */
    guint files;
    gboolean has_git_changes;
    gboolean has_changes;
} SbxRunSummary;

SbxRunSummary sbx_recorder_sum_up(const SbxRecorder *recorder);

/* These two are for an undo or a redo, and set errno on failure. */
gboolean sbx_recorder_note_undone(SbxRecorder *recorder, const SbxRunStep *step);
gboolean sbx_recorder_note_end(SbxRecorder *recorder);
