/* Merges the image configs of a workload and its mixins. */
#include <string.h>

#include "base/error.h"
#include "base/paths.h"
#include "base/text.h"
#include "kit/resolve.h"

static void add_missing(JsonObject *config, JsonObject *mixin, const char *name)
{
    JsonObject *more = sbx_json_get_object(mixin, name);
    g_autoptr(GList) keys = more ? json_object_get_members(more) : NULL;
    for (GList *key = keys; key; key = key->next)
        if (!json_object_has_member(sbx_json_ensure_object(config, name), key->data))
            json_object_set_member(sbx_json_ensure_object(config, name), key->data,
                                   sbx_json_copy_node(json_object_get_member(more, key->data)));
}

static char *extend_path(const char *path, const char *more)
{
    g_autoptr(GPtrArray) folders = sbx_strings_new();
    g_autofree char *joined = g_strconcat(path, ":", more, NULL);
    g_auto(GStrv) all = g_strsplit(joined, ":", -1);
    for (char **folder = all; *folder; folder++)
        if (**folder)
            sbx_strings_add_once(folders, *folder);
    return g_strjoinv(":", (char **)folders->pdata);
}

static gboolean add_variables(char ***variables, GHashTable *owners, const SbxKit *kit,
                              gboolean has_workload, GError **error)
{
    for (guint i = 0; i < kit->image->environment->len; i++) {
        g_auto(GStrv) sides = g_strsplit(kit->image->environment->pdata[i], "=", 2);
        const char *old = g_environ_getenv(*variables, sides[0]);
        const SbxKit *owner = g_hash_table_lookup(owners, sides[0]);
        gboolean extends = g_str_equal(sides[0], "PATH") && !sbx_kit_is(kit, "workload");
        if (!extends && owner && owner != kit && g_strcmp0(old, sides[1]) != 0)
            return sbx_fail(error, SBX_ERROR_INVALID, "the kits %s and %s give %s different values",
                            owner->reference, kit->reference, sides[0]);
        g_autofree char *value = extends ? extend_path(old            ? old
                                                       : has_workload ? SBX_SYSTEM_PATH
                                                                      : "",
                                                       sides[1])
                                         : g_strdup(sides[1]);
        *variables = g_environ_setenv(*variables, sides[0], value, TRUE);
        g_hash_table_insert(owners, g_strdup(sides[0]), (void *)kit);
    }
    return TRUE;
}

JsonObject *sbx_assemble_config(const GPtrArray *layers, GError **error)
{
    const SbxKit *first = layers->len > 0 ? layers->pdata[0] : NULL;
    gboolean has_workload = first && sbx_kit_is(first, "workload");
    g_autoptr(JsonObject) config =
        sbx_json_copy(has_workload && first->image ? first->image->config : NULL);
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_auto(GStrv) variables = g_new0(char *, 1);
    for (guint i = 0; i < layers->len; i++) {
        const SbxKit *kit = layers->pdata[i];
        if (!kit || !kit->image)
            continue;
        if (!add_variables(&variables, owners, kit, has_workload, error))
            return NULL;
        add_missing(config, kit->image->config, "Labels");
        add_missing(config, kit->image->config, "ExposedPorts");
        add_missing(config, kit->image->config, "Volumes");
    }
    sbx_json_set_strings(config, "Env", (const char *const *)variables);
    return g_steal_pointer(&config);
}
