/* Hides what holds credentials. lib/data/protections.json lists it by kind. An entry begins at the
 * home folder, at the root, or at each of the paths in a variable. */
#include <pwd.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "policy/glob.h"
#include "workspace/scan-private.h"

static const struct {
    const char *usual;
    const char *variable;
} base_folders[] = {{"~/.config/", "XDG_CONFIG_HOME"},
                    {"~/.cache/", "XDG_CACHE_HOME"},
                    {"~/.local/share/", "XDG_DATA_HOME"},
                    {"~/.local/state/", "XDG_STATE_HOME"}};

GPtrArray *sbx_protections_list(JsonObject *table, const char *name)
{
    JsonObject *kinds = sbx_json_get_object(table, name);
    g_autoptr(GList) names = json_object_get_members(kinds);
    GPtrArray *entries = sbx_strings_new();
    for (GList *kind = names; kind; kind = kind->next)
        g_ptr_array_extend_and_steal(entries, sbx_json_dup_strings(kinds, kind->data));
    return entries;
}

static char *dup_variable(const char *entry)
{
    return *entry == '$' ? g_strndup(entry + 1, strcspn(entry + 1, "/*")) : NULL;
}

static void export(GPtrArray *environment, const char *name)
{
    g_autofree char *entry =
        name && g_getenv(name) ? g_strconcat(name, "=", g_getenv(name), NULL) : NULL;
    if (entry)
        sbx_strings_add_once(environment, entry);
}

void sbx_scan_export_places(GPtrArray *environment)
{
    g_autoptr(JsonObject) table = sbx_data_find("protections.json", "files", "table", NULL);
    g_autoptr(GPtrArray) entries = sbx_protections_list(table, "hidden");
    for (guint i = 0; i < entries->len; i++) {
        g_autofree char *name = dup_variable(entries->pdata[i]);
        export(environment, name);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(base_folders); i++)
        export(environment, base_folders[i].variable);
    export(environment, "GIT_CONFIG_GLOBAL");
    export(environment, "GIT_CONFIG_SYSTEM");
}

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

static void hide_in_variable(SbxScan *scan, const char *name, const char *rest)
{
    g_auto(GStrv) places = g_strsplit(g_getenv(name) ? g_getenv(name) : "", ":", -1);
    for (char **place = places; *place; place++) {
        g_autofree char *path = **place == '/' ? g_canonicalize_filename(*place, NULL) : NULL;
        /* A variable that names the home folder is no reason to hide all of that. */
        if (path && (*rest == '/' || !sbx_path_is_within(scan->policy.home, path)))
            hide(scan, path, FALSE, rest);
    }
}

static void hide_moved(SbxScan *scan, const char *entry)
{
    g_autofree char *name = dup_variable(entry);
    if (name)
        hide_in_variable(scan, name, entry + 1 + strlen(name));
    for (gsize i = 0; i < G_N_ELEMENTS(base_folders); i++) {
        const char *given = g_getenv(base_folders[i].variable);
        gsize length = strlen(base_folders[i].usual) - 1;
        if (!given || !g_str_has_prefix(entry, base_folders[i].usual))
            continue;
        g_autofree char *usual =
            g_strdup_printf("%s%.*s", scan->policy.home, (int)length - 1, entry + 1);
        if (!g_str_equal(given, usual))
            hide_in_variable(scan, base_folders[i].variable, entry + length);
    }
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
    for (guint i = 0; i < entries->len; i++)
        hide_moved(scan, entries->pdata[i]);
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
