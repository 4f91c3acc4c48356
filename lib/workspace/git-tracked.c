/* git takes a tracked file that is hidden for changed or deleted, and would commit that. This finds
 * such a file, for a warning. */
#include <string.h>

#include "base/file.h"
#include "workspace/git.h"
#include "workspace/scan-private.h"

/* Returns the top folder of the repository that the workspace is in, or NULL. */
static char *find_top(const char *workspace)
{
    g_autofree char *top = g_strdup(workspace);
    for (; strlen(top) > 1; *strrchr(top, '/') = '\0') {
        g_autofree char *index = g_strconcat(top, "/.git/index", NULL);
        if (g_file_test(index, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&top);
    }
    return NULL;
}

static gboolean is_within(void *path, void *value, void *top)
{
    return sbx_path_is_within(path, top) || sbx_path_is_within(top, path);
}

static gboolean hides_by_choice(const SbxScan *scan, const char *top)
{
    for (guint i = 0; i < scan->matches->len; i++) {
        const SbxMatch *match = scan->matches->pdata[i];
        if (match->mark == SBX_MARK_DENY_READ && !(match->flags & SBX_MARK_BUILT_IN) &&
            (g_hash_table_find(match->paths, is_within, (char *)top) ||
             (!scan->policy.shows_host && strstr(match->rule->value, "**"))))
            return TRUE;
    }
    return FALSE;
}

char *sbx_scan_find_tracked_hidden(const SbxScan *scan, const char *workspace, SbxWait wait)
{
    g_autofree char *top = workspace ? find_top(workspace) : NULL;
    if (!top || !hides_by_choice(scan, top))
        return NULL;
    g_autofree char *git = g_build_filename(top, ".git", NULL);
    g_autofree char *index = g_build_filename(git, "index", NULL);
    if (sbx_view_get_access(scan->view, index) != SBX_VIEW_WRITABLE)
        return NULL;
    g_autoptr(GError) ignored = NULL;
    g_autoptr(GPtrArray) names = sbx_git_list_tracked(git, wait, &ignored);
    for (guint i = 0; names && i < names->len; i++) {
        g_autofree char *path = sbx_path_join(top, names->pdata[i]);
        if (sbx_file_rules_decide(scan->by_name, path, SBX_USE_READ, &(SbxFileFacts){0}).effect ==
            SBX_FILE_HIDE)
            return g_steal_pointer(&path);
    }
    return NULL;
}
