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
gboolean sbx_scan_add_mark(SbxScan *scan, const char *path, SbxMarkKind kind, SbxMarkFlags flags)
{
    SbxMark mark = {(char *)path, kind, flags};
    if (scan->error || g_hash_table_contains(scan->marks, &mark))
        return FALSE;
    if (g_hash_table_size(scan->marks) >= MARKS_MAX)
        return sbx_fail(&scan->error, SBX_ERROR_LIMIT,
                        "the file rules match over %d paths, the last being %s; name their folders",
                        MARKS_MAX, path);
    mark.path = g_strdup(path);
    return g_hash_table_add(scan->marks, g_memdup2(&mark, sizeof mark));
}

/* A temporary folder is private, but what the policy names in the host's keeps its surroundings. */
void sbx_scan_show_surroundings(SbxScan *scan, const char *path)
{
    for (const char *const *scratch = sbx_scratch_folders; *scratch; scratch++) {
        gsize length = strlen(*scratch);
        if (!sbx_path_is_within(path, *scratch) || !path[length])
            continue;
        g_autofree char *top = g_strndup(path, length + 1 + strcspn(path + length + 1, "/"));
        sbx_scan_add_mark(scan, top, SBX_MARK_SHOW, 0);
    }
}

/* As opposed to a deny's match by a wildcard, or through a link that a sandbox may have made. */
static gboolean is_named(const SbxMatch *match, const char *path)
{
    return match->mark < SBX_MARK_SCRATCH ||
           (!(match->flags & SBX_MARK_BUILT_IN) && g_str_equal(path, match->rule->value));
}

SbxMatch *sbx_scan_add_match(SbxScan *scan, const SbxRule *rule, SbxMarkKind mark)
{
    SbxMatch *match = g_new(SbxMatch, 1);
    *match = (SbxMatch){rule, sbx_path_set_new(), mark, .watched_dirs = sbx_strings_new()};
    match->flags = (sbx_glob_is_wild(rule->value) ? SBX_MARK_FROM_GLOB : 0) |
                   (sbx_rule_is_projects(rule) ? SBX_MARK_FROM_PROJECT : 0) |
                   (rule->scope == SBX_SCOPE_BUILT_IN ? SBX_MARK_BUILT_IN : 0);
    g_ptr_array_add(scan->matches, match);
    return match;
}

void sbx_scan_add_path(SbxScan *scan, SbxMatch *match, const char *path, SbxMarkKind kind)
{
    if (sbx_path_is_kernels(path) ||
        (scan->protector && sbx_protector_intercept(scan->protector, match, path)))
        return;
    gboolean is_new = sbx_scan_add_mark(scan, path, kind, match->flags);
    if (kind == match->mark)
        g_hash_table_add(match->paths, g_strdup(path));
    if (scan->changes)
        sbx_scan_note_change(scan, is_new ? SBX_CHANGE_APPEARED : SBX_CHANGE_REPLACED, path,
                             match->rule);
    else if (scan->policy.shows_host && kind == match->mark && is_named(match, path))
        sbx_scan_show_surroundings(scan, path);
}

void sbx_scan_note_change(SbxScan *scan, SbxChangeKind kind, const char *path, const SbxRule *rule)
{
    SbxChange change = {kind, g_strdup(path), rule};
    g_array_append_val(scan->changes, change);
}

gboolean sbx_scan_may_write(const SbxScan *scan, const char *path)
{
    return sbx_path_find_above(scan->trees, path) != NULL;
}

gboolean sbx_match_restricts(const SbxMatch *match)
{
    return match->mark > SBX_MARK_SCRATCH || match->mark == SBX_MARK_SHARE_READ_ONLY;
}
