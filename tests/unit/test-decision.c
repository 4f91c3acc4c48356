/* The decision on a path by its name, and what may be released of git's configuration. */
#include <string.h>

#include "base/text.h"
#include "held/git-config.h"
#include "policy/files.h"

static SbxFileRules *new_rules(void)
{
    static const SbxMark marks[] = {
        {"/", SBX_MARK_SHOW},
        {"/w", SBX_MARK_SHARE_WRITABLE},
        {"/w", SBX_MARK_WORKSPACE},
        {"/w/locked", SBX_MARK_DENY_WRITE},
        {"/**/.env", SBX_MARK_DENY_READ, SBX_MARK_FROM_GLOB},
        {"/w/a/b/key", SBX_MARK_DENY_READ},
        {"/**/.vscode", SBX_MARK_EXECUTED, SBX_MARK_BUILT_IN},
        {"/**/.claude/settings.json", SBX_MARK_EXECUTED, SBX_MARK_BUILT_IN},
        {"/**/node_modules", SBX_MARK_DEPENDENCIES, SBX_MARK_BUILT_IN},
        {"/w/free", SBX_MARK_UNPROTECT},
        {"/w/**/*.sh", SBX_MARK_HOLD, SBX_MARK_FROM_GLOB},
    };
    g_autoptr(SbxFileRules) rules = sbx_file_rules_new();
    for (gsize i = 0; i < G_N_ELEMENTS(marks); i++)
        sbx_file_rules_add(rules, &marks[i]);
    /* The programs that decide get their rules in this form. */
    SbxFileRules *copy = sbx_file_rules_new();
    const GString *encoded = sbx_file_rules_get_encoded(rules);
    sbx_file_rules_add_encoded(copy, encoded->str, encoded->len);
    return copy;
}

static gboolean say_yes(const char *path, void *unused)
{
    return TRUE;
}

static void expect_with(const SbxFileFacts *facts, SbxFileUse use, SbxFileEffect effect,
                        const char *paths)
{
    g_autoptr(SbxFileRules) rules = new_rules();
    g_auto(GStrv) each = g_strsplit(paths, " ", -1);
    for (char **path = each; *path; path++) {
        g_test_message("%s", *path);
        g_assert_cmpint(sbx_file_rules_decide(rules, *path, use, facts).effect, ==, effect);
    }
}

static void expect(SbxFileUse use, SbxFileEffect effect, const char *paths)
{
    expect_with(&(SbxFileFacts){0}, use, effect, paths);
}

static void test_changes(void)
{
    expect(SBX_USE_CHANGE, SBX_FILE_PASS,
           "/w/file /w/locked2 /w/.claude/notes /w/node_modules/x/.vscode/a /w/free/.vscode/a "
           "/w/.git/index /w/.git/refs/heads/config /w/.git/objects/ab/cd");
    expect(SBX_USE_CHANGE, SBX_FILE_HOLD,
           "/w/.vscode/a /w/x/y/.claude/settings.json /w/x/run.sh /w/free/run.sh /w/.git/config "
           "/w/.git/config.lock /w/x/.git/hooks/pre-commit /w/x/.git");
    expect(SBX_USE_CHANGE, SBX_FILE_REFUSE, "/w/locked /w/locked/.vscode/a");
    expect(SBX_USE_CHANGE, SBX_FILE_READ_ONLY, "/other /w2/file");
}

static SbxGitHead find_head(const char *folder, void *unused)
{
    return g_str_equal(folder, "/w/bare") ? SBX_HEAD_ON_HOST : SBX_HEAD_ABSENT;
}

static void test_a_head_makes_a_git_folder(void)
{
    const SbxFileFacts facts = {find_head};
    expect_with(&facts, SBX_USE_CHANGE, SBX_FILE_HOLD,
                "/w/bare/config /w/bare/hooks/a /w/new/HEAD");
    expect_with(&facts, SBX_USE_CHANGE, SBX_FILE_PASS, "/w/new/config /w/new/hooks/a /w/bare/HEAD");
}

static void test_names_on_the_way(void)
{
    expect(SBX_USE_CHANGE | SBX_USE_FOLDER | SBX_USE_NEW, SBX_FILE_PASS, "/w/.claude /w/x/.git");
    expect(SBX_USE_CHANGE | SBX_USE_SYMLINK, SBX_FILE_HOLD, "/w/.claude /w/x/.git");
    expect(SBX_USE_CHANGE | SBX_USE_SYMLINK, SBX_FILE_REFUSE, "/w/a /w/a/b");
}

static void test_hidden_files_and_their_copies(void)
{
    expect(SBX_USE_READ, SBX_FILE_HIDE,
           "/w/.env /other/x/.env /w/.env~ /w/.env.swp /w/#.env# /w/.env.bak /w/a/b/.key.swp");
    expect(SBX_USE_READ, SBX_FILE_PASS, "/w/.env.example /w/env /w/a/b/key2 /w/file~");
}

static void test_other_spellings(void)
{
    const SbxFileFacts ignoring = {.may_ignore_case = say_yes};
    expect(SBX_USE_CHANGE, SBX_FILE_PASS, "/w/.VSCode/a /w/.GIT/Config /w/.ENV");
    expect_with(&ignoring, SBX_USE_CHANGE, SBX_FILE_HOLD, "/w/.VSCode/a /w/.GIT/Config");
    expect_with(&ignoring, SBX_USE_READ, SBX_FILE_HIDE, "/w/.ENV");
}

static void expect_setting(const char *key, const char *value, gboolean is_harmless)
{
    g_autoptr(GPtrArray) records = sbx_strings_new();
    sbx_strings_add_printf(records, "%s\n%s", key, value);
    g_autoptr(GHashTable) settings = sbx_git_settings_new(records);
    g_test_message("%s = %s", key, value);
    g_assert_cmpint(sbx_git_setting_is_harmless(settings, key), ==, is_harmless);
}

static void test_settings_of_git(void)
{
    expect_setting("user.name", "A User", TRUE);
    expect_setting("branch.a/b.c.merge", "refs/heads/a", TRUE);
    expect_setting("remote.origin.url", "git@example.com:a/b.git", TRUE);
    expect_setting("submodule.a.update", "rebase", TRUE);
    expect_setting("remote.origin.url", "ext::sh -c x", FALSE);
    expect_setting("remote.origin.url", "ssh://-oProxyCommand=x/a", FALSE);
    expect_setting("remote.origin.url", "helper://a", FALSE);
    expect_setting("remote.origin.uploadpack", "x", FALSE);
    expect_setting("submodule.a.update", "!x", FALSE);
    expect_setting("submodule.../a.url", "https://example.com/a", FALSE);
    expect_setting("core.fsmonitor", "x", FALSE);
    expect_setting("alias.user.name", "!x", FALSE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/decision/changes", test_changes);
    g_test_add_func("/decision/heads", test_a_head_makes_a_git_folder);
    g_test_add_func("/decision/names-on-the-way", test_names_on_the_way);
    g_test_add_func("/decision/hidden", test_hidden_files_and_their_copies);
    g_test_add_func("/decision/spellings", test_other_spellings);
    g_test_add_func("/decision/git-settings", test_settings_of_git);
    return g_test_run();
}
