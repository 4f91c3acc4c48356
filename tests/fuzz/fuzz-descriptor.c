/* Kits' descriptors, through the resolver. A refusal has a cause, and no grant widens itself. */
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "kit/resolve.h"

static gboolean add_kit(GPtrArray *kits, GBytes *bytes, GError **error)
{
    g_autofree char *reference = g_strdup_printf("kit%u.yaml", kits->len);
    g_autofree char *text =
        sbx_text_decode(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
    if (!text)
        return FALSE;
    SbxKit *kit = sbx_kit_read(fuzz_write_file(reference, text, strlen(text)), error);
    if (kit)
        g_ptr_array_add(kits, kit);
    return kit != NULL;
}

static void resolve(const GPtrArray *kits, SbxResolveMode mode)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxResolution) resolution = sbx_resolve(&(SbxResolveInput){mode, kits}, &error);
    g_assert_true(!resolution != !error);
    if (!resolution)
        return;
    g_autoptr(JsonObject) description = json_object_new();
    sbx_resolution_describe(resolution, description);
    g_autofree char *printed = sbx_json_print_object(sbx_json_get_object(description, "surface"));
    g_autoptr(JsonObject) stored = sbx_json_parse(printed, NULL);
    g_assert_nonnull(stored);
    g_autoptr(JsonArray) widenings =
        sbx_surface_diff(stored, sbx_json_get_object(description, "surface"));
    g_assert_cmpuint(json_array_get_length(widenings), ==, 0);
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    g_autoptr(GPtrArray) kits = sbx_kit_list_new();
    do {
        g_autoptr(GError) error = NULL;
        g_autoptr(GBytes) part = fuzz_take_part(&data, &size);
        if (!add_kit(kits, part, &error)) {
            g_assert_nonnull(error);
            return 0;
        }
    } while (size > 0 && kits->len < 4);
    resolve(kits, SBX_RESOLVE_REVIEW);
    resolve(kits, SBX_RESOLVE_COMPOSE);
    return 0;
}
