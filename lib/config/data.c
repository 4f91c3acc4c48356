#include "config/data.h"

#include "base/error.h"
#include "resources.h"

const char *sbx_data_get_text(const char *name)
{
    g_autofree char *path = g_strconcat("/libsandbox/", name, NULL);
    g_autoptr(GBytes) bytes = g_resource_lookup_data(sbx_data_get_resource(), path, 0, NULL);
    g_assert(bytes);
    return g_bytes_get_data(bytes, NULL);
}

JsonObject *sbx_data_find(const char *table, const char *key, const char *what, GError **error)
{
    g_autoptr(JsonObject) entries = sbx_json_parse(sbx_data_get_text(table), error);
    if (!entries)
        return NULL;
    JsonObject *entry = sbx_json_get_object(entries, key);
    if (entry)
        return json_object_ref(entry);
    g_autofree char *names = sbx_json_join_names(entries);
    sbx_error_set(error, SBX_ERROR_INVALID, "unknown %s '%s' (known: %s)", what, key, names);
    return NULL;
}
