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

static void free_match(void *data)
{
    SbxMatch *match = data;
    g_hash_table_unref(match->paths);
    g_free(match->label);
    g_free(match->unfollowed);
    g_free(match);
}

static void follow_rule(SbxScan *scan, const SbxRule *rule, SbxMarkKind mark)
{
    SbxMatch *match = sbx_scan_add_match(scan, rule, mark);
    const SbxStep *step = sbx_walk_compile(scan, match, rule->value);
    if (step)
        sbx_walk(scan, "/", step);
    else
        sbx_scan_add_path(scan, match, "/", mark);
}

static void follow_own(SbxScan *scan, int kind, const char *path, SbxMarkKind mark)
{
    g_autofree char *whole = sbx_glob_escape(path);
    gboolean is_share = mark < SBX_MARK_ALLOW_WRITE;
    follow_rule(scan,
                sbx_rules_add(scan->own_rules, kind, whole,
                              is_share ? "shared path" : SBX_SOURCE_BUILT_IN,
                              is_share ? SBX_SCOPE_CALLER : SBX_SCOPE_BUILT_IN),
                mark);
}

static SbxMarkKind mark_for_share(const SbxScan *scan, guint index)
{
    if (((SbxMount *)scan->policy.mounts->pdata[index])->read_only)
        return SBX_MARK_SHARE_READ_ONLY;
    return index == 0 && sbx_rules_find(scan->policy.rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true")
               ? SBX_MARK_SHARE
               : SBX_MARK_SHARE_WRITABLE;
}

static void follow_share(SbxScan *scan, guint index)
{
    const char *path = ((SbxMount *)scan->policy.mounts->pdata[index])->host;
    SbxMarkKind mark = mark_for_share(scan, index);
    int kind = mark == SBX_MARK_SHARE_WRITABLE ? SBX_POLICY_ALLOW_WRITE
               : mark == SBX_MARK_SHARE        ? SBX_POLICY_ALLOW_READ
                                               : SBX_POLICY_DENY_WRITE;
    follow_own(scan, kind, path, mark);
    const SbxMatch *match = scan->matches->pdata[scan->matches->len - 1];
    if (!scan->error && !g_hash_table_contains(match->paths, path))
        sbx_error_set(&scan->error, SBX_ERROR_INVALID, "cannot share %s: %s%s", path,
                      match->unfollowed ? "it has become a symlink" : "it is gone",
                      index > 0 ? "; restore it, or take it away with sbx umount" : "");
}

static void follow_rules(SbxScan *scan, int kind, SbxMarkKind mark)
{
    for (guint i = 0; i < scan->policy.rules->len; i++) {
        const SbxRule *rule = scan->policy.rules->pdata[i];
        if (rule->kind != kind || rule->ignored)
            continue;
        if (mark > SBX_MARK_SCRATCH && sbx_path_is_kernels(rule->value) && !scan->error)
            sbx_error_set(&scan->error, SBX_ERROR_INVALID,
                          "cannot enforce %s %s (%s): a sandbox has its own /proc and /dev",
                          sbx_rule_get_kind_name(rule), rule->value, rule->source);
        follow_rule(scan, rule, mark);
    }
}

/* Until the allow rules have been followed, anything that they may come to counts as writable. */
static void guess_trees(SbxScan *scan)
{
    for (guint i = 0; i < scan->policy.mounts->len; i++)
        if (mark_for_share(scan, i) == SBX_MARK_SHARE_WRITABLE)
            g_hash_table_add(scan->trees,
                             g_strdup(((SbxMount *)scan->policy.mounts->pdata[i])->host));
    for (guint i = 0; i < scan->policy.rules->len; i++) {
        const SbxRule *rule = scan->policy.rules->pdata[i];
        const char *rest = NULL;
        g_autofree char *head = rule->kind == SBX_POLICY_ALLOW_WRITE && !rule->ignored
                                    ? sbx_glob_split(rule->value, &rest)
                                    : NULL;
        if (head)
            g_hash_table_add(scan->trees, sbx_path_resolve(head));
    }
}

static void collect_tree(void *data, void *value, void *trees)
{
    const SbxMark *mark = data;
    if (mark->kind == SBX_MARK_SHARE_WRITABLE || mark->kind == SBX_MARK_ALLOW_WRITE ||
        (mark->kind == SBX_MARK_SHARE && mark->path[1] && g_hash_table_contains(trees, "/")))
        g_hash_table_add(trees, g_strdup(mark->path));
}

static void follow_allows(SbxScan *scan)
{
    guess_trees(scan);
    for (guint i = 0; i < scan->policy.mounts->len; i++)
        follow_share(scan, i);
    follow_rules(scan, SBX_POLICY_ALLOW_WRITE, SBX_MARK_ALLOW_WRITE);
    follow_rules(scan, SBX_POLICY_ALLOW_READ, SBX_MARK_ALLOW_READ);
    follow_rules(scan, SBX_POLICY_ALLOW_SOCKET, SBX_MARK_ALLOW_READ);
    g_hash_table_remove_all(scan->trees);
    if (sbx_rules_find(scan->policy.rules, SBX_POLICY_ALLOW_WRITE, "/"))
        g_hash_table_add(scan->trees, g_strdup("/"));
    g_hash_table_foreach(scan->marks, collect_tree, scan->trees);
}

static void show_host(SbxScan *scan)
{
    g_auto(GStrv) names = scan->error ? NULL : sbx_dir_list("/", &scan->error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = sbx_path_join("/", *name);
        if (!sbx_text_is_one_of(path, "/proc /dev /tmp /sbx"))
            sbx_scan_add_mark(
                scan, path,
                g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? SBX_MARK_LINK : SBX_MARK_SHOW, NULL);
    }
    for (const char *const *scratch = sbx_scratch_folders; *scratch; scratch++)
        sbx_scan_add_mark(scan, *scratch, SBX_MARK_SCRATCH, NULL);
    sbx_scan_show_surroundings(scan, scan->policy.home);
}

static void hide_own_folders(SbxScan *scan)
{
    for (const char *const *folder = scan->policy.private_folders; *folder; folder++) {
        /* The folder must be guarded, or the sandbox could make it and choose our settings. */
        if (scan->watcher && sbx_scan_may_write(scan, *folder))
            g_mkdir_with_parents(*folder, 0700);
        follow_own(scan, SBX_POLICY_DENY_READ, *folder, SBX_MARK_PRIVATE);
    }
}

/* The keeper knows these by their paths. */
static void pin_shares(SbxScan *scan)
{
    g_autoptr(GList) trees = g_hash_table_get_keys(scan->trees);
    for (const GList *tree = trees; tree; tree = tree->next)
        sbx_file_rules_add_path(scan->by_name, &(SbxMark){tree->data, SBX_MARK_PIN});
    for (guint i = 0; i < scan->view->entries->len; i++) {
        const SbxViewEntry *entry = scan->view->entries->pdata[i];
        if (entry->access == SBX_VIEW_WRITABLE)
            sbx_file_rules_add_path(scan->by_name, &(SbxMark){entry->path, SBX_MARK_PIN});
    }
}

void sbx_scan_plan(SbxScan *scan)
{
    guint count = 0;
    void **marks = g_hash_table_get_keys_as_array(scan->marks, &count);
    g_autoptr(GPtrArray) array = g_ptr_array_sized_new(count);
    for (guint i = 0; i < count; i++)
        g_ptr_array_add(array, marks[i]);
    g_free(marks);
    g_clear_pointer(&scan->view, sbx_view_free);
    scan->view = sbx_view_plan(array);
}

gboolean sbx_scan_end_pass(SbxScan *scan, GError **error)
{
    g_hash_table_remove_all(scan->listings);
    scan->looked_at = 0;
    if (!scan->error)
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&scan->error));
    return FALSE;
}

