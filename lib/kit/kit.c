#include "kit/kit.h"
#include "base/error.h"
#include "base/text.h"
#include "state/kit-reference.h"

#include <string.h>

SbxKit *sbx_kit_new(const char *reference)
{
    SbxKit kit = {g_strdup(reference), g_strdup(reference), sbx_kit_dup_identity(reference),
                  sbx_kit_dup_stem(reference), .warnings = sbx_strings_new()};
    return g_memdup2(&kit, sizeof kit);
}

void sbx_kit_free(SbxKit *kit)
{
    char *texts[] = {kit->reference, kit->name,   kit->identity, kit->stem,
                     kit->tag,       kit->folder, kit->recipe};
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_clear_pointer(&kit->descriptor, json_object_unref);
    g_clear_pointer(&kit->legacy, json_object_unref);
    g_clear_pointer(&kit->lines, g_hash_table_unref);
    g_clear_pointer(&kit->image, sbx_image_free);
    g_ptr_array_unref(kit->warnings);
    g_free(kit);
}

GPtrArray *sbx_kit_list_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)sbx_kit_free);
}

gboolean sbx_kit_is(const SbxKit *kit, const char *kind)
{
    return g_strcmp0(sbx_json_get_string(kit->descriptor, "kind"), kind) == 0;
}

gboolean sbx_kit_fail(const SbxKit *kit, const char *path, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    guint line = sbx_yaml_find_line(kit->lines, path);
    g_autofree char *place = line ? g_strdup_printf("%s:%u", kit->name, line) : g_strdup(kit->name);
    return sbx_fail(error, SBX_ERROR_INVALID, "%s: %s%s%s", place, path, *path ? ": " : "",
                    problem);
}
