/* What a scan's matches amount to. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "workspace/scan-private.h"

GPtrArray *sbx_match_list_paths(const SbxMatch *match)
{
    GPtrArray *paths = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_autoptr(GList) all = g_hash_table_get_keys(match->paths);
    for (GList *path = all; path; path = path->next) {
        g_autofree char *folder = g_path_get_dirname(path->data);
        if (g_str_equal(path->data, "/") || !sbx_path_find_above(match->paths, folder))
            g_ptr_array_add(paths, path->data);
    }
    sbx_strings_sort(paths);
    return paths;
}

GPtrArray *sbx_scan_list_protected(const SbxScan *scan, const SbxMatch *match, GHashTable *listed)
{
    GPtrArray *paths = sbx_match_list_paths(match);
    SbxViewAccess wanted =
        match->rule->kind == SBX_POLICY_DENY_READ ? SBX_VIEW_HIDDEN : SBX_VIEW_WRITABLE;
    for (guint i = paths->len; i-- > 0;)
        if (sbx_view_get_access(scan->view, paths->pdata[i]) != wanted ||
            !g_hash_table_add(listed, paths->pdata[i]))
            g_ptr_array_remove_index(paths, i);
    return paths;
}

static gboolean opens_something(const SbxScan *scan, const SbxMatch *match)
{
    SbxViewAccess needed =
        match->rule->kind == SBX_POLICY_ALLOW_WRITE ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY;
    g_autoptr(GList) paths = g_hash_table_get_keys(match->paths);
    for (GList *path = paths; path; path = path->next)
        if (g_str_equal(path->data, "/") || sbx_view_get_access(scan->view, path->data) <= needed)
            return TRUE;
    return FALSE;
}

char *sbx_scan_explain_unused(const SbxScan *scan, const SbxMatch *match)
{
    if (sbx_match_restricts(match) || sbx_path_is_kernels(match->rule->value) ||
        (g_hash_table_size(match->paths) == 0 && match->reaches_writable) ||
        opens_something(scan, match))
        return NULL;
    g_autofree char *link = match->unfollowed ? sbx_escape(match->unfollowed) : NULL;
    if (g_hash_table_size(match->paths) > 0)
        return g_strdup(scan->policy.shows_host
                            ? "another rule keeps it shut"
                            : "it is not shared, or another rule still denies it");
    return link ? g_strdup_printf("%s is a symlink that a sandbox could have made", link)
                : g_strdup("nothing is there");
}