SbxScan *sbx_scan_new(const SbxFilePolicy *policy, SbxScanPurpose purpose, SbxWait wait,
                      GError **error)
{
    gboolean watch = purpose == SBX_SCAN_TO_RUN;
    g_autoptr(SbxScan) scan = g_new(SbxScan, 1);
    *scan = (SbxScan){
        .policy = *policy,
        .own_rules = sbx_rules_new(),
        .matches = g_ptr_array_new_with_free_func(free_match),
        .marks = g_hash_table_new_full(hash_mark, marks_equal, free_mark, NULL),
        .trees = sbx_path_set_new(),
        .chains = sbx_path_set_new(),
        .starts = g_hash_table_new_full(hash_start, starts_equal, g_free, NULL),
        .steps = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_step_free),
        .watcher = watch ? sbx_watcher_new(error) : NULL,
        .by_name = sbx_file_rules_new(),
        .searches = !watch,
        .wait = wait,
        .listings =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_array_unref),
    };
    if (watch && !scan->watcher)
        return NULL;
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "files", "table", NULL);
    scan->rebuilder = sbx_rebuilder_new(scan);
    follow_allows(scan);
    if (policy->shows_host)
        show_host(scan);
    follow_rules(scan, SBX_POLICY_DENY_WRITE, SBX_MARK_DENY_WRITE);
    sbx_scan_plan(scan);
    follow_rules(scan, SBX_POLICY_DENY_READ, SBX_MARK_DENY_READ);
    sbx_scan_hide_credentials(scan, table);
    const SbxRule *block = sbx_rules_find(policy->rules, SBX_SWITCH_BLOCK_READS, NULL);
    if (block && policy->shows_host)
        sbx_scan_hide_surroundings(scan, block);
    hide_own_folders(scan);
    follow_rules(scan, SBX_POLICY_HOLD, SBX_MARK_HOLD);
    sbx_scan_hold_executed(scan, table);
    sbx_scan_plan(scan);
    pin_shares(scan);
    sbx_rebuilder_plan(scan->rebuilder);
    return sbx_scan_end_pass(scan, error) ? g_steal_pointer(&scan) : NULL;
}

