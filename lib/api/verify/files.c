/* The trials of file and socket rules. */
#include <string.h>
#include <sys/stat.h>

#include "api/verify/check.h"
#include "base/file.h"
#include "ipc/probe.h"
#include "policy/glob.h"
#include "workspace/mounts.h"

typedef struct {
    GPtrArray *trials;
    const SbxOptions *options;
    const SbxSurvey *survey;
    const SbxView *view;
    const char *unshared;
    GHashTable *listed;
} Planner;

static SbxViewAccess access_of(const Planner *planner, const char *path)
{
    return sbx_view_get_access(planner->view, path);
}

static void expect(const Planner *planner, SbxTrial *trial, char kind, const char *path,
                   const char *expected)
{
    g_autofree char *inside = sbx_mounts_translate(planner->options->mounts, path);
    sbx_trial_expect(trial, kind, inside, expected);
}

static void control_writing(const Planner *planner, SbxTrial *trial)
{
    const char *workspace = sbx_options_get_workspace(planner->options);
    gboolean usable = workspace && access_of(planner, workspace) == SBX_VIEW_WRITABLE &&
                      access(workspace, W_OK) == 0;
    const char *place = usable ? sbx_options_get_workspace_target(planner->options) : "/dev/shm";
    sbx_trial_control(trial, SBX_PROBE_WRITE, place, g_strconcat(place, " can be written", NULL));
}

static void control_reading(const Planner *planner, SbxTrial *trial, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    gboolean usable = access_of(planner, folder) <= SBX_VIEW_READ_ONLY && access(path, F_OK) == 0 &&
                      access(folder, R_OK) == 0;
    g_autofree char *place =
        sbx_mounts_translate(planner->options->mounts, usable ? folder : "/dev");
    sbx_trial_control(trial, SBX_PROBE_READ, place, g_strconcat(place, " can be read", NULL));
}

static gboolean has_reopened_part(const Planner *planner, const char *path)
{
    for (guint i = 0; i < planner->view->entries->len; i++) {
        const SbxViewEntry *entry = planner->view->entries->pdata[i];
        if (entry->flags & SBX_ENTRY_NEEDS_PLACE && sbx_path_is_within(entry->path, path) &&
            !g_str_equal(entry->path, path))
            return TRUE;
    }
    return FALSE;
}

/* Whether it is a file that is masked, or a folder with one. */
static gboolean holds_mask(const Planner *planner, const char *path)
{
    const GPtrArray *findings = sbx_survey_get_findings(planner->survey);
    for (guint i = 0; i < findings->len; i++) {
        const SbxFinding *finding = findings->pdata[i];
        g_autoptr(GPtrArray) paths = finding->rule->mask ? sbx_finding_list_paths(finding) : NULL;
        if (paths && paths->len == 1 && sbx_path_is_within(paths->pdata[0], path))
            return TRUE;
    }
    return FALSE;
}

static void expect_hidden(const Planner *planner, SbxTrial *trial, const char *path)
{
    g_auto(GStrv) names = g_file_test(path, G_FILE_TEST_IS_DIR) ? sbx_dir_list(path, NULL) : NULL;
    expect(planner, trial, SBX_PROBE_WRITE_HARD, path, "no absent");
    if (!names || (!has_reopened_part(planner, path) && !holds_mask(planner, path))) {
        gboolean is_masked = !names && holds_mask(planner, path);
        expect(planner, trial, is_masked ? SBX_PROBE_MASKED_FILE : SBX_PROBE_READ, path,
               is_masked ? "masked no absent empty" : "no absent empty");
        return;
    }
    for (char **name = names; *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        if (access_of(planner, inner) == SBX_VIEW_HIDDEN && !has_reopened_part(planner, inner) &&
            !g_file_test(inner, G_FILE_TEST_IS_SYMLINK))
            expect_hidden(planner, trial, inner);
    }
}

static void expect_readable(const Planner *planner, SbxTrial *trial, const char *path)
{
    struct stat info = {0};
    g_auto(GStrv) names =
        stat(path, &info) == 0 && S_ISDIR(info.st_mode) ? sbx_dir_list(path, NULL) : NULL;
    gboolean has_contents = names ? *names != NULL : info.st_size > 0;
    expect(planner, trial, SBX_PROBE_READ, path, has_contents ? "yes" : "yes empty");
}

