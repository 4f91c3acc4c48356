/* Hides what holds credentials. lib/data/protections.json lists it by kind. */
#include <pwd.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/scan-private.h"

/* `base` is a plain path. With `is_real`, it has no symlink in it. */
static SbxMatch *hide(SbxScan *scan, const char *base, gboolean is_real, const char *rest)
{
    g_autofree char *escaped = sbx_glob_escape(base);
    g_autofree char *whole = g_strconcat(base[1] ? escaped : "", rest, NULL);
    const SbxRule *rule = sbx_rules_add(scan->own_rules, SBX_POLICY_DENY_READ, whole,
                                        SBX_SOURCE_BUILT_IN, SBX_SCOPE_BUILT_IN);
    SbxMatch *match = sbx_scan_add_match(scan, rule, SBX_MARK_DENY_READ);
    sbx_walk(scan, is_real ? base : "/", sbx_walk_compile(scan, match, is_real ? rest : whole));
    return match;
}

static void hide_in_home(SbxScan *scan, const GPtrArray *entries, const char *home)
{
    /* Walking down to the home folder for each entry would be most of a small scan. */
    gboolean is_direct = !sbx_scan_may_write(scan, home) && access(home, X_OK) == 0;
    for (guint i = 0; i < entries->len; i++)
        if (*(char *)entries->pdata[i] == '~')
            hide(scan, home, is_direct, (char *)entries->pdata[i] + 1);
}

void sbx_scan_hide_credentials(SbxScan *scan, JsonObject *table)
{
    g_autoptr(GPtrArray) entries = sbx_protections_list(table, "hidden");
    hide_in_home(scan, entries, scan->policy.home);
    g_autoptr(GPtrArray) moved = sbx_protections_list_moved(entries, scan->policy.home);
    for (guint i = 0; i < moved->len; i++)
        hide(scan, "/", TRUE, moved->pdata[i]);
    /* ssh and others look in the account's folder, whatever $HOME says. */
    struct passwd account;
    struct passwd *found = NULL;
    char buffer[4096];
    getpwuid_r(geteuid(), &account, buffer, sizeof buffer, &found);
    g_autofree char *accounts = found ? sbx_path_resolve(found->pw_dir) : NULL;
    if (accounts && !g_str_equal(accounts, scan->policy.home))
        hide_in_home(scan, entries, accounts);
    g_autoptr(GPtrArray) systems = sbx_json_dup_strings(table, "hidden_on_host");
    for (guint i = 0; scan->policy.shows_host && i < systems->len; i++)
        hide(scan, "/", TRUE, systems->pdata[i])->is_systems = TRUE;
}

void sbx_scan_hide_surroundings(SbxScan *scan, const SbxRule *block)
{
    g_auto(GStrv) names = sbx_dir_list("/", NULL);
    g_autoptr(GPtrArray) places = sbx_strings_new();
    sbx_strings_add(places, "/var/tmp", scan->policy.home[1] ? scan->policy.home : NULL, NULL);
    for (char **name = names; name && *name; name++)
        if (!sbx_text_matches(*name,
                              "s?bin|lib.*|usr|etc|opt|var|nix|gnu|snap|sys|proc|dev|run|sbx"))
            g_ptr_array_add(places, sbx_path_join("/", *name));
    for (guint i = 0; i < places->len; i++) {
        g_autofree char *pattern = sbx_glob_escape(places->pdata[i]);
        const SbxRule *rule = sbx_rules_add(scan->own_rules, SBX_POLICY_DENY_READ, pattern,
                                            block->source, SBX_SCOPE_BUILT_IN);
        SbxMatch *match = sbx_scan_add_match(scan, rule, SBX_MARK_DENY_READ);
        match->is_systems = TRUE;
        match->flags |= sbx_rule_is_projects(block) ? SBX_MARK_FROM_PROJECT : 0;
        sbx_walk(scan, "/", sbx_walk_compile(scan, match, pattern));
    }
}
