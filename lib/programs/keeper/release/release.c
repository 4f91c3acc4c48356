#include "programs/keeper/release/release.h"

#include "base/fd.h"
#include "base/file.h"
#include "held/listing.h"
#include "held/marks.h"
#include "held/stage.h"
#include "programs/keeper/covers.h"
#include "programs/keeper/release/lockers.h"
#include "programs/keeper/release/release-private.h"
#include "programs/keeper/runs.h"

enum {
    QUIET_US = 300000,
    LATEST_US = 2 * G_USEC_PER_SEC,
    CONTENT_MAX = 8 << 20,
};

static GList *changed;  /* of SbxHolds */
static GList *unjudged; /* those that have changed since the last final release */
static guint32 author;  /* of the last such change */
static gint64 first_changed_at;
static gint64 due_at = G_MAXINT64;

static void schedule(SbxHolds *holds, gint64 delay_us)
{
    gint64 now = g_get_monotonic_time();
    first_changed_at = changed ? first_changed_at : now;
    due_at = MIN(now + delay_us, first_changed_at + LATEST_US);
    if (!g_list_find(changed, holds))
        changed = g_list_prepend(changed, holds);
}

void sbx_release_note_change(SbxHolds *holds)
{
    if (holds->fd < 0)
        return;
    author = sbx_runs_get_author();
    schedule(holds, QUIET_US);
}

void sbx_release_forget(void)
{
    g_clear_pointer(&changed, g_list_free);
    g_clear_pointer(&unjudged, g_list_free);
    due_at = G_MAXINT64;
}

gint64 sbx_release_get_due_time(void)
{
    return due_at;
}

void sbx_candidate_release(SbxCandidate *self)
{
    self->is_released =
        !sbx_holds_has_conflict(self->overlay->holds, self->relative) &&
        sbx_overlay_write_host(self->overlay, self->relative, &self->version) == 0 &&
        sbx_overlay_discard(self->overlay, self->relative) == 0;
}

static void free_candidate(SbxCandidate *self)
{
    g_free(self->path);
    g_free(self->host_path);
    sbx_version_clear(&self->version);
    sbx_base_clear(&self->base);
    g_free(self);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxCandidate, free_candidate)

/* Writes that are still to come would be lost with the private copy, and git takes a file of its
 * work tree for changed if that gets another inode. */
static gboolean is_in_use(const char *relative, const SbxVersion *copy)
{
    return sbx_version_is_being_written(copy) ||
           (!sbx_measure_git_folder(relative, TRUE) && sbx_lockers_are_at_work());
}

static gboolean drop_if_moot(const SbxOverlay *overlay, const char *relative,
                             const SbxVersion *copy)
{
    if (!sbx_holds_is_moot(overlay->holds, relative))
        return FALSE;
    sbx_holds_unmark(overlay->holds, relative, copy);
    sbx_overlay_discard(overlay, relative);
    return TRUE;
}

static gboolean take_content(SbxVersion *version)
{
    if (S_ISREG(version->stamp.mode))
        version->bytes = sbx_version_load(version, CONTENT_MAX);
    sbx_fd_close(&version->fd);
    g_clear_pointer(&version->attributes, g_bytes_unref);
    return version->bytes || !version->stamp.mode || S_ISDIR(version->stamp.mode);
}

/* Returns NULL for what only the user can release. It sets `is_pending` if that may change. */
static SbxCandidate *read_candidate(const SbxOverlay *overlay, const char *relative,
                                    gboolean *is_pending)
{
    const SbxHolds *holds = overlay->holds;
    g_autofree char *root = sbx_keeper_dup_host_path(holds->root);
    g_autoptr(SbxCandidate) self = g_new(SbxCandidate, 1);
    *self = (SbxCandidate){overlay,
                           sbx_path_join(holds->root->path, relative),
                           sbx_path_join(root, relative),
                           relative,
                           .version = SBX_NO_VERSION,
                           .base = SBX_NO_BASE};
    if (!sbx_holds_read_private(holds, relative, &self->version))
        return NULL;
    if (is_in_use(relative, &self->version)) {
        *is_pending = TRUE;
        return NULL;
    }
    if (drop_if_moot(overlay, relative, &self->version))
        return NULL;
    if (!sbx_holds_read_base(holds, relative, &self->base) || self->base.is_chosen ||
        (self->version.stamp.mode && self->base.judged == self->version.stamp.ctime))
        return NULL;
    mode_t mode =
        self->version.stamp.mode ? self->version.stamp.mode : self->base.version.stamp.mode;
    SbxFileVerdict verdict = sbx_target_decide(self->path, sbx_use_to_place(mode)).verdict;
    /* The HEAD of a log is held only until its git folder's own has been released. */
    if (verdict.effect == SBX_FILE_PASS && g_str_has_suffix(self->path, "/logs/HEAD"))
        verdict = (SbxFileVerdict){SBX_FILE_HOLD, SBX_HELD_AS_GIT_HEAD};
    self->reason = verdict.reason;
    self->has_conflict = sbx_holds_has_conflict(holds, relative);
    return verdict.effect == SBX_FILE_HOLD && verdict.reason != SBX_HELD_BY_CHOICE &&
                   verdict.reason != SBX_HELD_AS_DRAFT && take_content(&self->version)
               ? g_steal_pointer(&self)
               : NULL;
}

