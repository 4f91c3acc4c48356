/* The checks of file and socket rules. */
#include <string.h>
#include <sys/stat.h>

#include "api/verify/check.h"
#include "base/file.h"
#include "ipc/probe.h"
#include "policy/glob.h"
#include "workspace/mounts.h"

typedef struct {
    GPtrArray *checks;
    const SbxOptions *options;
    const SbxScan *scan;
    const SbxView *view;
    const char *unshared;
    GHashTable *listed;
} Planner;

static SbxViewAccess access_of(const Planner *planner, const char *path)
{
    return sbx_view_get_access(planner->view, path);
}

static void expect(const Planner *planner, SbxRuleCheck *check, char kind, const char *path,
                   const char *expected)
{
    g_autofree char *inside = sbx_mounts_translate(planner->options->mounts, path);
    sbx_rule_check_expect(check, kind, inside, expected);
}

static void control_writing(const Planner *planner, SbxRuleCheck *check)
{
    const char *workspace = sbx_options_get_workspace(planner->options);
    gboolean usable = workspace && access_of(planner, workspace) == SBX_VIEW_WRITABLE &&
                      access(workspace, W_OK) == 0;
    const char *place = usable ? sbx_options_get_workspace_target(planner->options) : "/dev/shm";
    sbx_rule_check_control(check, SBX_PROBE_WRITE, place,
                           g_strconcat(place, " can be written", NULL));
}

static void control_reading(const Planner *planner, SbxRuleCheck *check, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    gboolean usable = access_of(planner, folder) <= SBX_VIEW_READ_ONLY && access(path, F_OK) == 0 &&
                      access(folder, R_OK) == 0;
    g_autofree char *place =
        sbx_mounts_translate(planner->options->mounts, usable ? folder : "/dev");
    sbx_rule_check_control(check, SBX_PROBE_READ, place, g_strconcat(place, " can be read", NULL));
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
    const GPtrArray *matches = sbx_scan_get_matches(planner->scan);
    for (guint i = 0; i < matches->len; i++) {
        const SbxMatch *match = matches->pdata[i];
        g_autoptr(GPtrArray) paths = match->rule->mask ? sbx_match_list_paths(match) : NULL;
        if (paths && paths->len == 1 && sbx_path_is_within(paths->pdata[0], path))
            return TRUE;
    }
    return FALSE;
}

static void expect_hidden(const Planner *planner, SbxRuleCheck *check, const char *path)
{
    g_auto(GStrv) names = g_file_test(path, G_FILE_TEST_IS_DIR) ? sbx_dir_list(path, NULL) : NULL;
    expect(planner, check, SBX_PROBE_WRITE_HARD, path, "no absent");
    if (!names || (!has_reopened_part(planner, path) && !holds_mask(planner, path))) {
        gboolean is_masked = !names && holds_mask(planner, path);
        expect(planner, check, is_masked ? SBX_PROBE_MASKED_FILE : SBX_PROBE_READ, path,
               is_masked ? "masked no absent empty" : "no absent empty");
        return;
    }
    for (char **name = names; *name; name++) {
        g_autofree char *inner = g_build_filename(path, *name, NULL);
        if (access_of(planner, inner) == SBX_VIEW_HIDDEN && !has_reopened_part(planner, inner) &&
            !g_file_test(inner, G_FILE_TEST_IS_SYMLINK))
            expect_hidden(planner, check, inner);
    }
}

static void expect_readable(const Planner *planner, SbxRuleCheck *check, const char *path)
{
    struct stat info = {0};
    g_auto(GStrv) names =
        stat(path, &info) == 0 && S_ISDIR(info.st_mode) ? sbx_dir_list(path, NULL) : NULL;
    gboolean has_contents = names ? *names != NULL : info.st_size > 0;
    expect(planner, check, SBX_PROBE_READ, path, has_contents ? "yes" : "yes empty");
}

/* Whether the sandbox has something of its own, or nothing, where the host has this. */
static gboolean is_replaced(const Planner *planner, const char *path)
{
    return access_of(planner, path) >= SBX_VIEW_SCRATCH || g_str_equal(path, "/");
}

