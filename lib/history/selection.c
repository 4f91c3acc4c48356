#include "history/selection.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"

static int compare_newest_first(const void *first, const void *second)
{
    const SbxRun *one = *(SbxRun *const *)first;
    const SbxRun *other = *(SbxRun *const *)second;
    return one->written_at != other->written_at ? (one->written_at > other->written_at ? -1 : 1)
                                                : (int)other->id - (int)one->id;
}

static GPtrArray *load_runs(const SbxHistory *history)
{
    GPtrArray *runs = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_run_free);
    g_autoptr(GArray) ids = sbx_history_list_ids(history);
    for (guint i = 0; i < ids->len; i++) {
        SbxRun *run = sbx_run_load(history, g_array_index(ids, guint, i));
        if (run)
            g_ptr_array_add(runs, run);
    }
    g_ptr_array_sort(runs, compare_newest_first);
    return runs;
}

static gboolean is_sandboxes(const SbxRun *run, const char *sandbox)
{
    return !sandbox || g_strcmp0(run->info.sandbox, sandbox) == 0;
}

static gboolean is_workspace(const SbxWorkspace *self, const SbxWorkRoot *root)
{
    for (guint i = 0; i < self->runs->len; i++) {
        const SbxRun *run = self->runs->pdata[i];
        if (run->info.kind == SBX_RUN_COMMAND && g_str_equal(run->keys->pdata[0], root->key))
            return TRUE;
    }
    g_autofree char *held =
        g_build_filename(self->history->folder, SBX_HISTORY_HELD, root->key, "files", NULL);
    g_autoptr(GDir) files = g_dir_open(held, 0, NULL);
    return files && g_dir_read_name(files);
}

/* The folders above are known by their keys, wherever they have been moved to. */
static void enter(SbxWorkspace *self, const char *folder)
{
    g_clear_pointer(&self->top, g_free);
    g_autofree char *path = g_strdup(folder);
    for (; *path; *strrchr(path, '/') = '\0') {
        SbxWorkRoot *root = sbx_work_root_open(path);
        if (!root)
            continue;
        if (!self->top && is_workspace(self, root))
            self->top = g_strdup(path);
        if (sbx_work_roots_find(self->roots, root->key))
            sbx_work_root_free(root);
        else
            g_ptr_array_add(self->roots, root);
    }
    self->top = self->top ? self->top : g_strdup(folder);
}

static void follow_sandbox(SbxWorkspace *self)
{
    const SbxRun *latest = NULL;
    for (guint i = 0; i < self->runs->len; i++) {
        SbxRun *run = self->runs->pdata[i];
        if (!is_sandboxes(run, self->sandbox))
            continue;
        if (sbx_workspace_has_run(self, run))
            return;
        latest = latest ? latest : run;
    }
    if (latest)
        enter(self, latest->paths->pdata[0]);
}

SbxWorkspace *sbx_workspace_find(const SbxHistory *history, const char *folder, const char *sandbox)
{
    SbxWorkspace *self = g_new(SbxWorkspace, 1);
    *self =
        (SbxWorkspace){history, NULL, sbx_work_roots_new(), load_runs(history), g_strdup(sandbox)};
    enter(self, folder);
    if (sandbox)
        follow_sandbox(self);
    return self;
}

void sbx_workspace_free(SbxWorkspace *self)
{
    g_ptr_array_unref(self->runs);
    g_ptr_array_unref(self->roots);
    g_free(self->top);
    g_free(self->sandbox);
    g_free(self);
}

/* Whether one of the run's roots is at, above or below the workspace. */
static gboolean is_near(const SbxWorkspace *self, const SbxRun *run)
{
    for (guint i = 0; i < run->keys->len; i++) {
        const SbxWorkRoot *root = sbx_work_roots_find(self->roots, run->keys->pdata[i]);
        if ((root && sbx_path_is_within(self->top, root->path)) ||
            sbx_path_is_within(root ? root->path : run->paths->pdata[i], self->top))
            return TRUE;
    }
    return FALSE;
}

static gboolean concerns(SbxWorkspace *self, SbxRun *run)
{
    if (!is_near(self, run))
        return FALSE;
    sbx_run_read_journal(run, self->roots);
    const SbxWorkRoot *first = run->roots->pdata[0];
    if (first && g_str_equal(first->path, self->top))
        return TRUE;
    /* A run in a folder further down belongs to that workspace alone. */
    for (guint i = 0; i < run->steps->len; i++) {
        const SbxRunStep *step = run->steps->pdata[i];
        g_autofree char *path =
            step->site.root && sbx_path_is_within(self->top, step->site.root->path)
                ? sbx_site_dup_path(&step->site)
                : NULL;
        if (path && !step->is_same && sbx_path_is_within(path, self->top))
            return TRUE;
    }
    return FALSE;
}

static gboolean has_undone_site(const SbxRun *run, const SbxSite *site, GHashTable **sites)
{
    if (!*sites) {
        *sites = g_hash_table_new(sbx_site_hash, sbx_sites_equal);
        for (guint i = 0; i < run->steps->len; i++)
            if (((SbxRunStep *)run->steps->pdata[i])->is_undone)
                g_hash_table_add(*sites, &((SbxRunStep *)run->steps->pdata[i])->site);
    }
    return g_hash_table_contains(*sites, site);
}

