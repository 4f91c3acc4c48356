#include "workspace/git-user.h"

#include <fcntl.h>
#include <string.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "ipc/child.h"
#include "policy/glob.h"
#include "workspace/repository.h"

#define KEYS "^(user\\.(name|email)|core\\.excludesfile|includeif\\.gitdir(/i)?:.*\\.path)$"
#define CONDITION "includeif.gitdir"

enum {
    INCLUDES_MAX = 16,
    IGNORED_MAX = 64 << 10,
};

typedef struct {
    SbxGitUser *user;
    const char *git_folder;
    const char *home;
    guint includes;
    SbxWait wait;
} Reading;

static char *dup_path(const Reading *reading, const char *text, const char *base)
{
    return g_str_has_prefix(text, "~/") ? g_canonicalize_filename(text + 2, reading->home)
                                        : g_canonicalize_filename(text, base);
}

/* git would have to open the repository to decide this. `condition` is ":PATTERN" or "/i:...". */
static gboolean holds(const Reading *reading, const char *condition, const char *base)
{
    const char *text = strchr(condition, ':') + 1;
    gboolean is_rooted =
        *text == '/' || g_str_has_prefix(text, "~/") || g_str_has_prefix(text, "./");
    g_autofree char *rooted = g_strconcat(is_rooted ? "" : "/**/", text, NULL);
    g_autofree char *home = sbx_path_resolve(reading->home);
    g_autofree char *pattern = sbx_glob_normalize(rooted, base, home, NULL);
    if (!pattern || !reading->git_folder)
        return FALSE;
    g_autofree char *low_pattern = g_ascii_strdown(pattern, -1);
    g_autofree char *low_folder = g_ascii_strdown(reading->git_folder, -1);
    return *condition == ':' ? sbx_glob_covers(pattern, reading->git_folder)
                             : sbx_glob_covers(low_pattern, low_folder);
}

static GPtrArray *list_settings(const char *file, SbxWait wait)
{
    static const char *const passed[] = {"HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"};
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("git", "git", NULL);
    if (!launch)
        return NULL;
    for (gsize i = 0; i < G_N_ELEMENTS(passed); i++)
        if (g_getenv(passed[i]))
            sbx_strings_add_printf(launch->environment, "%s=%s", passed[i], g_getenv(passed[i]));
    sbx_strings_add(launch->environment, "GIT_DIR=/dev/null", "GIT_CONFIG_NOSYSTEM=1", NULL);
    sbx_strings_add(launch->argv, "-c", "core.quotePath=false", "config", NULL);
    if (file)
        sbx_strings_add(launch->argv, "--file", file, NULL);
    sbx_strings_add(launch->argv, "--includes", "--show-origin", "--get-regexp", KEYS, NULL);
    return sbx_launch_read_lines(launch, "git", wait, NULL);
}

static void replace(char **field, char *value)
{
    g_free(*field);
    *field = value;
    if (!*value)
        g_clear_pointer(field, g_free);
}

/* Each line is "file:PATH<tab>KEY VALUE". */
static void read_file(Reading *reading, const char *file)
{
    g_autoptr(GPtrArray) lines = list_settings(file, reading->wait);
    for (guint i = 0; lines && i < lines->len; i++) {
        char *line = lines->pdata[i];
        char *key = g_str_has_prefix(line, "file:/") ? strchr(line, '\t') : NULL;
        gboolean includes = key && g_str_has_prefix(key + 1, CONDITION);
        char *end = key ? strstr(key, includes ? ".path " : " ") : NULL;
        if (!end)
            continue;
        const char *value = strchr(end, ' ') + 1;
        *key++ = *end = '\0';
        g_autofree char *base = g_path_get_dirname(line + strlen("file:"));
        g_autofree char *path = dup_path(reading, value, base);
        if (g_str_equal(key, "user.name"))
            replace(&reading->user->name, g_utf8_make_valid(value, -1));
        else if (g_str_equal(key, "user.email"))
            replace(&reading->user->email, g_utf8_make_valid(value, -1));
        else if (!includes)
            replace(&reading->user->ignore_file, g_steal_pointer(&path));
        else if (holds(reading, key + strlen(CONDITION), base) &&
                 reading->includes++ < INCLUDES_MAX)
            read_file(reading, path);
    }
}

SbxGitUser *sbx_git_user_read(const char *workspace, SbxWait wait)
{
    g_autoptr(GError) none = NULL;
    g_autoptr(SbxRepository) repository = workspace ? sbx_repository_find(workspace, &none) : NULL;
    const char *home = g_getenv("HOME") ? g_getenv("HOME") : "/nonexistent";
    const char *xdg = g_getenv("XDG_CONFIG_HOME");
    SbxGitUser *user = g_new0(SbxGitUser, 1);
    user->ignore_file = xdg && *xdg ? g_build_filename(xdg, "git/ignore", NULL)
                                    : g_build_filename(home, ".config/git/ignore", NULL);
    read_file(&(Reading){user, repository ? repository->git : NULL, home, 0, wait}, NULL);
    return user;
}

void sbx_git_user_free(SbxGitUser *user)
{
    g_free(user->name);
    g_free(user->email);
    g_free(user->ignore_file);
    g_free(user);
}

/* If the file lies in a workspace, a sandbox could turn it into a link to a secret. So the file
 * that is really opened must be named like an ignore file. */
char *sbx_git_user_read_ignored(const SbxGitUser *user)
{
    sbx_autofd int fd = user->ignore_file ? open(user->ignore_file, O_PATH | O_CLOEXEC) : -1;
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autofree char *real = g_file_read_link(same, NULL);
    if (!real || !sbx_text_matches(real, "(?is).*(ignore|exclude)[^/]*"))
        return NULL;
    gsize size = 0;
    g_autofree char *bytes = sbx_file_read_regular(same, IGNORED_MAX, &size);
    g_autofree char *text = bytes ? sbx_text_decode(bytes, size, NULL) : NULL;
    return text && *text ? g_strconcat(text, "\n", NULL) : NULL;
}