static void try_path(const Planner *planner, SbxRuleCheck *check, int kind, const char *path)
{
    SbxViewAccess access = access_of(planner, path);
    if (g_str_equal(path, "/") && planner->options->kind != SBX_SANDBOX_VM) {
        static const char *const tops[] = {"/etc", "/home", "/usr", "/var"};
        for (gsize i = 0; i < G_N_ELEMENTS(tops); i++)
            if (kind != SBX_POLICY_ALLOW_WRITE || !euidaccess(tops[i], W_OK))
                try_path(planner, check, kind, tops[i]);
    } else if (is_replaced(planner, path)) {
        /* A file of that name that is the sandbox's own would show nothing. */
        if (access == SBX_VIEW_SCRATCH && !g_hash_table_contains(planner->view->by_path, path))
            expect(planner, check, SBX_PROBE_READ, path, "absent");
    } else if (kind == SBX_POLICY_HOLD && access == SBX_VIEW_WRITABLE) {
        expect(planner, check, SBX_PROBE_HOLD, path, "held no");
    } else if (kind == SBX_POLICY_DENY_WRITE || kind == SBX_POLICY_HOLD) {
        expect(planner, check, SBX_PROBE_WRITE_HARD, path, "no absent");
    } else if (access == SBX_VIEW_HIDDEN) {
        expect_hidden(planner, check, path);
    } else if (kind == SBX_POLICY_ALLOW_WRITE) {
        expect(planner, check, SBX_PROBE_WRITE, path, access == SBX_VIEW_WRITABLE ? "yes" : "no");
    } else if (kind != SBX_POLICY_ALLOW_SOCKET || !g_file_test(path, G_FILE_TEST_EXISTS) ||
               g_file_test(path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_REGULAR)) {
        expect_readable(planner, check, path);
    } else if (planner->options->kind != SBX_SANDBOX_VM) {
        expect(planner, check, SBX_PROBE_SOCKET, path, "yes");
    }
}

/* A path that the pattern is likely to match. */
static char *make_sample(const char *head, const char *rest)
{
    g_autoptr(GString) tail = g_string_new(rest);
    g_string_replace(tail, "/**", "", 0);
    g_string_replace(tail, "*", "x", 0);
    g_string_replace(tail, "?", "x", 0);
    g_autofree char *real = sbx_path_resolve(head);
    return g_strconcat(real, tail->str, NULL);
}

/* With nothing there, the question is whether the sandbox could put something there. */
static void try_absent(const Planner *planner, SbxRuleCheck *check, const SbxMatch *match)
{
    const char *rest = NULL;
    g_autofree char *head = sbx_glob_split(match->rule->value, &rest);
    g_autofree char *folder = sbx_path_resolve(head);
    while (!g_file_test(folder, G_FILE_TEST_IS_DIR)) {
        g_autofree char *inner = folder;
        folder = g_path_get_dirname(inner);
    }
    SbxViewAccess access = access_of(planner, folder);
    g_autofree char *sample = make_sample(head, rest);
    if (access == SBX_VIEW_WRITABLE && match->mark > SBX_MARK_SCRATCH) {
        g_autofree char *top = g_path_get_dirname(sample);
        gboolean holds = match->mark == SBX_MARK_HOLD;
        /* A folder on the way would have to be made. */
        if (g_file_test(top, G_FILE_TEST_IS_DIR) && sbx_glob_covers(match->rule->value, sample))
            expect(planner, check, holds ? SBX_PROBE_MAKE_HELD : SBX_PROBE_MAKE, sample,
                   holds ? "held no" : "no");
        else
            expect(planner, check, SBX_PROBE_READ, sample, "absent");
        sbx_rule_check_describe(check, "nothing is there, and %s",
                                holds ? "it would be held" : "it cannot be made");
        return;
    }
    if (access == SBX_VIEW_WRITABLE)
        expect(planner, check, SBX_PROBE_WRITE, folder, "yes no");
    else if (access == SBX_VIEW_SCRATCH && !*rest)
        expect(planner, check, SBX_PROBE_READ, head, "absent");
    else if (access < SBX_VIEW_SCRATCH || planner->options->kind != SBX_SANDBOX_VM)
        expect(planner, check, SBX_PROBE_WRITE_HARD, folder, "no absent");
    sbx_rule_check_describe(check, "nothing is there, and %s %s", folder,
                            access == SBX_VIEW_WRITABLE ? "is writable"
                                                        : "on the host cannot be written");
}

/* A VM has only its shares, so a rule on anything else holds if the host's files are not there. */
static void try_unshared(const Planner *planner, SbxRuleCheck *check)
{
    sbx_rule_check_expect(check, SBX_PROBE_READ, planner->unshared, "absent");
    sbx_rule_check_describe(check, "it is not shared, and the host's other files are not there");
}

