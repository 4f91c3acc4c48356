/* What a scan has matched so far. The parts that search all report here. */
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/scan-private.h"
#include "workspace/scan.h"
#include <string.h>
#include <sys/stat.h>

enum {
    MARKS_MAX = 50000
};

const char *const sbx_scratch_folders[] = {"/tmp", "/dev/shm", NULL};

GHashTable *sbx_path_set_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

/* Says whether the mark is new. */
gboolean sbx_scan_add_mark(SbxScan *scan, const char *path, SbxMarkKind kind, const SbxMatch *match)
{
    SbxMark mark = {(char *)path, kind, match ? match->flags : 0, match ? match->label : NULL};
    if (scan->error || g_hash_table_contains(scan->marks, &mark))
        return FALSE;
    if (g_hash_table_size(scan->marks) >= MARKS_MAX)
        return sbx_fail(&scan->error, SBX_ERROR_LIMIT,
                        "the file rules match over %d paths, the last being %s; name their folders",
                        MARKS_MAX, path);
    sbx_file_rules_add_path(scan->by_name, &mark);
    scan->restricts_writes |= (kind > SBX_MARK_SCRATCH || kind == SBX_MARK_SHARE_READ_ONLY) &&
                              sbx_scan_may_write(scan, path);
    mark.path = g_strdup(path);
    return g_hash_table_add(scan->marks, g_memdup2(&mark, sizeof mark));
}

void sbx_scan_add_pattern(SbxScan *scan, const char *folder, const SbxStep *step)
{
    const SbxMatch *match = step->match;
    g_autofree char *start = sbx_glob_escape(folder);
    g_autoptr(GString) pattern = g_string_new(start);
    for (; step; step = step->next) {
        /* The walk goes on from above, and comes here again. */
        if (step->kind == SBX_STEP_UP)
            return;
        g_autofree char *name =
            step->kind == SBX_STEP_NAME ? sbx_glob_escape(step->name) : g_strdup(step->name);
        g_string_append_printf(pattern, "/%s", name);
    }
    sbx_file_rules_add(scan->by_name,
                       &(SbxMark){pattern->str, match->mark, match->flags, match->label});
    scan->restricts_writes = TRUE;
    scan->hides_by_name |= match->mark == SBX_MARK_DENY_READ;
}

/* A temporary folder is private, but what the policy names in the host's keeps its surroundings. */
void sbx_scan_show_surroundings(SbxScan *scan, const char *path)
{
    for (const char *const *scratch = sbx_scratch_folders; *scratch; scratch++) {
        gsize length = strlen(*scratch);
        if (!sbx_path_is_within(path, *scratch) || !path[length])
            continue;
        g_autofree char *top = g_strndup(path, length + 1 + strcspn(path + length + 1, "/"));
        sbx_scan_add_mark(scan, top, SBX_MARK_SHOW, NULL);
    }
}

/* As opposed to a deny's match by a wildcard, or through a link that a sandbox may have made. */
static gboolean is_named(const SbxMatch *match, const char *path)
{
    return match->mark < SBX_MARK_SCRATCH ||
           (!(match->flags & SBX_MARK_BUILT_IN) && g_str_equal(path, match->rule->value));
}

static char *make_label(const SbxRule *rule)
{
    if (rule->scope == SBX_SCOPE_BUILT_IN)
        return g_strdup("a built-in rule");
    if (!g_str_equal(rule->source, SBX_SOURCE_CALLER))
        return g_strdup_printf("the rule %s %s in %s", sbx_rule_get_kind_name(rule), rule->value,
                               rule->source);
    return g_strdup_printf("the rule %s %s",
                           rule->mask                           ? "--mask"
                           : rule->kind == SBX_POLICY_DENY_READ ? "--hide"
                                                                : "--deny-write",
                           rule->value);
}

SbxMatch *sbx_scan_add_match(SbxScan *scan, const SbxRule *rule, SbxMarkKind mark)
{
    SbxMatch *match = g_new(SbxMatch, 1);
    *match = (SbxMatch){rule, sbx_path_set_new(), mark, .label = make_label(rule)};
    match->flags = (sbx_glob_is_wild(rule->value) ? SBX_MARK_FROM_GLOB : 0) |
                   (sbx_rule_is_projects(rule) ? SBX_MARK_FROM_PROJECT : 0) |
                   (rule->scope == SBX_SCOPE_BUILT_IN ? SBX_MARK_BUILT_IN : 0);
    g_ptr_array_add(scan->matches, match);
    return match;
}

void sbx_scan_add_path(SbxScan *scan, SbxMatch *match, const char *path, SbxMarkKind kind)
{
    if (sbx_path_is_kernels(path))
        return;
    sbx_scan_add_mark(scan, path, kind, match);
    if (kind == match->mark)
        g_hash_table_add(match->paths, g_strdup(path));
    if (scan->changed)
        g_hash_table_add(scan->changed, g_strdup(path));
    else if (scan->policy.shows_host && kind == match->mark && is_named(match, path))
        sbx_scan_show_surroundings(scan, path);
}

gboolean sbx_scan_may_write(const SbxScan *scan, const char *path)
{
    return sbx_path_find_above(scan->trees, path) != NULL;
}

gboolean sbx_match_restricts(const SbxMatch *match)
{
    return match->mark > SBX_MARK_SCRATCH || match->mark == SBX_MARK_SHARE_READ_ONLY;
}
