#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "policy/glob.h"
#include "workspace/mounts.h"
#include "workspace/scan-private.h"
#include "workspace/scan.h"

enum {
    MARKS_MAX = 50000
};

static const char *const scratch_folders[] = {"/tmp", "/dev/shm", NULL};

static guint hash_mark(const void *data)
{
    const SbxMark *mark = data;
    return g_str_hash(mark->path) + mark->kind;
}

static gboolean marks_equal(const void *first, const void *second)
{
    const SbxMark *one = first;
    const SbxMark *other = second;
    return one->kind == other->kind && one->flags == other->flags &&
           g_str_equal(one->path, other->path);
}

static guint hash_start(const void *data)
{
    const SbxStart *start = data;
    return g_str_hash(start->folder) ^ g_direct_hash(start->step);
}

static gboolean starts_equal(const void *first, const void *second)
{
    const SbxStart *one = first;
    const SbxStart *other = second;
    return one->step == other->step && g_str_equal(one->folder, other->folder);
}

static void free_mark(void *data)
{
    g_free(((SbxMark *)data)->path);
    g_free(data);
}

static void free_finding(void *data)
{
    SbxFinding *finding = data;
    g_hash_table_unref(finding->paths);
    g_clear_pointer(&finding->frontier, g_ptr_array_unref);
    g_free(finding->unfollowed);
    g_free(finding->exposed_in);
    g_free(finding);
}

static void follow_rule(SbxSurvey *survey, const SbxRule *rule, SbxMarkKind mark)
{
    SbxFinding *finding = sbx_survey_add_finding(survey, rule, mark);
    const SbxStep *step = sbx_walk_compile(survey, finding, rule->value);
    if (step)
        sbx_walk(survey, "/", step);
    else
        sbx_survey_found(survey, finding, "/", mark);
}

static void follow_own(SbxSurvey *survey, int kind, const char *path, SbxMarkKind mark)
{
    g_autofree char *whole = sbx_glob_escape(path);
    gboolean is_share = mark < SBX_MARK_ALLOW_WRITE;
    follow_rule(survey,
                sbx_rules_add(survey->own_rules, kind, whole,
                              is_share ? "shared path" : SBX_SOURCE_BUILT_IN,
                              is_share ? SBX_SCOPE_CALLER : SBX_SCOPE_BUILT_IN),
                mark);
}

static SbxMarkKind mark_for_share(const SbxSurvey *survey, guint index)
{
    if (((SbxMount *)survey->policy.mounts->pdata[index])->read_only)
        return SBX_MARK_SHARE_READ_ONLY;
    return index == 0 && sbx_rules_find(survey->policy.rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true")
               ? SBX_MARK_SHARE
               : SBX_MARK_SHARE_WRITABLE;
}

static void follow_share(SbxSurvey *survey, guint index)
{
    const char *path = ((SbxMount *)survey->policy.mounts->pdata[index])->host;
    SbxMarkKind mark = mark_for_share(survey, index);
    int kind = mark == SBX_MARK_SHARE_WRITABLE ? SBX_POLICY_ALLOW_WRITE
               : mark == SBX_MARK_SHARE        ? SBX_POLICY_ALLOW_READ
                                               : SBX_POLICY_DENY_WRITE;
    follow_own(survey, kind, path, mark);
    const SbxFinding *finding = survey->findings->pdata[survey->findings->len - 1];
    if (!survey->error && !g_hash_table_contains(finding->paths, path))
        sbx_error_set(&survey->error, SBX_ERROR_INVALID, "cannot share %s: %s", path,
                      finding->unfollowed ? "it has become a symlink" : "it is gone");
}

static void follow_rules(SbxSurvey *survey, int kind, SbxMarkKind mark)
{
    for (guint i = 0; i < survey->policy.rules->len; i++) {
        const SbxRule *rule = survey->policy.rules->pdata[i];
        if (rule->kind != kind || rule->ignored)
            continue;
        if (mark > SBX_MARK_SCRATCH && sbx_path_is_kernels(rule->value) && !survey->error)
            sbx_error_set(&survey->error, SBX_ERROR_INVALID,
                          "cannot enforce %s %s (%s): a sandbox has its own /proc and /dev",
                          sbx_rule_get_kind_name(rule), rule->value, rule->source);
        follow_rule(survey, rule, mark);
    }
}

/* Until the allow rules have been followed, anything that they may come to counts as writable. */
static void guess_trees(SbxSurvey *survey)
{
    for (guint i = 0; i < survey->policy.mounts->len; i++)
        if (mark_for_share(survey, i) == SBX_MARK_SHARE_WRITABLE)
            g_hash_table_add(survey->trees,
                             g_strdup(((SbxMount *)survey->policy.mounts->pdata[i])->host));
    for (guint i = 0; i < survey->policy.rules->len; i++) {
        const SbxRule *rule = survey->policy.rules->pdata[i];
        const char *rest = NULL;
        g_autofree char *head = rule->kind == SBX_POLICY_ALLOW_WRITE && !rule->ignored
                                    ? sbx_glob_split(rule->value, &rest)
                                    : NULL;
        if (head)
            g_hash_table_add(survey->trees, sbx_path_resolve(head));
    }
}

static void collect_tree(void *data, void *value, void *trees)
{
    const SbxMark *mark = data;
    if (mark->kind == SBX_MARK_SHARE_WRITABLE || mark->kind == SBX_MARK_ALLOW_WRITE ||
        (mark->kind == SBX_MARK_SHARE && mark->path[1] && g_hash_table_contains(trees, "/")))
        g_hash_table_add(trees, g_strdup(mark->path));
}

static void follow_allows(SbxSurvey *survey)
{
    guess_trees(survey);
    for (guint i = 0; i < survey->policy.mounts->len; i++)
        follow_share(survey, i);
    follow_rules(survey, SBX_POLICY_ALLOW_WRITE, SBX_MARK_ALLOW_WRITE);
    follow_rules(survey, SBX_POLICY_ALLOW_READ, SBX_MARK_ALLOW_READ);
    follow_rules(survey, SBX_POLICY_ALLOW_SOCKET, SBX_MARK_ALLOW_READ);
    g_hash_table_remove_all(survey->trees);
    if (sbx_rules_find(survey->policy.rules, SBX_POLICY_ALLOW_WRITE, "/"))
        g_hash_table_add(survey->trees, g_strdup("/"));
    g_hash_table_foreach(survey->marks, collect_tree, survey->trees);
}

static void show_host(SbxSurvey *survey)
{
    g_auto(GStrv) names = survey->error ? NULL : sbx_dir_list("/", &survey->error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = sbx_path_join("/", *name);
        if (!sbx_text_is_one_of(path, "/proc /dev /tmp /sbx"))
            sbx_survey_add_mark(
                survey, path,
                g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? SBX_MARK_LINK : SBX_MARK_SHOW, 0);
    }
    for (const char *const *scratch = scratch_folders; *scratch; scratch++)
        sbx_survey_add_mark(survey, *scratch, SBX_MARK_SCRATCH, 0);
    sbx_survey_show_surroundings(survey, survey->policy.home);
}

static void hide_own_folders(SbxSurvey *survey)
{
    for (const char *const *folder = survey->policy.private_folders; *folder; folder++) {
        /* Or the sandbox could make it, and choose our settings. */
        if (survey->watcher && sbx_survey_may_write(survey, *folder))
            g_mkdir_with_parents(*folder, 0700);
        follow_own(survey, SBX_POLICY_DENY_READ, *folder, SBX_MARK_PRIVATE);
    }
}

void sbx_survey_plan(SbxSurvey *survey)
{
    guint count = 0;
    void **marks = g_hash_table_get_keys_as_array(survey->marks, &count);
    g_autoptr(GPtrArray) array = g_ptr_array_sized_new(count);
    for (guint i = 0; i < count; i++)
        g_ptr_array_add(array, marks[i]);
    g_free(marks);
    g_clear_pointer(&survey->view, sbx_view_free);
    survey->view = sbx_view_plan(array);
}

gboolean sbx_survey_end_pass(SbxSurvey *survey, GError **error)
{
    g_hash_table_remove_all(survey->listings);
    survey->looked_at = 0;
    if (!survey->error)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&survey->error));
    return FALSE;
}