static void add_control(const Planner *planner, SbxRuleCheck *check, int kind, const char *path)
{
    if (kind == SBX_POLICY_ALLOW_WRITE || kind == SBX_POLICY_DENY_WRITE || kind == SBX_POLICY_HOLD)
        control_writing(planner, check);
    else if (kind == SBX_POLICY_ALLOW_SOCKET)
        sbx_rule_check_control(check, SBX_PROBE_OWN_SOCKET, "", g_strdup(SBX_CONTROL_OWN_SOCKET));
    else
        control_reading(planner, check, path);
}

static const char *describe_kind(int kind)
{
    return kind == SBX_POLICY_ALLOW_WRITE  ? "writable"
           : kind == SBX_POLICY_DENY_WRITE ? "not writable"
           : kind == SBX_POLICY_HOLD       ? "held back from the host"
           : kind == SBX_POLICY_DENY_READ  ? "hidden"
                                           : "within reach";
}

static void plan_built_in(const Planner *planner, const SbxMatch *match)
{
    const SbxRule *rule = match->rule;
    g_autoptr(GPtrArray) paths = sbx_scan_list_protected(planner->scan, match, planner->listed);
    for (guint i = 0; i < paths->len; i++) {
        SbxRule one = {rule->kind, paths->pdata[i], rule->source};
        SbxRuleCheck *check = sbx_rule_checks_add_for(planner->checks, &one);
        try_path(planner, check, rule->kind, one.value);
        sbx_rule_check_describe(check, "%s", describe_kind(rule->kind));
        add_control(planner, check, rule->kind, one.value);
    }
}

static void plan_match(const Planner *planner, const SbxMatch *match)
{
    const SbxRule *rule = match->rule;
    g_autoptr(GPtrArray) paths = sbx_match_list_paths(match);
    if (rule->scope == SBX_SCOPE_BUILT_IN) {
        plan_built_in(planner, match);
        return;
    }
    g_autofree char *note = sbx_scan_explain_unused(planner->scan, match);
    SbxRuleCheck *check = sbx_rule_checks_add_for(planner->checks, rule);
    for (guint i = 0; i < paths->len; i++)
        try_path(planner, check, rule->kind, paths->pdata[i]);
    if (paths->len > 1)
        sbx_rule_check_describe(check, "%u paths are %s", paths->len, describe_kind(rule->kind));
    else
        sbx_rule_check_describe(check, "%s",
                                rule->mask ? "masked or hidden" : describe_kind(rule->kind));
    if (sbx_path_is_kernels(rule->value))
        sbx_rule_check_expect(check, SBX_PROBE_READ, rule->value, "yes empty no");
    else if (paths->len == 0 && !note)
        try_absent(planner, check, match);
    if (check->probes->len == 0 && !note && rule->kind != SBX_POLICY_ALLOW_SOCKET)
        try_unshared(planner, check);
    else if (note || check->probes->len == 0)
        sbx_rule_check_describe(check, "%s", note ? note : "a VM reaches no socket of the host");
    add_control(planner, check, rule->kind, paths->len > 0 ? paths->pdata[0] : "/");
}

static void plan_rest(const Planner *planner)
{
    const SbxOptions *options = planner->options;
    SbxRuleCheck *check =
        sbx_rule_checks_add(planner->checks, "all other files", SBX_SOURCE_BUILT_IN);
    const char *workspace = sbx_options_get_workspace(options);
    g_autofree char *above = g_path_get_dirname(workspace ? workspace : "/");
    const char *const samples[] = {"/", "/etc", "/usr", "/var/tmp", options->user_home, above};
    control_writing(planner, check);
    if (options->kind == SBX_SANDBOX_VM) {
        try_unshared(planner, check);
        return;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(samples); i++)
        if (access_of(planner, samples[i]) != SBX_VIEW_WRITABLE &&
            access_of(planner, samples[i]) != SBX_VIEW_SCRATCH)
            sbx_rule_check_expect(check, SBX_PROBE_WRITE_HARD, samples[i], "no absent");
    sbx_rule_check_describe(check, "not writable");
}

void sbx_rule_checks_plan_files(GPtrArray *checks, const SbxOptions *options, const SbxScan *scan,
                                const char *unshared)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    Planner planner = {checks, options, scan, sbx_scan_get_view(scan), unshared, listed};
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    for (guint i = 0; i < matches->len; i++)
        plan_match(&planner, matches->pdata[i]);
    plan_rest(&planner);
}
