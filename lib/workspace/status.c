/* What a survey's findings amount to. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "workspace/scan-private.h"

GPtrArray *sbx_finding_list_paths(const SbxFinding *finding)
{
    GPtrArray *paths = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_autoptr(GList) all = g_hash_table_get_keys(finding->paths);
    for (GList *path = all; path; path = path->next) {
        g_autofree char *folder = g_path_get_dirname(path->data);
        if (g_str_equal(path->data, "/") || !sbx_path_find_above(finding->paths, folder))
            g_ptr_array_add(paths, path->data);
    }
    sbx_strings_sort(paths);
    return paths;
}

GPtrArray *sbx_survey_list_protected(const SbxSurvey *survey, const SbxFinding *finding,
                                     GHashTable *listed)
{
    GPtrArray *paths = sbx_finding_list_paths(finding);
    SbxViewAccess wanted =
        finding->rule->kind == SBX_POLICY_DENY_READ ? SBX_VIEW_HIDDEN : SBX_VIEW_READ_ONLY;
    for (guint i = paths->len; i-- > 0;)
        if (sbx_view_get_access(survey->view, paths->pdata[i]) != wanted ||
            !g_hash_table_add(listed, paths->pdata[i]))
            g_ptr_array_remove_index(paths, i);
    return paths;
}

static gboolean has_open_frontier(const SbxSurvey *survey, const SbxFinding *finding)
{
    for (guint i = 0; finding->frontier && i < finding->frontier->len; i++)
        if (sbx_view_get_access(survey->view, finding->frontier->pdata[i]) == SBX_VIEW_WRITABLE)
            return TRUE;
    return !finding->frontier;
}

static gboolean opens_something(const SbxSurvey *survey, const SbxFinding *finding)
{
    SbxViewAccess needed =
        finding->rule->kind == SBX_POLICY_ALLOW_WRITE ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY;
    g_autoptr(GList) paths = g_hash_table_get_keys(finding->paths);
    for (GList *path = paths; path; path = path->next)
        if (g_str_equal(path->data, "/") || sbx_view_get_access(survey->view, path->data) <= needed)
            return TRUE;
    return FALSE;
}

static char *explain_unused(const SbxSurvey *survey, const SbxFinding *finding)
{
    g_autofree char *link = finding->unfollowed ? sbx_escape(finding->unfollowed) : NULL;
    if (g_hash_table_size(finding->paths) > 0)
        return g_strdup(survey->policy.shows_host
                            ? "another rule keeps it shut"
                            : "it is not shared, or another rule keeps it shut");
    return link ? g_strdup_printf("%s is a symlink that a sandbox could have made", link)
                : g_strdup("nothing is there");
}

static char *explain_exposure(const SbxFinding *finding)
{
    if (finding->is_too_wide)
        return g_strdup("its ** spans too many read-only files to hide a match that the host makes "
                        "there later");
    g_autofree char *folder = sbx_escape(finding->exposed_in);
    return g_strdup_printf("%s cannot be listed or has too many entries, so a match that the host "
                           "makes or replaces there is open for a moment",
                           folder);
}

SbxGrade sbx_survey_grade(const SbxSurvey *survey, const SbxFinding *finding, char **note)
{
    gboolean matches = g_hash_table_size(finding->paths) > 0;
    gboolean may_appear = !matches && has_open_frontier(survey, finding);
    *note = NULL;
    if (sbx_finding_restricts(finding)) {
        if (may_appear)
            *note = g_strdup("nothing is there yet, and the sandbox could make it");
        else if (finding->is_too_wide || finding->exposed_in)
            *note = explain_exposure(finding);
        return *note ? SBX_GRADE_WATCHED : SBX_GRADE_ENFORCED;
    }
    if (may_appear || sbx_path_is_kernels(finding->rule->value) || opens_something(survey, finding))
        return SBX_GRADE_ENFORCED;
    *note = explain_unused(survey, finding);
    return SBX_GRADE_UNUSED;
}
