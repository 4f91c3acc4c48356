#include "state/installed.h"
#include "base/file.h"
#include "base/text.h"
#include "config/json.h"
#include "state/folder.h"

static char *dup_path(const char *folder)
{
    return g_build_filename(folder, SBX_FILE_INSTALLED, NULL);
}

/* Stored notes hold this digest, so its input must stay as it is. */
static char *dup_digest(const SbxStep *hook)
{
    g_autoptr(JsonObject) essence = json_object_new();
    sbx_json_set_strings(essence, "argv", sbx_strv(hook->argv));
    if (hook->kit)
        json_object_set_string_member(essence, "kit", hook->kit);
    if (hook->user)
        json_object_set_string_member(essence, "user", hook->user);
    if (hook->variables)
        sbx_json_set_strings(essence, "env", sbx_strv(hook->variables));
    g_autofree char *text = sbx_json_print_sorted(essence);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}

/* Release 0.1.0 stored "kits", whose hooks had all run. */
static JsonObject *load(const char *folder, const SbxPlan *plan, GError **error)
{
    g_autofree char *path = dup_path(folder);
    JsonObject *notes = access(path, F_OK) == 0 ? sbx_json_read(path, error) : json_object_new();
    const GPtrArray *hooks = plan->steps[SBX_STAGE_INSTALL];
    for (guint i = 0; notes && i < hooks->len; i++) {
        const SbxStep *hook = hooks->pdata[i];
        g_autofree char *digest = dup_digest(hook);
        if (sbx_json_lists(notes, "kits", hook->kit))
            sbx_json_add_to_set(notes, "hooks", "%s", digest);
    }
    if (notes)
        json_object_remove_member(notes, "kits");
    return notes;
}

GPtrArray *sbx_installed_list_due(const char *folder, const SbxPlan *plan, GError **error)
{
    g_autoptr(JsonObject) notes = load(folder, plan, error);
    if (!notes)
        return NULL;
    const GPtrArray *hooks = plan->steps[SBX_STAGE_INSTALL];
    GPtrArray *due = g_ptr_array_new();
    for (guint i = 0; i < hooks->len; i++) {
        g_autofree char *digest = dup_digest(hooks->pdata[i]);
        if (!sbx_json_lists(notes, "hooks", digest))
            g_ptr_array_add(due, hooks->pdata[i]);
    }
    return due;
}

gboolean sbx_installed_note(const char *folder, const SbxPlan *plan, GError **error)
{
    g_autofree char *path = dup_path(folder);
    g_autoptr(JsonObject) notes = json_object_new();
    const GPtrArray *hooks = plan->steps[SBX_STAGE_INSTALL];
    for (guint i = 0; i < hooks->len; i++) {
        const SbxStep *hook = hooks->pdata[i];
        g_autofree char *digest = dup_digest(hook);
        sbx_json_add_to_set(notes, "hooks", "%s", digest);
    }
    return sbx_json_write(path, notes, 0600, error);
}

gboolean sbx_installed_carry_over(const char *folder, const SbxPlan *plan, gboolean keeps_disk,
                                  GError **error)
{
    g_autofree char *path = dup_path(folder);
    if (!keeps_disk)
        return sbx_tree_remove(path, error);
    g_autoptr(JsonObject) notes = load(folder, plan, error);
    return notes && sbx_json_write(path, notes, 0600, error);
}
