/* Listing and removing volumes and host mounts. */
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "client/client.h"
#include "state/kit-reference.h"
#include "state/volume.h"

static gboolean is_mounted_by(JsonObject *note, const SbxRecord *record)
{
    const char *owner = sbx_json_get_string_or(note, "owner", "");
    const char *path = sbx_json_get_string_or(note, "path", "");

    if (g_strcmp0(sbx_json_get_string(note, "type"), SBX_VOLUME_TYPE_DISK) == 0)
        return !record->ephemeral && g_str_equal(owner, record->options->name) &&
               sbx_plan_find(record->plan->volumes, path);
    for (guint i = 0; i < record->plan->host_mounts->len; i++) {
        const SbxHostMount *mount = record->plan->host_mounts->pdata[i];
        if (g_str_equal(mount->owner, owner) && g_str_equal(mount->path, path))
            return TRUE;
    }
    return FALSE;
}

static JsonObject *list_all(const SbxPaths *paths, gboolean must_know_use, GError **error)
{
    g_autofree char *parent = g_build_filename(paths->state, "volumes", NULL);
    g_auto(GStrv) ids = sbx_dir_list(parent, error);
    g_autoptr(GPtrArray) records =
        ids ? sbx_records_load(paths->state, must_know_use, error) : NULL;
    if (!records)
        return NULL;
    JsonObject *listing = json_object_new();
    JsonArray *rows = sbx_json_add_array(listing, "rows");
    for (char **id = ids; *id; id++) {
        if (strlen(*id) != SBX_VOLUME_ID_LENGTH || **id == '.')
            continue;
        g_autofree char *folder = g_build_filename(parent, *id, NULL);
        g_autofree char *files = g_build_filename(folder, SBX_VOLUME_FILES, NULL);
        g_autoptr(GError) problem = NULL;
        g_autoptr(JsonObject) note = sbx_volume_read_note(folder, &problem);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "id", *id);
        json_object_set_string_member(row, "problem", problem ? problem->message : NULL);
        sbx_json_copy_members(row, note, "type owner path");
        json_object_set_int_member(row, "size_bytes", (gint64)sbx_tree_measure(folder));
        json_object_set_string_member(row, "host_path", access(files, F_OK) == 0 ? files : NULL);
        JsonArray *users = sbx_json_add_array(row, "used_by");
        for (guint i = 0; i < records->len; i++)
            if (is_mounted_by(note, records->pdata[i]))
                json_array_add_string_element(users,
                                              ((SbxRecord *)records->pdata[i])->options->name);
    }
    return listing;
}

char *sbx_volumes_list(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) listing = list_all(client->paths, FALSE, error);
    return listing ? sbx_json_print_array(sbx_json_ensure_array(listing, "rows")) : NULL;
}

bool sbx_volumes_remove(SbxClient *client, const char *owner, const char *path, SbxCancel *cancel,
                        SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonObject) listing =
        sbx_check_given(owner, "the owner", error) ? list_all(client->paths, TRUE, error) : NULL;
    if (!listing)
        return false;
    g_autofree char *kit = sbx_agent_is_built_in(owner) ? NULL : sbx_kit_dup_identity(owner);
    g_autofree char *clean = path ? g_canonicalize_filename(path, "/") : NULL;
    g_autoptr(GPtrArray) folders = g_ptr_array_new_with_free_func(g_free);
    JsonObject *row = NULL;
    for (guint i = 0; (row = sbx_json_object_at(listing, "rows", i)); i++) {
        const char *id = sbx_json_get_string(row, "id");
        if ((g_strcmp0(sbx_json_get_string(row, "owner"), kit ? kit : owner) != 0 &&
             g_strcmp0(id, owner) != 0) ||
            (clean && g_strcmp0(sbx_json_get_string(row, "path"), clean) != 0))
            continue;
        if (sbx_json_count(row, "used_by") > 0)
            return sbx_fail(
                error, SBX_ERROR_IN_USE, "sandbox '%s' mounts %s; remove the sandbox first",
                sbx_json_string_at(row, "used_by", 0), sbx_json_get_string(row, "path"));
        g_ptr_array_add(folders, g_build_filename(client->paths->state, "volumes", id, NULL));
    }
    for (guint i = 0; i < folders->len; i++) {
        sbx_autofd int lock = sbx_lock_take(folders->pdata[i], sbx_wait_for(cancel, 0), error);
        if (lock < 0 || !sbx_volume_check_format(folders->pdata[i], error) ||
            !sbx_scratch_discard(folders->pdata[i], error))
            return false;
    }
    return folders->len > 0 ||
           sbx_fail(error, SBX_ERROR_NOT_FOUND,
                    "'%s' has no such volume; `sbx volume ls` lists them", owner);
}