/* An undo counts for the paths that no redo has taken back. A redo is never taken back. */
static void mark_undone(SbxWorkspace *self, SbxRun *run)
{
    for (guint i = 0; run->info.kind != SBX_RUN_REDO && i < self->runs->len; i++) {
        SbxRun *later = self->runs->pdata[i];
        if (later->id <= run->id || !sbx_ids_contain(later->info.targets, run->id))
            continue;
        sbx_run_read_journal(later, self->roots);
        mark_undone(self, later);
        g_autoptr(GHashTable) redone = NULL;
        for (guint j = 0; later->has_ended && j < later->undone->len; j++) {
            const SbxUndoneStep *mark = &g_array_index(later->undone, SbxUndoneStep, j);
            SbxRunStep *step = mark->run == run->id && mark->step < run->steps->len
                                   ? run->steps->pdata[mark->step]
                                   : NULL;
            if (step && step->touched_at <= later->info.time &&
                !has_undone_site(later, &mark->site, &redone))
                step->is_undone = TRUE;
        }
    }
}

gboolean sbx_workspace_has_run(SbxWorkspace *self, SbxRun *run)
{
    if (!concerns(self, run))
        return FALSE;
    mark_undone(self, run);
    return TRUE;
}

gboolean sbx_run_is_in_effect(const SbxRun *run)
{
    for (guint i = 0; i < run->steps->len; i++) {
        const SbxRunStep *step = run->steps->pdata[i];
        gboolean is_folder = S_ISDIR(step->before.stamp.mode) || S_ISDIR(step->after.stamp.mode);
        /* Among held files, a folder may be there only to lead to one. */
        if (sbx_run_step_is_in_effect(step) && !(step->site.is_private && is_folder))
            return TRUE;
    }
    return FALSE;
}

static SbxRun *find_run(const SbxWorkspace *self, guint id)
{
    for (guint i = 0; i < self->runs->len; i++)
        if (((SbxRun *)self->runs->pdata[i])->id == id)
            return self->runs->pdata[i];
    return NULL;
}

static gboolean is_candidate(const SbxWorkspace *self, const SbxRun *run, SbxChoice choice)
{
    if (choice != SBX_CHOOSE_TO_REDO)
        return run->info.kind < SBX_RUN_UNDO && is_sandboxes(run, self->sandbox);
    for (guint i = 0; run->info.kind == SBX_RUN_UNDO && i < run->info.targets->len; i++) {
        const SbxRun *target = find_run(self, g_array_index(run->info.targets, guint, i));
        if (!self->sandbox || (target && is_sandboxes(target, self->sandbox)))
            return TRUE;
    }
    return FALSE;
}

static gboolean is_continued(const SbxWorkspace *self, const SbxRun *run)
{
    for (guint i = 0; i < self->runs->len; i++) {
        SbxRun *later = self->runs->pdata[i];
        if (!sbx_ids_contain(later->info.continues, run->id))
            continue;
        sbx_run_read_journal(later, self->roots);
        if (later->has_ended)
            return TRUE;
    }
    return FALSE;
}

static gboolean belongs_with(SbxWorkspace *self, SbxRun *run, const SbxRun *chosen)
{
    gboolean is_part = sbx_ids_contain(chosen->info.continues, run->id);
    if (!is_part && (run->id <= chosen->id || !sbx_ids_contain(run->info.targets, chosen->id)))
        return FALSE;
    sbx_run_read_journal(run, self->roots);
    mark_undone(self, run);
    return is_part || (!run->has_ended && !run->is_recording && !is_continued(self, run));
}

static void add_killed_tries(SbxWorkspace *self, GPtrArray *chosen)
{
    for (guint i = 0, count = chosen->len; i < self->runs->len; i++)
        for (guint j = 0; j < count; j++)
            if (!g_ptr_array_find(chosen, self->runs->pdata[i], NULL) &&
                belongs_with(self, self->runs->pdata[i], chosen->pdata[j]))
                g_ptr_array_add(chosen, self->runs->pdata[i]);
}

GPtrArray *sbx_workspace_choose(SbxWorkspace *self, SbxChoice choice, SbxSince since,
                                GError **error)
{
    SbxRun *first = since.run ? find_run(self, since.run) : NULL;
    if (since.run && (!first || !sbx_workspace_has_run(self, first))) {
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      "the history of %s has no run %u; to list its runs, use: sbx history",
                      self->top, since.run);
        return NULL;
    }
    GPtrArray *chosen = g_ptr_array_new();
    for (guint i = 0; i < self->runs->len; i++) {
        SbxRun *run = self->runs->pdata[i];
        if ((first && run->written_at < first->written_at && run->id < since.run) ||
            run->info.time < since.not_before)
            continue;
        if (!is_candidate(self, run, choice) || !sbx_workspace_has_run(self, run) ||
            !sbx_run_is_in_effect(run) || (choice == SBX_CHOOSE_TO_REDO && !run->has_ended))
            continue;
        g_ptr_array_add(chosen, run);
        gboolean goes_on =
            choice == SBX_CHOOSE_TO_SHOW || (choice == SBX_CHOOSE_TO_UNDO && since.reaches_command);
        if (!since.takes_all && (!goes_on || run->info.kind == SBX_RUN_COMMAND))
            break;
    }
    if (choice != SBX_CHOOSE_TO_SHOW)
        add_killed_tries(self, chosen);
    return chosen;
}
