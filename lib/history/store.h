/* The history's folder in a home, which no sandbox can reach. docs/internals/formats.md lists what
 * is in it. */
#pragma once

#include "config/settings.h"

#define SBX_HISTORY_FILE_RUN "run.json"
#define SBX_HISTORY_FILE_JOURNAL "journal"
#define SBX_HISTORY_FILE_ROOT "root" /* in a folder of held files: the path that they are for */
#define SBX_HISTORY_RUNS "runs"
#define SBX_HISTORY_OBJECTS "objects"
#define SBX_HISTORY_HELD "held"

typedef struct {
    char *folder;
    guint64 max_size; /* bytes */
    gint64 max_age;   /* microseconds */
} SbxHistory;

/* Makes nothing. It fails for a newer format. If the home has been copied, it finds the folders
 * that the history is of by their paths. It also puts back the modes that a killed program had
 * lifted (base/loan.h). */
SbxHistory *sbx_history_open(const char *state, guint64 max_size_mib, guint64 max_age_ms,
                             GError **error);
SbxHistory *sbx_history_open_with(const SbxPaths *paths, const SbxSettings *settings,
                                  GError **error);
void sbx_history_free(SbxHistory *history);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxHistory, sbx_history_free)

/* Makes one of its folders, and returns its path. Sets errno on failure. */
char *sbx_history_make(const SbxHistory *history, const char *name);

char *sbx_history_dup_run_folder(const SbxHistory *history, guint id);
/* The ids of all runs, as guint, in no order. */
GArray *sbx_history_list_ids(const SbxHistory *history);
/* Whether a program still records the run in that folder. */
gboolean sbx_history_is_recording(const char *run_folder);
void sbx_history_remove_run(const char *run_folder);

/* Removes the oldest runs until the rest are within the bounds. Returns the bytes that this frees.
 */
guint64 sbx_history_trim(const SbxHistory *history, gboolean is_dry_run);
/* The same, unless it has been done in the last minutes. */
void sbx_history_trim_if_due(const SbxHistory *history);
/* The bytes that the runs and the held files take. */
guint64 sbx_history_measure(const SbxHistory *history);
