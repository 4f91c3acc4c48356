/* Applying and discarding held files. */
#include "api/history/review.h"
#include "base/error.h"
#include "held/listing.h"
#include "held/overlay.h"
#include "held/seen.h"

enum {
    LOCK_TIMEOUT_MS = 60000,
    KNOWN_FLAGS = SBX_HISTORY_FORCE | SBX_HISTORY_DRY_RUN | SBX_HISTORY_SUMMARIZE,
};

typedef struct {
    SbxChanges *changes;
    const SbxSelection *selection;
    SbxRunKind kind;
    guint32 flags;
} Request;

/* Without an overlay, it only adds the rows. */
static gboolean settle(const Request *request, SbxHolds *holds, const SbxOverlay *overlay,
                       SbxWait wait, GError **error)
{
    g_autoptr(GArray) held = sbx_selection_list_held(request->selection, request->changes, holds);
    for (guint i = 0; i < held->len; i++) {
        const char *path = g_array_index(held, SbxFound, i).path;
        gboolean is_moot = sbx_holds_is_moot(holds, path);
        gboolean applies = request->kind == SBX_RUN_APPLY && !is_moot;
        gboolean checks = applies && !(request->flags & SBX_HISTORY_FORCE);
        gboolean has_conflict = checks && sbx_holds_has_conflict(holds, path);
        gboolean is_left = has_conflict || (checks && sbx_holds_differs_from_seen(holds, path));
        if (!overlay && !is_moot)
            sbx_changes_add_held(request->changes, holds, path,
                                 (is_left ? SBX_CHANGE_IS_HELD | SBX_CHANGE_IS_LEFT : 0) |
                                     (has_conflict ? SBX_CHANGE_HAS_CONFLICT : 0),
                                 has_conflict ? "the host has changed it since it was held"
                                 : is_left    ? "it has changed since its diff was last shown"
                                              : NULL);
        if (!sbx_wait_check(wait, error))
            return FALSE;
        errno = overlay && !is_left ? (applies ? sbx_overlay_apply
                                               : sbx_overlay_discard_with_folders)(overlay, path)
                                    : 0;
        if (errno)
            return sbx_fail_errno(error, "cannot %s %s/%s", sbx_run_kind_get_name(request->kind),
                                  holds->root->path, path);
    }
    return TRUE;
}

static gboolean settle_all(const Request *request, SbxWait wait, GError **error)
{
    const SbxChanges *self = request->changes;
    g_autoptr(GPtrArray) roots = g_ptr_array_new();
    for (guint i = 0; i < self->holds->len; i++)
        g_ptr_array_add(roots, ((SbxHolds *)self->holds->pdata[i])->root);
    g_autoptr(SbxRecorder) recorder =
        self->keeps_history
            ? sbx_recorder_new(self->history,
                               &(SbxRunInfo){request->kind, request->selection->sandbox}, roots)
            : NULL;
    for (guint i = 0; i < self->holds->len; i++) {
        SbxHolds *holds = self->holds->pdata[i];
        if (!settle(request, holds, &(SbxOverlay){holds, recorder}, wait, error))
            return FALSE;
    }
    return TRUE;
}

static SbxChanges *change_held(SbxClient *client, Request request, SbxCancel *cancel,
                               GError **error)
{
    g_autoptr(SbxChanges) self = request.changes =
        sbx_check_flags(request.flags, KNOWN_FLAGS, error)
            ? sbx_changes_new(client, request.selection, request.flags, error)
            : NULL;
    if (!self || !sbx_changes_choose(self, request.selection, SBX_CHOOSE_TO_SHOW, error))
        return NULL;
    SbxWait wait = sbx_wait_unlimited(cancel);
    for (guint i = 0; i < self->holds->len; i++) {
        SbxHolds *holds = self->holds->pdata[i];
        if (holds->fd >= 0 &&
            !(sbx_holds_lock(holds, sbx_wait_for(cancel, LOCK_TIMEOUT_MS), error) &&
              settle(&request, holds, NULL, wait, error)))
            return NULL;
    }
    if (!sbx_changes_check_paths(self, request.selection, "is not held", error) ||
        (!(request.flags & SBX_HISTORY_DRY_RUN) && !settle_all(&request, wait, error)))
        return NULL;
    for (guint i = 0; i < self->holds->len; i++)
        sbx_holds_unlock(self->holds->pdata[i]);
    for (guint i = 0; i < self->rows->len; i++)
        ((SbxRow *)self->rows->pdata[i])->holds = NULL;
    return sbx_changes_finish(&self);
}

SbxChanges *sbx_history_apply(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                              SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return change_held(client, (Request){NULL, selection, SBX_RUN_APPLY, flags}, cancel, error);
}

SbxChanges *sbx_history_discard(SbxClient *client, const SbxSelection *selection, uint32_t flags,
                                SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return change_held(client, (Request){NULL, selection, SBX_RUN_DISCARD, flags}, cancel, error);
}
