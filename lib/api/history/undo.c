/* Undo and redo. */
#include "history/undo.h"
#include "api/history/review.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "client/client.h"
#include "held/stage.h"

enum {
    LOCK_TIMEOUT_MS = 60000,
    KNOWN_FLAGS = SBX_HISTORY_FORCE | SBX_HISTORY_DRY_RUN | SBX_HISTORY_SUMMARIZE,
};

static gboolean has_private_chain(const SbxChanges *self, const SbxWorkRoot *root)
{
    for (guint i = 0; i < self->chains->len; i++) {
        const SbxChain *chain = self->chains->pdata[i];
        if (chain->site.is_private && chain->site.root == root)
            return TRUE;
    }
    return FALSE;
}

/* The locks last until the list is freed, or until they are given up below. */
static gboolean seize_holds(const SbxChanges *self, gboolean is_dry, SbxWait wait, GError **error)
{
    for (guint i = 0; i < self->holds->len; i++) {
        SbxHolds *holds = self->holds->pdata[i];
        if (holds->fd < 0 && !has_private_chain(self, holds->root))
            continue;
        if (!sbx_holds_lock(holds, wait, error))
            return FALSE;
        if (!is_dry && !sbx_unstage_all(holds))
            return sbx_fail_errno(error, "cannot put back what is set aside in %s",
                                  holds->root->path);
    }
    return TRUE;
}

static void release_holds(const SbxChanges *self)
{
    for (guint i = 0; i < self->holds->len; i++) {
        SbxHolds *holds = self->holds->pdata[i];
        for (guint j = 0; j < self->chains->len; j++) {
            const SbxChain *chain = self->chains->pdata[j];
            if (chain->needs_work && chain->site.is_private && chain->site.root == holds->root)
                sbx_holds_announce(holds, chain->site.path);
        }
        sbx_holds_unlock(holds);
    }
}

static void add_rows(SbxChanges *self)
{
    g_hash_table_remove_all(self->summaries);
    g_ptr_array_set_size(self->rows, 0);
    for (guint i = 0; i < self->chains->len; i++) {
        const SbxChain *chain = self->chains->pdata[i];
        const SbxRunStep *first = sbx_chain_get_step(chain, chain->first);
        gboolean is_left = chain->obstacle && !chain->is_unkept;
        if (!chain->is_chosen ||
            !(chain->is_unkept || is_left || (chain->differs && !chain->is_spared)))
            continue;
        SbxRow *row = sbx_changes_add_chain(self, i, chain->mode_found, first->before.stamp.mode,
                                            (is_left ? SBX_CHANGE_IS_LEFT : 0) |
                                                (chain->site.is_private ? SBX_CHANGE_IS_HELD : 0));
        if (row)
            row->chain = NULL;
        if (row && is_left)
            row->change.note = chain->obstacle;
    }
}

/* Two at once would take back the same run. */
static int lock_undoing(SbxClient *client, SbxWait wait, GError **error)
{
    g_autofree char *path = g_build_filename(client->paths->state, "history", "undo.lock", NULL);
    return mknod(path, S_IFREG | 0600, 0) == 0 || errno == EEXIST ? sbx_lock_take(path, wait, error)
                                                                  : -1;
}

static SbxChanges *take_back(SbxClient *client, const SbxSelection *selection, SbxRunKind kind,
                             guint32 flags, SbxCancel *cancel, GError **error)
{
    SbxWait wait = sbx_wait_for(cancel, LOCK_TIMEOUT_MS);
    gboolean is_dry = (flags & SBX_HISTORY_DRY_RUN) != 0;
    /* The runs are read under the lock, which must not be made in a later release's history. */
    g_autoptr(SbxHistory) known = sbx_check_flags(flags, KNOWN_FLAGS, error)
                                      ? sbx_history_open(client->paths->state, 0, 0, error)
                                      : NULL;
    sbx_autofd int lock = known ? lock_undoing(client, wait, error) : -1;
    g_autoptr(SbxChanges) self = *error ? NULL : sbx_changes_new(client, selection, flags, error);
    if (!self ||
        !sbx_changes_choose(self, selection,
                            kind == SBX_RUN_UNDO ? SBX_CHOOSE_TO_UNDO : SBX_CHOOSE_TO_REDO,
                            error) ||
        !seize_holds(self, is_dry, wait, error))
        return NULL;
    sbx_undo_plan(self->chains, (flags & SBX_HISTORY_FORCE) != 0);
    add_rows(self);
    gboolean is_done =
        sbx_changes_check_paths(self, selection, "has no change to take back in that run", error) &&
        (is_dry || self->runs->len == 0 ||
         sbx_undo_perform(self->workspace, kind, self->runs, self->chains,
                          sbx_wait_unlimited(cancel), error));
    release_holds(self);
    add_rows(self);
    return is_done ? sbx_changes_finish(&self) : NULL;
}

SbxChanges *sbx_history_undo(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return take_back(client, selection, SBX_RUN_UNDO, flags, cancel, error);
}

SbxChanges *sbx_history_redo(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                             SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return take_back(client, selection, SBX_RUN_REDO, flags, cancel, error);
}
