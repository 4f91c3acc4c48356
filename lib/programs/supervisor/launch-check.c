#include "programs/supervisor/launch-check.h"

#include <string.h>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "ipc/child.h"
#include "secret/helper.h"
#include "workspace/worktree.h"

static gboolean is_helper(const char *program)
{
    g_autofree char *name = g_path_get_basename(program);
    g_autofree char *path =
        sbx_text_is_one_of(name, "sbx-git sbx-mount  sbx-secret-helper sbx-mcp sbx-screen")
            ? sbx_find_helper(name, NULL)
            : NULL;
    return g_strcmp0(path, program) == 0;
}

static gboolean may_pass(const char *entry)
{
    g_autofree char *name = g_strndup(entry, strcspn(entry, "="));
    return g_str_equal(entry, "PATH=" SBX_SYSTEM_PATH) || g_str_equal(entry, "LC_ALL=C.UTF-8") ||
           sbx_text_matches(name, "SBX_[A-Z_]+|(?i:(https?|all|no)_proxy)") ||
           sbx_text_is_one_of(name, SBX_SESSION_VARIABLES " " SBX_WORKTREE_VARIABLES);
}

gboolean sbx_launch_check(const char *const *argv, const char *const *environment, GError **error)
{
    const char *const *command = sbx_launch_get_command(argv);
    if (!*command || !is_helper(*command))
        return sbx_fail(error, SBX_ERROR_INVALID, "the supervisor may start only its own helpers");
    for (; *environment; environment++)
        if (!may_pass(*environment))
            return sbx_fail(error, SBX_ERROR_INVALID, "the supervisor may not give a helper %.*s",
                            (int)strcspn(*environment, "="), *environment);
    return TRUE;
}
