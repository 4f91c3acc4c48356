/* The places that lib/data/protections.json lists. An entry begins at the home folder, or at each
 * of the paths in a variable. */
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
    g_ptr_array_extend_and_steal(entries, sbx_protections_list(table, "executed_in_home"));
    for (guint i = 0; i < entries->len; i++) {
        g_autofree char *name = dup_variable(entries->pdata[i]);
        export(environment, name);
    }
    for (gsize i = 0; i < G_N_ELEMENTS(base_folders); i++)
        export(environment, base_folders[i].variable);
    export(environment, "GIT_CONFIG_GLOBAL");
    export(environment, "GIT_CONFIG_SYSTEM");
}

static void add_in_variable(GPtrArray *patterns, const char *name, const char *rest,
                            const char *home)
{
    g_auto(GStrv) places = g_strsplit(g_getenv(name) ? g_getenv(name) : "", ":", -1);
    for (char **place = places; *place; place++) {
        g_autofree char *path = **place == '/' ? g_canonicalize_filename(*place, NULL) : NULL;
        /* A variable that names the home folder is no reason to protect all of that. */
        if (!path || (*rest != '/' && sbx_path_is_within(home, path)))
            continue;
        g_autofree char *escaped = sbx_glob_escape(path[1] ? path : "");
        g_ptr_array_add(patterns, g_strconcat(escaped, rest, NULL));
    }
}

static void add_moved(GPtrArray *patterns, const char *entry, const char *home)
{
    g_autofree char *name = dup_variable(entry);
    if (name)
        add_in_variable(patterns, name, entry + 1 + strlen(name), home);
    for (gsize i = 0; i < G_N_ELEMENTS(base_folders); i++) {
        const char *given = g_getenv(base_folders[i].variable);
        gsize length = strlen(base_folders[i].usual) - 1;
        if (!given || !g_str_has_prefix(entry, base_folders[i].usual))
            continue;
        g_autofree char *usual = g_strdup_printf("%s%.*s", home, (int)length - 1, entry + 1);
        if (!g_str_equal(given, usual))
            add_in_variable(patterns, base_folders[i].variable, entry + length, home);
    }
}

GPtrArray *sbx_protections_list_moved(const GPtrArray *entries, const char *home)
{
    GPtrArray *patterns = sbx_strings_new();
    for (guint i = 0; i < entries->len; i++)
        add_moved(patterns, entries->pdata[i], home);
    return patterns;
}
