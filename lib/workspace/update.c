/* Keeps a survey true while the host and the sandbox change files. */
#include <string.h>

#include "base/file.h"
#include "workspace/scan-private.h"

int sbx_survey_get_fd(const SbxSurvey *survey)
{
    return sbx_watcher_get_fd(survey->watcher);
}

static void clear_change(void *change)
{
    g_free(((SbxChange *)change)->path);
}

static void on_appeared(SbxSurvey *survey, const char *folder, const char *name,
                        const SbxStep *step)
{
    if (step->kind == SBX_STEP_SCAN)
        sbx_protector_note(survey->protector, folder, name);
    else if (step->kind == SBX_STEP_LIST)
        sbx_rebuilder_note(survey->rebuilder, folder, name);
    else
        sbx_walk_name(survey, folder, name, step);
}

/* Makes up for lost events. */
static void repeat_walks(SbxSurvey *survey)
{
    g_autoptr(GList) starts = g_hash_table_get_keys(survey->starts);
    for (GList *each = starts; each; each = each->next) {
        const SbxStart *start = each->data;
        sbx_walk(survey, start->folder, start->step);
    }
}

/* A path that was seen before and was only looked at again has not been replaced. */
static void forget_replacements(SbxSurvey *survey, guint from)
{
    for (guint i = from; i < survey->changes->len; i++) {
        SbxChange *change = &g_array_index(survey->changes, SbxChange, i);
        if (change->kind == SBX_CHANGE_REPLACED)
            change->rule = NULL;
    }
}

static SbxView *select_guards(const SbxSurvey *survey)
{
    g_autoptr(GHashTable) touched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < survey->changes->len; i++) {
        g_autofree char *path = g_strdup(g_array_index(survey->changes, SbxChange, i).path);
        while (*path && g_hash_table_add(touched, g_strdup(path)))
            *strrchr(path, '/') = '\0';
    }
    SbxView *guards = sbx_view_new();
    for (guint i = 0; survey->changes->len > 0 && i < survey->view->entries->len; i++) {
        const SbxViewEntry *entry = survey->view->entries->pdata[i];
        if ((entry->flags & SBX_ENTRY_GUARDS || entry->access == SBX_VIEW_PIN) &&
            g_hash_table_contains(touched, entry->path))
            sbx_view_add(guards, entry);
    }
    return guards;
}

SbxView *sbx_survey_update(SbxSurvey *survey, gboolean settle, SbxWait wait, GError **error)
{
    g_clear_pointer(&survey->changes, g_array_unref);
    survey->changes = g_array_new(FALSE, FALSE, sizeof(SbxChange));
    g_array_set_clear_func(survey->changes, clear_change);
    survey->wait = wait;
    guint marks = g_hash_table_size(survey->marks);
    gboolean whole = sbx_watcher_read(survey->watcher, on_appeared, survey);
    guint witnessed = survey->changes->len;
    if (!whole) {
        repeat_walks(survey);
        sbx_protector_note_overflow(survey->protector);
        sbx_rebuilder_note_overflow(survey->rebuilder);
    }
    if (settle)
        sbx_protector_settle(survey->protector);
    forget_replacements(survey, witnessed);
    if (marks != g_hash_table_size(survey->marks))
        sbx_survey_plan(survey);
    return sbx_survey_end_pass(survey, error) ? select_guards(survey) : NULL;
}

void sbx_survey_report(SbxSurvey *survey, SbxChangeFunc report, void *data)
{
    g_autoptr(GHashTable) told = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < survey->changes->len; i++) {
        const SbxChange *change = &g_array_index(survey->changes, SbxChange, i);
        g_autofree char *folder = g_path_get_dirname(change->path);
        /* What is new beyond the sandbox's reach is the host's own doing, and no news. */
        gboolean is_news = change->kind == SBX_CHANGE_REPLACED
                               ? g_hash_table_contains(survey->view->by_path, change->path)
                               : sbx_survey_may_write(survey, folder);
        if (change->rule && is_news && !sbx_path_find_above(told, change->path)) {
            g_hash_table_add(told, change->path);
            report(change->kind, change->path, change->rule, data);
        }
    }
}
