/* Finds and reads settings files. */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "policy/glob.h"
#include "policy/import.h"

#define MANAGED_FOLDER "/etc/claude-code"
#define SETTINGS_MAX ((gsize)4 << 20)

static char *user_folder(const SbxPolicy *policy)
{
    const char *chosen = g_getenv("CLAUDE_CONFIG_DIR");
    g_autofree char *usual = g_build_filename(policy->home, ".claude", NULL);
    return sbx_path_resolve(chosen && *chosen ? chosen : usual);
}

static gboolean read_file(const SbxPolicy *policy, const char *path, SbxScope scope,
                          const char *base, GPtrArray *rules, GError **error)
{
    g_autofree char *text = sbx_file_read_text(path, SETTINGS_MAX, error);
    g_autofree char *name = g_utf8_make_valid(path, -1);
    SbxImport import = {policy, name, scope, base, rules};
    if (!text || !sbx_import_settings(&import, text, error))
        return FALSE;
    /* The file must be protected, or the sandbox could write the rules of the next sandbox. */
    g_autofree char *pattern = sbx_glob_escape(name);
    if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && !sbx_path_is_within(path, "/dev") &&
        !sbx_path_is_within(path, "/proc"))
        sbx_rules_add(rules, SBX_POLICY_DENY_WRITE, pattern, SBX_SOURCE_BUILT_IN,
                      SBX_SCOPE_BUILT_IN);
    return TRUE;
}

bool sbx_policy_read_file(SbxPolicy *policy, const char *given, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(given, "the path", error))
        return false;
    g_autofree char *path = g_canonicalize_filename(given, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *folder = sbx_path_resolve(parent);
    g_autofree char *above = g_path_get_dirname(parent);
    g_autofree char *project = sbx_path_resolve(above);
    g_autofree char *users = user_folder(policy);
    /* Naming a project's file does not make it the user's. */
    gboolean is_users = g_str_equal(folder, users);
    gboolean is_projects = !is_users && g_str_has_suffix(parent, "/.claude");
    SbxScope scope = !is_projects                            ? SBX_SCOPE_CALLER
                     : g_str_has_suffix(path, ".local.json") ? SBX_SCOPE_LOCAL
                                                             : SBX_SCOPE_PROJECT;
    const char *base = is_users ? users : is_projects ? project : policy->folder;
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    return read_file(policy, path, scope, base, rules, error) &&
           sbx_policy_extend(policy, rules, error);
}

static gboolean read_if_present(const SbxPolicy *policy, const char *base, const char *name,
                                SbxScope scope, GPtrArray *rules, GError **error)
{
    g_autofree char *path = g_build_filename(base, name, NULL);
    struct stat info;
    if (stat(path, &info) < 0)
        return errno == ENOENT || errno == ENOTDIR || sbx_fail_errno(error, "cannot read %s", path);
    /* Opening a pipe would wait for ever. */
    if (!S_ISREG(info.st_mode))
        return sbx_fail(error, SBX_ERROR_INVALID, "%s is not a file", path);
    /* An empty file, as `touch` leaves it, has no rules. Claude Code reads it in the same way. */
    return info.st_size == 0 || read_file(policy, path, scope, base, rules, error);
}

static gboolean read_managed(const SbxPolicy *policy, GPtrArray *rules, GError **error)
{
    if (!read_if_present(policy, MANAGED_FOLDER, "managed-settings.json", SBX_SCOPE_MANAGED, rules,
                         error))
        return FALSE;
    g_auto(GStrv) names = sbx_dir_list(MANAGED_FOLDER "/managed-settings.d", error);
    for (char **name = names; name && *name; name++) {
        g_autofree char *below = g_build_filename("managed-settings.d", *name, NULL);
        if (**name != '.' && g_str_has_suffix(*name, ".json") &&
            !read_if_present(policy, MANAGED_FOLDER, below, SBX_SCOPE_MANAGED, rules, error))
            return FALSE;
    }
    return names != NULL;
}

/* Every folder on the way down counts, so that a file in a subfolder cannot shadow the project's.
 * A folder where anyone can write, such as /tmp, is no project. */
static gboolean read_projects(const SbxPolicy *policy, const char *folder, GPtrArray *rules,
                              GError **error)
{
    if (g_str_equal(folder, "/") || g_str_equal(folder, policy->home))
        return TRUE;
    g_autofree char *parent = g_path_get_dirname(folder);
    struct stat info;
    gboolean is_public = stat(folder, &info) == 0 && info.st_mode & S_ISVTX;
    return read_projects(policy, parent, rules, error) &&
           (is_public || (read_if_present(policy, folder, ".claude/settings.json",
                                          SBX_SCOPE_PROJECT, rules, error) &&
                          read_if_present(policy, folder, ".claude/settings.local.json",
                                          SBX_SCOPE_LOCAL, rules, error)));
}

bool sbx_policy_read_claude_settings(SbxPolicy *policy, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    g_autofree char *users = user_folder(policy);
    sbx_import_claude_defaults(rules);
    return read_managed(policy, rules, error) &&
           read_if_present(policy, users, "settings.json", SBX_SCOPE_USER, rules, error) &&
           read_projects(policy, policy->folder, rules, error) &&
           sbx_policy_extend(policy, rules, error);
}
