/* The proxy. Each kit's approved surface is a file, named for its identity. */
#include "base/error.h"
#include "base/file.h"
#include "provision/loader.h"

enum {
    FORMAT_VERSION = 1
};

static gboolean refuse(const SbxKit *kit, JsonObject *request, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    JsonObject *row = NULL;
    for (guint i = 0; (row = sbx_json_object_at(request, "widenings", i)); i++) {
        g_autofree char *detail = sbx_escape(sbx_json_get_string(row, "detail"));
        g_string_append_printf(list, "\n  %s: %s", sbx_json_get_string(row, "category"), detail);
    }
    sbx_error_set(error, SBX_ERROR_REFUSED,
                  "the kit %s asks for %s; to grant it, use --accept-grants", kit->reference,
                  sbx_json_get(request, "approved_digest") ? "more than you have approved"
                                                           : "what you have not approved");
    g_autofree char *head = (*error)->message;
    (*error)->message = g_strconcat(head, list->str, NULL);
    return FALSE;
}

static gboolean obtain_for(const SbxLoader *loader, const SbxKit *kit, JsonObject *surface,
                           GError **error)
{
    g_autofree char *folder = g_build_filename(loader->client->paths->state, "grants", NULL);
    g_autofree char *digest = sbx_digest_text(kit->identity);
    g_autofree char *path = g_strconcat(folder, "/", sbx_digest_get_hex(digest), ".json", NULL);
    g_autoptr(JsonObject) approved = sbx_json_read_versioned(path, FORMAT_VERSION, error);
    if (sbx_error_is(*error, SBX_ERROR_VERSION))
        return FALSE;
    /* One that is damaged approves nothing. */
    g_clear_error(error);
    g_autoptr(JsonObject) request = json_object_new();
    json_object_set_string_member(request, "kit", kit->identity);
    json_object_set_string_member(request, "digest", kit->image->digest);
    json_object_set_string_member(request, "approved_digest",
                                  sbx_json_get_string(approved, "digest"));
    json_object_set_array_member(
        request, "widenings", sbx_surface_diff(sbx_json_get_object(approved, "surface"), surface));
    json_object_set_object_member(request, "surface", json_object_ref(surface));
    if (sbx_json_count(request, "widenings") == 0 &&
        (approved || json_object_get_size(surface) == 0))
        return TRUE;
    g_autofree char *text = sbx_json_print_object(request);
    const SbxKits *kits = loader->kits;
    if (sbx_json_count(request, "widenings") > 0 &&
        !(kits && kits->consent && kits->consent(text, kits->consent_data)))
        return sbx_wait_check(sbx_wait_unlimited(loader->job.wait.cancel), error) &&
               refuse(kit, request, error);
    g_autoptr(JsonObject) record = json_object_new();
    json_object_set_int_member(record, "version", FORMAT_VERSION);
    sbx_json_copy_members(record, request, "kit digest surface");
    return sbx_dir_make(folder, 0700, error) && sbx_json_write(path, record, 0600, error);
}

gboolean sbx_consent_obtain(const SbxLoader *loader, const SbxResolution *resolution,
                            GError **error)
{
    for (guint i = 0; i < resolution->order->len; i++) {
        const SbxKit *kit = resolution->order->pdata[i];
        g_autoptr(JsonObject) surface = sbx_resolution_dup_surface(resolution, kit);
        if (!kit->is_built_in && !obtain_for(loader, kit, surface, error))
            return FALSE;
    }
    return TRUE;
}
