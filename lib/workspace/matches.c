/* What a scan has matched so far. The parts that search all report here. */
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/scan-private.h"
#include "workspace/scan.h"
#include <string.h>
#include <sys/stat.h>

GHashTable *sbx_path_set_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

/* Says whether the mark is new. */
gboolean sbx_survey_add_mark(SbxSurvey *survey, const char *path, SbxMarkKind kind,
                             SbxMarkFlags flags)
{
    SbxMark mark = {(char *)path, kind, flags};
    if (survey->error || g_hash_table_contains(survey->marks, &mark))
        return FALSE;
    if (g_hash_table_size(survey->marks) >= MARKS_MAX)
        return sbx_fail(&survey->error, SBX_ERROR_LIMIT,
                        "the file rules match over %d paths, the last being %s; name their folders",
                        MARKS_MAX, path);
    mark.path = g_strdup(path);
    return g_hash_table_add(survey->marks, g_memdup2(&mark, sizeof mark));
}

/* A temporary folder is private, but what the policy names in the host's keeps its surroundings. */
void sbx_survey_show_surroundings(SbxSurvey *survey, const char *path)
{
    for (const char *const *scratch = scratch_folders; *scratch; scratch++) {
        gsize length = strlen(*scratch);
        if (!sbx_path_is_within(path, *scratch) || !path[length])
            continue;
        g_autofree char *top = g_strndup(path, length + 1 + strcspn(path + length + 1, "/"));
        sbx_survey_add_mark(survey, top, SBX_MARK_SHOW, 0);
    }
}

/* As opposed to a deny's match by a wildcard, or through a link that a sandbox may have made. */
static gboolean is_named(const SbxFinding *finding, const char *path)
{
    return finding->mark < SBX_MARK_SCRATCH ||
           (!(finding->flags & SBX_MARK_BUILT_IN) && g_str_equal(path, finding->rule->value));
}

SbxFinding *sbx_survey_add_finding(SbxSurvey *survey, const SbxRule *rule, SbxMarkKind mark)
{
    SbxFinding *finding = g_new(SbxFinding, 1);
    *finding = (SbxFinding){rule, sbx_path_set_new(), mark, .frontier = sbx_strings_new()};
    finding->flags = (sbx_glob_is_wild(rule->value) ? SBX_MARK_FROM_GLOB : 0) |
                     (sbx_rule_is_projects(rule) ? SBX_MARK_FROM_PROJECT : 0) |
                     (rule->scope == SBX_SCOPE_BUILT_IN ? SBX_MARK_BUILT_IN : 0);
    g_ptr_array_add(survey->findings, finding);
    return finding;
}

void sbx_survey_found(SbxSurvey *survey, SbxFinding *finding, const char *path, SbxMarkKind kind)
{
    if (sbx_path_is_kernels(path) ||
        (survey->protector && sbx_protector_intercept(survey->protector, finding, path)))
        return;
    gboolean is_new = sbx_survey_add_mark(survey, path, kind, finding->flags);
    if (kind == finding->mark)
        g_hash_table_add(finding->paths, g_strdup(path));
    if (survey->changes)
        sbx_survey_note_change(survey, is_new ? SBX_CHANGE_APPEARED : SBX_CHANGE_REPLACED, path,
                               finding->rule);
    else if (survey->policy.shows_host && kind == finding->mark && is_named(finding, path))
        sbx_survey_show_surroundings(survey, path);
}

void sbx_survey_note_change(SbxSurvey *survey, SbxChangeKind kind, const char *path,
                            const SbxRule *rule)
{
    SbxChange change = {kind, g_strdup(path), rule};
    g_array_append_val(survey->changes, change);
}

gboolean sbx_survey_may_write(const SbxSurvey *survey, const char *path)
{
    return sbx_path_find_above(survey->trees, path) != NULL;
}

gboolean sbx_finding_restricts(const SbxFinding *finding)
{
    return finding->mark > SBX_MARK_SCRATCH || finding->mark == SBX_MARK_SHARE_READ_ONLY;
}