void sbx_scan_free(SbxScan *scan)
{
    sbx_file_rules_free(scan->by_name);
    g_clear_pointer(&scan->rebuilder, sbx_rebuilder_free);
    g_clear_pointer(&scan->watcher, sbx_watcher_free);
    g_clear_pointer(&scan->view, sbx_view_free);
    g_clear_pointer(&scan->changed, g_hash_table_unref);
    g_ptr_array_unref(scan->matches);
    g_ptr_array_unref(scan->own_rules);
    g_ptr_array_unref(scan->steps);
    g_hash_table_unref(scan->marks);
    g_hash_table_unref(scan->trees);
    g_hash_table_unref(scan->chains);
    g_hash_table_unref(scan->starts);
    g_hash_table_unref(scan->listings);
    g_free(scan);
}

const SbxView *sbx_scan_get_view(const SbxScan *scan)
{
    return scan->view;
}

const GPtrArray *sbx_scan_get_matches(const SbxScan *scan)
{
    return scan->matches;
}

SbxFileRules *sbx_scan_get_rules(const SbxScan *scan)
{
    return scan->by_name;
}

gboolean sbx_scan_hides_by_name(const SbxScan *scan)
{
    return scan->hides_by_name;
}

gboolean sbx_scan_restricts_writes(const SbxScan *scan)
{
    return scan->restricts_writes;
}

static void add_root(const SbxScan *scan, GPtrArray *roots, const char *path)
{
    g_autofree char *folder =
        g_file_test(path, G_FILE_TEST_IS_DIR) ? g_strdup(path) : g_path_get_dirname(path);
    if (sbx_view_get_access(scan->view, path) == SBX_VIEW_WRITABLE)
        sbx_strings_add_once(roots, folder);
}

GPtrArray *sbx_scan_list_roots(const SbxScan *scan)
{
    GPtrArray *roots = sbx_strings_new();
    for (guint i = 0; i < scan->policy.mounts->len; i++)
        add_root(scan, roots, ((SbxMount *)scan->policy.mounts->pdata[i])->host);
    for (guint i = 0; i < scan->view->entries->len; i++)
        add_root(scan, roots, ((SbxViewEntry *)scan->view->entries->pdata[i])->path);
    return roots;
}