SbxSurvey *sbx_survey_new(const SbxFilePolicy *policy, gboolean watch, SbxWait wait, GError **error)
{
    g_autoptr(SbxSurvey) survey = g_new(SbxSurvey, 1);
    *survey = (SbxSurvey){
        .policy = *policy,
        .own_rules = sbx_rules_new(),
        .findings = g_ptr_array_new_with_free_func(free_finding),
        .marks = g_hash_table_new_full(hash_mark, marks_equal, free_mark, NULL),
        .trees = sbx_path_set_new(),
        .chains = sbx_path_set_new(),
        .starts = g_hash_table_new_full(hash_start, starts_equal, g_free, NULL),
        .steps = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_step_free),
        .watcher = watch ? sbx_watcher_new(error) : NULL,
        .wait = wait,
        .listings =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref),
    };
    if (watch && !survey->watcher)
        return NULL;
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "files", "table", NULL);
    survey->rebuilder = sbx_rebuilder_new(survey);
    follow_allows(survey);
    if (policy->shows_host)
        show_host(survey);
    follow_rules(survey, SBX_POLICY_DENY_WRITE, SBX_MARK_DENY_WRITE);
    sbx_survey_plan(survey);
    follow_rules(survey, SBX_POLICY_DENY_READ, SBX_MARK_DENY_READ);
    sbx_survey_hide_credentials(survey, table);
    const SbxRule *block = sbx_rules_find(policy->rules, SBX_SWITCH_BLOCK_READS, NULL);
    if (block && policy->shows_host)
        sbx_survey_hide_surroundings(survey, block);
    hide_own_folders(survey);
    sbx_survey_plan(survey);
    survey->protector = sbx_protector_new(survey, table);
    sbx_protector_scan_all(survey->protector);
    sbx_survey_plan(survey);
    sbx_rebuilder_plan(survey->rebuilder);
    return sbx_survey_end_pass(survey, error) ? g_steal_pointer(&survey) : NULL;
}

void sbx_survey_free(SbxSurvey *survey)
{
    g_clear_pointer(&survey->protector, sbx_protector_free);
    g_clear_pointer(&survey->rebuilder, sbx_rebuilder_free);
    g_clear_pointer(&survey->watcher, sbx_watcher_free);
    g_clear_pointer(&survey->view, sbx_view_free);
    g_clear_pointer(&survey->changes, g_array_unref);
    g_ptr_array_unref(survey->findings);
    g_ptr_array_unref(survey->own_rules);
    g_ptr_array_unref(survey->steps);
    g_hash_table_unref(survey->marks);
    g_hash_table_unref(survey->trees);
    g_hash_table_unref(survey->chains);
    g_hash_table_unref(survey->starts);
    g_hash_table_unref(survey->listings);
    g_free(survey);
}

const SbxView *sbx_survey_get_view(const SbxSurvey *survey)
{
    return survey->view;
}

const GPtrArray *sbx_survey_get_findings(const SbxSurvey *survey)
{
    return survey->findings;
}