static gboolean is_settings_file(const SbxCandidate *self)
{
    return S_ISREG(self->version.stamp.mode) &&
           (self->reason == SBX_HELD_AS_GIT_CONFIG ||
            g_str_equal(sbx_relative_get_name(self->relative), ".gitmodules"));
}

/* Each of these is judged by what the earlier ones have left on the host. */
static void release_git_files(const GPtrArray *candidates)
{
    static const SbxHoldReason order[] = {SBX_HELD_AS_GIT_COMMONDIR, SBX_HELD_AS_GIT_HEAD,
                                          SBX_HELD_AS_GIT_POINTER};
    for (gsize step = 0; step < G_N_ELEMENTS(order); step++) {
        for (guint i = candidates->len; i-- > 0;) {
            SbxCandidate *candidate = candidates->pdata[i];
            if (candidate->reason == order[step] && sbx_git_file_is_harmless(candidate))
                sbx_candidate_release(candidate);
        }
    }
}

/* So that no later command pays for judging the same content again. */
static void note_judged(SbxCandidate *self)
{
    self->base.judged = self->version.stamp.ctime;
    if (!self->is_released && self->version.bytes &&
        (self->reason == SBX_HELD_AS_EXECUTED || self->reason == SBX_HELD_AS_GIT_CONFIG))
        sbx_holds_write_base(self->overlay->holds, self->relative, &self->base);
}

/* Returns whether it should be tried again. */
static gboolean release_root(SbxHolds *holds, gboolean is_final)
{
    const SbxOverlay overlay = {holds, sbx_runs_get_recorder()};
    gboolean is_pending = FALSE;
    g_autoptr(GArray) held = sbx_holds_list(holds, "");
    g_autoptr(GPtrArray) candidates =
        g_ptr_array_new_with_free_func((GDestroyNotify)free_candidate);
    for (guint i = 0; i < held->len; i++) {
        g_autoptr(SbxCandidate) self =
            read_candidate(&overlay, g_array_index(held, SbxFound, i).path, &is_pending);
        gboolean is_folder = self && S_ISDIR(self->version.stamp.mode);
        if (is_folder && is_final && !self->base.version.stamp.mode)
            sbx_candidate_release(self);
        gboolean waits =
            self && (is_folder ? !is_final
                               : is_settings_file(self) && !sbx_release_settings(self, is_final));
        is_pending |= waits;
        if (self && !waits && !is_folder && !self->is_released)
            g_ptr_array_add(candidates, g_steal_pointer(&self));
    }
    release_git_files(candidates);
    sbx_release_committed(candidates);
    /* A repository may still be on its way, and with it the commits. */
    for (guint i = 0; is_final && i < candidates->len; i++)
        note_judged(candidates->pdata[i]);
    return is_pending;
}

void sbx_release(gboolean is_final)
{
    g_autoptr(GList) all = g_steal_pointer(&changed);
    due_at = G_MAXINT64;
    sbx_runs_set_author(author);
    for (guint i = 0; i < keeper.holds->len; i++) {
        SbxHolds *holds = keeper.holds->pdata[i];
        gboolean is_due = g_list_find(all, holds) || (is_final && g_list_find(unjudged, holds));
        if (!is_due || !sbx_holds_lock(holds, sbx_keeper_wait(), NULL))
            continue;
        unjudged = g_list_remove(unjudged, holds);
        unjudged = is_final ? unjudged : g_list_prepend(unjudged, holds);
        if (release_root(holds, is_final))
            schedule(holds, LATEST_US);
        if (keeper.jail && holds->stage >= 0 && !sbx_jail_has_ended(keeper.jail))
            sbx_covers_follow(holds);
        sbx_holds_unlock(holds);
    }
}

static void tidy(const SbxOverlay *overlay, const char *relative)
{
    g_auto(SbxBase) base = SBX_NO_BASE;
    g_auto(SbxVersion) copy = SBX_NO_VERSION;
    g_autofree char *folder = sbx_target_find_missing_folder(overlay->holds, relative);
    if (folder && sbx_holds_read_base(overlay->holds, relative, &base) && !base.is_chosen)
        sbx_overlay_discard_with_folders(overlay, relative);
    else if (sbx_holds_read_private(overlay->holds, relative, &copy) && !is_in_use(relative, &copy))
        drop_if_moot(&(SbxOverlay){overlay->holds}, relative, &copy);
}

void sbx_release_tidy(void)
{
    for (guint i = 0; i < keeper.holds->len; i++) {
        SbxHolds *holds = keeper.holds->pdata[i];
        g_autoptr(GArray) held = sbx_holds_exist(holds) ? sbx_holds_list(holds, "") : NULL;
        if (!held || held->len == 0 || !sbx_holds_lock(holds, sbx_keeper_wait(), NULL))
            continue;
        /* What goes with a folder can be had back by undoing this run. */
        g_autoptr(SbxRecorder) recorder =
            sbx_recorder_new(keeper.history, &(SbxRunInfo){SBX_RUN_DISCARD}, keeper.roots);
        for (guint j = 0; j < held->len; j++)
            tidy(&(SbxOverlay){holds, recorder}, g_array_index(held, SbxFound, j).path);
        sbx_holds_unlock(holds);
    }
}