/* Whether the sandbox has something of its own, or nothing, where the host has this. */
static gboolean is_replaced(const Planner *planner, const char *path)
{
    return access_of(planner, path) >= SBX_VIEW_SCRATCH || g_str_equal(path, "/");
}

static void try_path(const Planner *planner, SbxTrial *trial, int kind, const char *path)
{
    SbxViewAccess access = access_of(planner, path);
    if (g_str_equal(path, "/") && planner->options->kind != SBX_SANDBOX_VM) {
        static const char *const tops[] = {"/etc", "/home", "/usr", "/var"};
        for (gsize i = 0; i < G_N_ELEMENTS(tops); i++)
            if (kind != SBX_POLICY_ALLOW_WRITE || !euidaccess(tops[i], W_OK))
                try_path(planner, trial, kind, tops[i]);
    } else if (is_replaced(planner, path)) {
        /* A file of that name that is the sandbox's own would show nothing. */
        if (access == SBX_VIEW_SCRATCH && !g_hash_table_contains(planner->view->by_path, path))
            expect(planner, trial, SBX_PROBE_READ, path, "absent");
    } else if (kind == SBX_POLICY_DENY_WRITE) {
        expect(planner, trial, SBX_PROBE_WRITE_HARD, path, "no absent");
    } else if (access == SBX_VIEW_HIDDEN) {
        expect_hidden(planner, trial, path);
    } else if (kind == SBX_POLICY_ALLOW_WRITE) {
        expect(planner, trial, SBX_PROBE_WRITE, path, access == SBX_VIEW_WRITABLE ? "yes" : "no");
    } else if (kind != SBX_POLICY_ALLOW_SOCKET || !g_file_test(path, G_FILE_TEST_EXISTS) ||
               g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_REGULAR)) {
        expect_readable(planner, trial, path);
    } else if (planner->options->kind != SBX_SANDBOX_VM) {
        expect(planner, trial, SBX_PROBE_SOCKET, path, "yes");
    }
}

/* With nothing there, the question is whether the sandbox could put something there. */
static void try_absent(const Planner *planner, SbxTrial *trial, const SbxFinding *finding)
{
    const char *rest = NULL;
    g_autofree char *head = sbx_glob_split(finding->rule->value, &rest);
    g_autofree char *folder = sbx_path_resolve(head);
    while (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        g_autofree char *inner = folder;
        folder = g_path_get_dirname(inner);
    }
    SbxViewAccess access = access_of(planner, folder);
    if (access == SBX_VIEW_WRITABLE)
        expect(planner, trial, SBX_PROBE_WRITE, folder, "yes no");
    else if (access == SBX_VIEW_SCRATCH && !*rest)
        expect(planner, trial, SBX_PROBE_READ, head, "absent");
    else if (access < SBX_VIEW_SCRATCH || planner->options->kind != SBX_SANDBOX_VM)
        expect(planner, trial, SBX_PROBE_WRITE_HARD, folder, "no absent");
    sbx_trial_describe(trial, "nothing is there, and %s %s", folder,
                       access == SBX_VIEW_WRITABLE ? "is writable"
                                                   : "on the host cannot be written");
}

/* A VM has only its shares, so a rule on anything else holds if the host's files are not there. */
static void try_unshared(const Planner *planner, SbxTrial *trial)
{
    sbx_trial_expect(trial, SBX_PROBE_READ, planner->unshared, "absent");
    sbx_trial_describe(trial, "it is not shared, and the host's other files are not there");
}

static void add_control(const Planner *planner, SbxTrial *trial, int kind, const char *path)
{
    if (kind == SBX_POLICY_ALLOW_WRITE || kind == SBX_POLICY_DENY_WRITE)
        control_writing(planner, trial);
    else if (kind == SBX_POLICY_ALLOW_SOCKET)
        sbx_trial_control(trial, SBX_PROBE_OWN_SOCKET, "", g_strdup(SBX_CONTROL_OWN_SOCKET));
    else
        control_reading(planner, trial, path);
}

