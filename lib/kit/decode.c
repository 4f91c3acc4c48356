/* From a descriptor's text, in a file or in an image, to a kit that has been checked. */
#include "base/error.h"
#include "base/text.h"
#include "kit/expand.h"
#include "kit/kit.h"
#include <string.h>

enum {
    LARGE_DESCRIPTOR = 64 << 10
};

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
