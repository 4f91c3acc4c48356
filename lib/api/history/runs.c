/* The list of a workspace's runs. */
#include "api/history/review.h"
#include "base/error.h"

struct SbxPastRuns {
    GArray *runs;
};

static void clear_run(void *data)
{
    SbxPastRun *run = data;
    g_free((char *)run->sandbox);
    g_free((char *)run->program);
}

static gboolean is_file(guint32 mode)
{
    return mode && !S_ISDIR(mode);
}

/* Returns whether the step changed anything. */
static gboolean count_step(SbxPastRun *past, const SbxRunStep *step)
{
    struct stat info = {.st_mode = step->after.stamp.mode};
    if (!step->site.root || step->is_same || step->is_unkept)
        return step->names_unkept;
    if (!step->is_sealed)
        sbx_stat_beneath(sbx_site_get_fd(&step->site), step->site.path, &info);
    gboolean was_file = is_file(step->before.stamp.mode);
    gboolean in_git = sbx_measure_git_folder(step->site.path, S_ISDIR(info.st_mode)) > 0;
    if (step->site.is_private)
        past->held += past->kind == SBX_RUN_COMMAND ? is_file(info.st_mode) : 0;
    else if (in_git)
        past->has_git_changes = true;
    else if (was_file || is_file(info.st_mode))
        ++*(!was_file ? &past->added : is_file(info.st_mode) ? &past->modified : &past->deleted);
    return !step->site.is_private || was_file || is_file(info.st_mode);
}

SbxPastRuns *sbx_history_list(SbxClient *client, const SbxSelection *selection, SbxCancel *cancel,
                              SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxChanges) changes = sbx_changes_new(client, selection, 0, error);
    if (!changes)
        return NULL;
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(SbxPastRun));
    g_array_set_clear_func(runs, clear_run);
    for (guint i = 0; i < changes->workspace->runs->len; i++) {
        SbxRun *run = changes->workspace->runs->pdata[i];
        if (!sbx_wait_check(sbx_wait_unlimited(cancel), error))
            return NULL;
        if ((selection->sandbox && g_strcmp0(run->info.sandbox, selection->sandbox) != 0) ||
            run->info.time < selection->since.not_before ||
            !sbx_workspace_has_run(changes->workspace, run))
            continue;
        SbxPastRun past = {run->id, run->info.kind, .time = run->info.time / G_USEC_PER_SEC,
                           .is_undone = !sbx_run_is_in_effect(run)};
        gboolean has_changes = FALSE;
        for (guint j = 0; j < run->steps->len; j++)
            has_changes |= count_step(&past, run->steps->pdata[j]);
        if (!has_changes)
            continue;
        past.sandbox = g_strdup(run->info.sandbox);
        past.program = g_strdup(run->info.program);
        g_array_append_val(runs, past);
    }
    return g_memdup2(&(SbxPastRuns){g_steal_pointer(&runs)}, sizeof(SbxPastRuns));
}

size_t sbx_past_runs_count(const SbxPastRuns *runs)
{
    return runs->runs->len;
}

const SbxPastRun *sbx_past_runs_get(const SbxPastRuns *runs, size_t index)
{
    return index < runs->runs->len ? &g_array_index(runs->runs, SbxPastRun, index) : NULL;
}

void sbx_past_runs_free(SbxPastRuns *runs)
{
    if (runs)
        g_array_unref(runs->runs);
    g_free(runs);
}
