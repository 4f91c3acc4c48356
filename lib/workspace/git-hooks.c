/* git's configuration can move a repository's hooks into the work tree, or include a file from
 * there. Every value counts, also one that is overridden or has a condition. */
#include <pwd.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "workspace/git.h"

enum {
    PATHS_MAX = 256
};

/* A path that is relative stays so. */
static char *expand(const char *value, const char *home)
{
    if (g_str_has_prefix(value, "%(prefix)/"))
        return g_build_filename("/usr", strchr(value, '/'), NULL);
    if (*value != '~')
        return g_strdup(value);
    g_autofree char *user = g_strndup(value + 1, strcspn(value + 1, "/"));
    struct passwd account;
    struct passwd *found = NULL;
    char buffer[4096];
    if (*user)
        getpwnam_r(user, &account, buffer, sizeof buffer, &found);
    return g_strconcat(found ? found->pw_dir : home, value + 1 + strlen(user), NULL);
}

/* Adds what the file names. A relative path is one of hooks, and starts at a work tree. */
static gboolean read_file(const char *file, const char *home, GPtrArray *paths,
                          GPtrArray *consulted, SbxWait wait, GError **error)
{
    sbx_strings_add(consulted, file, NULL);
    g_autoptr(GPtrArray) pairs = sbx_git_read_path_settings(file, wait, error);
    g_autofree char *folder = g_path_get_dirname(file);
    for (guint i = 0; pairs && i < pairs->len; i += 2) {
        const char *key = pairs->pdata[i];
        const char *value = pairs->pdata[i + 1];
        gboolean includes = g_str_equal(key, "include.path") ||
                            (g_str_has_prefix(key, "includeif.") && g_str_has_suffix(key, ".path"));
        if (!*value || !(includes || g_str_equal(key, "core.hookspath") ||
                         (g_str_equal(key, "core.fsmonitor") && strchr(value, '/'))))
            continue;
        g_autofree char *given = expand(value, home);
        g_autofree char *path =
            includes && *given != '/' ? sbx_path_join(folder, given) : g_strdup(given);
        if (paths->len == PATHS_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT, "%s leads to over %d hook folders and includes",
                            file, PATHS_MAX);
        if (sbx_strings_add_once(paths, path) && includes &&
            !read_file(path, home, paths, consulted, wait, error))
            return FALSE;
    }
    return pairs != NULL;
}

static void add_config(GPtrArray *files, const char *variable, const char *rest)
{
    const char *place = g_getenv(variable);
    if (place && *place == '/')
        sbx_strings_add_printf(files, "%s%s", place, rest);
}

GPtrArray *sbx_git_list_users_paths(const char *home, GPtrArray *consulted, SbxWait wait,
                                    GError **error)
{
    g_autoptr(GPtrArray) files = sbx_strings_new();
    add_config(files, "GIT_CONFIG_SYSTEM", "");
    add_config(files, "GIT_CONFIG_GLOBAL", "");
    add_config(files, "XDG_CONFIG_HOME", "/git/config");
    /* The usual files are protected by their names. */
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    sbx_strings_add_all(paths, sbx_strv(files));
    sbx_strings_add(files, "/etc/gitconfig", NULL);
    sbx_strings_add_printf(files, "%s/.gitconfig", home);
    sbx_strings_add_printf(files, "%s/.config/git/config", home);
    for (guint i = 0; i < files->len; i++)
        if (!read_file(files->pdata[i], home, paths, consulted, wait, error))
            return NULL;
    return g_steal_pointer(&paths);
}

/* The folder that a file's first line names after `prefix`, or else a copy of `folder`. */
static char *follow_pointer(const char *file, const char *prefix, const char *folder)
{
    g_autofree char *text = sbx_file_read_regular(file, PATH_MAX, NULL);
    if (!text || !g_str_has_prefix(text, prefix))
        return g_strdup(folder);
    const char *named = g_strchomp(text + strlen(prefix));
    g_autofree char *base = g_path_get_dirname(file);
    return *named == '/' ? g_strdup(named) : sbx_path_join(base, named);
}

char *sbx_git_find_own_folder(const char *dot_git)
{
    return follow_pointer(dot_git, "gitdir: ", dot_git);
}

char *sbx_git_find_common_folder(const char *dot_git)
{
    g_autofree char *own = sbx_git_find_own_folder(dot_git);
    g_autofree char *pointer = sbx_path_join(own, "commondir");
    return follow_pointer(pointer, "", own);
}

GPtrArray *sbx_git_list_paths(const char *dot_git, const char *home, GPtrArray *consulted,
                              SbxWait wait, GError **error)
{
    g_autofree char *own = sbx_git_find_own_folder(dot_git);
    g_autofree char *common = sbx_git_find_common_folder(dot_git);
    g_autofree char *config = sbx_path_join(common, "config");
    g_autofree char *worktrees = sbx_path_join(own, "config.worktree");
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    return read_file(config, home, paths, consulted, wait, error) &&
                   read_file(worktrees, home, paths, consulted, wait, error)
               ? g_steal_pointer(&paths)
               : NULL;
}
