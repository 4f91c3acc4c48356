#include "state/installed.h"

#include "base/file.h"
#include "state/folder.h"

static char *dup_path(const char *folder)
{
    return g_build_filename(folder, SBX_FILE_INSTALLED, NULL);
}

static char *dup_digest(JsonObject *hook)
{
    g_autoptr(JsonObject) essence = json_object_new();
    sbx_json_copy_members(essence, hook, "kit argv user env");
    g_autofree char *text = sbx_json_print_sorted(essence);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* Release 0.1.0 stored "kits", whose hooks had all run. */
static JsonObject *load(const char *folder, JsonObject *plan, GError **error)
{
    g_autofree char *path = dup_path(folder);
    JsonObject *notes = access(path, F_OK) == 0 ? sbx_json_read(path, error) : json_object_new();
    JsonObject *hook = NULL;
    for (guint i = 0; notes && (hook = sbx_json_object_at(plan, "install", i)); i++) {
        g_autofree char *digest = dup_digest(hook);
        if (sbx_json_lists(notes, "kits", sbx_json_get_string_or(hook, "kit", "")))
            sbx_json_add_to_set(notes, "hooks", "%s", digest);
    }
    if (notes)
        json_object_remove_member(notes, "kits");
    return notes;
}

gboolean sbx_installed_skip(const char *folder, JsonObject *plan, GError **error)
{
    g_autoptr(JsonObject) notes = load(folder, plan, error);
    for (guint i = sbx_json_count(plan, "install"); notes && i-- > 0;) {
        g_autofree char *digest = dup_digest(sbx_json_object_at(plan, "install", i));
        if (sbx_json_lists(notes, "hooks", digest))
            json_array_remove_element(sbx_json_ensure_array(plan, "install"), i);
    }
    return notes != NULL;
}

gboolean sbx_installed_note(const char *folder, JsonObject *plan, GError **error)
{
    g_autofree char *path = dup_path(folder);
    g_autoptr(JsonObject) notes = json_object_new();
    JsonObject *hook = NULL;
    for (guint i = 0; (hook = sbx_json_object_at(plan, "install", i)); i++) {
        g_autofree char *digest = dup_digest(hook);
        sbx_json_add_to_set(notes, "hooks", "%s", digest);
    }
    return sbx_json_write(path, notes, 0600, error);
}

gboolean sbx_installed_carry_over(const char *folder, JsonObject *plan, gboolean keeps_disk,
                                  GError **error)
{
    g_autofree char *path = dup_path(folder);
    if (!keeps_disk)
        return sbx_tree_remove(path, error);
    g_autoptr(JsonObject) notes = load(folder, plan, error);
    return notes && sbx_json_write(path, notes, 0600, error);
}
