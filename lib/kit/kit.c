#include "kit/kit.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "kit/expand.h"

enum {
    LARGE_DESCRIPTOR = 64 << 10
};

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

gboolean sbx_kit_decode(SbxKit *kit, const char *text, guint first_line, GError **error)
{
    g_autoptr(SbxYaml) yaml = sbx_yaml_parse(kit->name, text, first_line, error);
    if (!yaml)
        return FALSE;
    g_clear_pointer(&kit->descriptor, json_object_unref);
    g_clear_pointer(&kit->lines, g_hash_table_unref);
    kit->descriptor = json_object_ref(yaml->root);
    kit->lines = g_hash_table_ref(yaml->lines);
    if (strlen(text) > LARGE_DESCRIPTOR)
        sbx_strings_add(kit->warnings,
                        "its descriptor is over 64 KiB, which is much for a manifest", NULL);
    const char *version = sbx_json_get_string_or(kit->descriptor, "schemaVersion", "");
    if (!sbx_text_is_one_of(version, "1 2 3"))
        return sbx_kit_fail(kit, "schemaVersion", error,
                            "must be \"3\", or the older \"2\" or \"1\", in quotes");
    if (*version != '3' && !sbx_kit_convert(kit, yaml->spellings, error))
        return FALSE;
    if (sbx_kit_is(kit, "sandbox"))
        json_object_set_string_member(kit->descriptor, "kind", "workload");
    return sbx_kit_validate(kit, yaml->spellings, error);
}

static gboolean check_published(const SbxKit *kit, GError **error)
{
    if (sbx_kit_is(kit, "set") || kit->legacy ||
        json_object_has_member(kit->descriptor, "providesFrom"))
        return sbx_kit_fail(kit, "", error, "its descriptor is still in a form for authors");
    const char *entry = NULL;
    for (guint i = 0; (entry = sbx_json_string_at(kit->descriptor, "provides", i)); i++)
        if (sbx_has_reference(entry) ||
            (!strchr(entry, '@') && !sbx_json_get(kit->descriptor, "version")))
            return sbx_kit_fail(kit, "provides", error,
                                "'%s' needs a literal version to be published", entry);
    return TRUE;
}

gboolean sbx_kit_take_image(SbxKit *kit, SbxImage *image, GError **error)
{
    const char *text = sbx_json_get_string(image->annotations, SBX_KIT_ANNOTATION "descriptor");
    if (!text)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "%s is an image, and no kit; to run it, use: sbx run shell -t %s",
                        kit->reference, kit->reference);
    g_clear_pointer(&kit->legacy, json_object_unref);
    g_clear_pointer(&kit->image, sbx_image_free);
    kit->image = sbx_image_ref(image);
    if (!sbx_kit_decode(kit, text, 1, error))
        return FALSE;
    /* It is all on one line. */
    g_clear_pointer(&kit->lines, g_hash_table_unref);
    return check_published(kit, error);
}