static const char *describe_kind(int kind)
{
    return kind == SBX_POLICY_ALLOW_WRITE  ? "writable"
           : kind == SBX_POLICY_DENY_WRITE ? "not writable"
           : kind == SBX_POLICY_DENY_READ  ? "hidden"
                                           : "within reach";
}

static void plan_built_in(const Planner *planner, const SbxFinding *finding)
{
    const SbxRule *rule = finding->rule;
    g_autoptr(GPtrArray) paths =
        sbx_survey_list_protected(planner->survey, finding, planner->listed);
    for (guint i = 0; i < paths->len; i++) {
        SbxRule one = {rule->kind, paths->pdata[i], rule->source};
        SbxTrial *trial = sbx_trials_add_for(planner->trials, &one);
        try_path(planner, trial, rule->kind, one.value);
        sbx_trial_describe(trial, "%s", describe_kind(rule->kind));
        add_control(planner, trial, rule->kind, one.value);
    }
}

static void plan_finding(const Planner *planner, const SbxFinding *finding)
{
    const SbxRule *rule = finding->rule;
    g_autoptr(GPtrArray) paths = sbx_finding_list_paths(finding);
    if (rule->scope == SBX_SCOPE_BUILT_IN) {
        plan_built_in(planner, finding);
        return;
    }
    g_autofree char *note = NULL;
    SbxGrade grade = sbx_survey_grade(planner->survey, finding, &note);
    SbxTrial *trial = sbx_trials_add_for(planner->trials, rule);
    trial->watched = grade == SBX_GRADE_WATCHED;
    for (guint i = 0; i < paths->len; i++)
        try_path(planner, trial, rule->kind, paths->pdata[i]);
    if (paths->len > 1)
        sbx_trial_describe(trial, "%u paths are %s", paths->len, describe_kind(rule->kind));
    else
        sbx_trial_describe(trial, "%s",
                           rule->mask ? "masked or hidden" : describe_kind(rule->kind));
    if (sbx_path_is_kernels(rule->value))
        sbx_trial_expect(trial, SBX_PROBE_READ, rule->value, "yes empty no");
    else if (paths->len == 0 && grade != SBX_GRADE_UNUSED)
        try_absent(planner, trial, finding);
    if (trial->attempts->len == 0 && grade != SBX_GRADE_UNUSED &&
        rule->kind != SBX_POLICY_ALLOW_SOCKET)
        try_unshared(planner, trial);
    else if (note || trial->attempts->len == 0)
        sbx_trial_describe(trial, "%s", note ? note : "a VM reaches no socket of the host");
    add_control(planner, trial, rule->kind, paths->len > 0 ? paths->pdata[0] : "/");
}

static void plan_rest(const Planner *planner)
{
    const SbxOptions *options = planner->options;
    SbxTrial *trial = sbx_trials_add(planner->trials, "all other files", SBX_SOURCE_BUILT_IN);
    const char *workspace = sbx_options_get_workspace(options);
    g_autofree char *above = g_path_get_dirname(workspace ? workspace : "/");
    const char *const samples[] = {"/", "/etc", "/usr", "/var/tmp", options->user_home, above};
    control_writing(planner, trial);
    if (options->kind == SBX_SANDBOX_VM) {
        try_unshared(planner, trial);
        return;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(samples); i++)
        if (access_of(planner, samples[i]) != SBX_VIEW_WRITABLE &&
            access_of(planner, samples[i]) != SBX_VIEW_SCRATCH)
            sbx_trial_expect(trial, SBX_PROBE_WRITE_HARD, samples[i], "no absent");
    sbx_trial_describe(trial, "not writable");
}

void sbx_trials_plan_files(GPtrArray *trials, const SbxOptions *options, const SbxSurvey *survey,
                           const char *unshared)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    Planner planner = {trials, options, survey, sbx_survey_get_view(survey), unshared, listed};
    const GPtrArray *findings = sbx_survey_get_findings(survey);
    for (guint i = 0; i < findings->len; i++)
        plan_finding(&planner, findings->pdata[i]);
    plan_rest(&planner);
}
