/* What the calls on the history share: the selected workspace, and the list that they return. */
#pragma once

#include <sandbox/history.h>

#include "held/store.h"
#include "history/chains.h"

struct SbxSelection {
    char *folder;
    char *sandbox;
    GPtrArray *paths; /* Each is given twice: as it was spelled, and with its folder resolved. */
    SbxSince since;
};

typedef struct {
    SbxChange change;
    char *whole; /* the absolute path */
    /* A patch comes from the chain, or else from the held file. */
    const SbxChain *chain;
    const SbxHolds *holds;
    char *relative;
} SbxRow;

struct SbxChanges {
    SbxHistory *history;
    gboolean keeps_history;
    SbxWorkspace *workspace;
    GPtrArray *runs;
    GPtrArray *chains;
    GPtrArray *holds; /* of the workspace, and of the other roots of the runs */
    GPtrArray *rows;
    GHashTable *summaries; /* their rows, by note and path */
    gboolean summarizes;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxChanges, sbx_changes_free)

/* Finds the workspace, and chooses no runs yet. */
SbxChanges *sbx_changes_new(SbxClient *client, const SbxSelection *selection, guint32 flags,
                            GError **error);
/* Chooses the runs and their chains, and opens the held files. */
gboolean sbx_changes_choose(SbxChanges *changes, const SbxSelection *selection, SbxChoice choice,
                            GError **error);

gboolean sbx_selection_has_path(const SbxSelection *selection, const char *whole);
/* Fails, with `what` as the reason, for a path that none of the rows is at, above or below. */
gboolean sbx_changes_check_paths(const SbxChanges *changes, const SbxSelection *selection,
                                 const char *what, GError **error);

/* The modes are those before and after. It returns the row. */
SbxRow *sbx_changes_add(SbxChanges *changes, const char *whole, guint32 old_mode, guint32 new_mode,
                        guint32 flags);
/* Counts a change in the row of the first `length` bytes of its path. */
SbxRow *sbx_changes_sum_up(SbxChanges *changes, const char *whole, gsize length, const char *note,
                           guint32 flags);
/* Adds the chain at that index as a row or to a summary, and returns that, or else NULL. */
SbxRow *sbx_changes_add_chain(SbxChanges *changes, guint index, guint32 old_mode, guint32 new_mode,
                              guint32 flags);
/* Adds a held path, or for a removed folder the files in it. */
void sbx_changes_add_held(SbxChanges *changes, const SbxHolds *holds, const char *relative,
                          guint32 flags, const char *note);
/* Sorts the rows, and returns the list. */
SbxChanges *sbx_changes_finish(SbxChanges **changes);

/* Lists as SbxFound what is held in one root at the selection's paths. */
GArray *sbx_selection_list_held(const SbxSelection *selection, const SbxChanges *changes,
                                const SbxHolds *holds);
