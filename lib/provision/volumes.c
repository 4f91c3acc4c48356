#include "provision/volumes.h"

#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/units.h"
#include "state/folder.h"
#include "vm/disk.h"
#include "vm/domain.h"
#include "vm/stack.h"

#define NOTE "volume.json"
#define VOLUME "volume"
#define HOST_MOUNT "host-mount"

enum {
    FORMAT_VERSION = 1,
    ID_LENGTH = 24,
    USUAL_MIB = 10 << 10,
    LEAST_MIB = 64,
};

static char *dup_folder(const char *home, const char *type, const char *owner, const char *path)
{
    g_autofree char *key = g_strjoin("\n", type, owner, path, NULL);
    g_autofree char *digest = sbx_digest_text(key);
    return g_strdup_printf("%s/volumes/%.*s", home, ID_LENGTH, sbx_digest_get_hex(digest));
}

char *sbx_volume_dup_folder(const SbxPaths *paths, const SbxRecord *record, const char *folder,
                            const char *path)
{
    return dup_folder(record->ephemeral ? folder : paths->state, VOLUME, record->spec->name, path);
}

char *sbx_skills_dup_folder(const SbxPaths *paths)
{
    return g_build_filename(paths->state, "skills", NULL);
}

static JsonObject *read_note(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, NOTE, NULL);
    return sbx_json_read_versioned(path, FORMAT_VERSION, error);
}

gboolean sbx_volume_check_format(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, NOTE, NULL);
    return sbx_json_check_not_newer(path, FORMAT_VERSION, error);
}

static gboolean make_content(const char *folder, const char *type, JsonObject *request,
                             SbxWait wait, GError **error)
{
    gboolean is_disk = g_str_equal(type, VOLUME);
    g_autofree char *path =
        g_build_filename(folder, is_disk ? SBX_VOLUME_DISK : SBX_VOLUME_FILES, NULL);
    gint64 size = sbx_json_get_int(request, "size", -1);
    gint64 mode = sbx_json_get_int(request, "mode", -1);
    guint64 mib = size > 0 ? MAX((guint64)(size + (1 << 20) - 1) >> 20, LEAST_MIB) : USUAL_MIB;
    if (is_disk)
        return sbx_check_disk_mib(mib, error) && sbx_disk_create(path, mib, wait, error);
    return (mkdir(path, 0700) == 0 &&
            chmod(path, mode < 0 ? 0755 : ((mode_t)mode & 01777) | 0700) == 0) ||
           sbx_fail_errno(error, "cannot make %s", path);
}

static gboolean ensure(const char *folder, const char *type, const char *owner, JsonObject *request,
                       SbxWait wait, GError **error)
{
    if (access(folder, F_OK) == 0)
        return sbx_volume_check_format(folder, error);
    g_autofree char *parent = g_path_get_dirname(folder);
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(parent, error);
    g_autofree char *path = scratch ? sbx_scratch_path(scratch, NOTE) : NULL;
    g_autoptr(JsonObject) note = json_object_new();
    json_object_set_int_member(note, "version", FORMAT_VERSION);
    json_object_set_string_member(note, "type", type);
    json_object_set_string_member(note, "owner", owner);
    sbx_json_copy_members(note, request, "path size mode");
    if (path && sbx_json_write(path, note, 0600, error) &&
        make_content(scratch->path, type, request, wait, error) &&
        !sbx_file_commit(scratch->path, folder, error) && sbx_error_is(*error, SBX_ERROR_EXISTS))
        g_clear_error(error);
    return !*error ||
           sbx_fail_prefix(error, "the %s at %s", type, sbx_json_get_string(request, "path"));
}

char *sbx_host_mount_ensure(const SbxPaths *paths, JsonObject *mount, GError **error)
{
    const char *owner = sbx_json_get_string_or(mount, "owner", "");
    g_autofree char *folder =
        dup_folder(paths->state, HOST_MOUNT, owner, sbx_json_get_string_or(mount, "path", ""));
    return ensure(folder, HOST_MOUNT, owner, mount, sbx_wait_unlimited(NULL), error)
               ? g_build_filename(folder, SBX_VOLUME_FILES, NULL)
               : NULL;
}

static GList *list_volumes(const SbxRecord *record)
{
    JsonObject *volumes = sbx_json_get_object(record->spec->plan, "volumes");
    return volumes ? json_object_get_values(volumes) : NULL;
}

static gboolean check_retained(const SbxLoader *loader, const SbxRecord *record,
                               JsonObject *request, GError **error)
{
    const char *path = sbx_json_get_string(request, "path");
    const char *name = record->spec->name;
    g_autofree char *folder = dup_folder(loader->client->paths->state, VOLUME, name, path);
    if (record->ephemeral || access(folder, F_OK) < 0)
        return TRUE;
    g_autoptr(JsonObject) note = read_note(folder, error);
    const char *difference =
        sbx_json_get_bool(request, "tmpfs", FALSE)                                    ? "tmpfs"
        : sbx_json_get_int(note, "size", -1) != sbx_json_get_int(request, "size", -1) ? "size"
        : sbx_json_get_int(note, "mode", -1) != sbx_json_get_int(request, "mode", -1) ? "mode"
                                                                                      : NULL;
    if (note && difference)
        return sbx_fail(error, SBX_ERROR_REFUSED,
                        "the volume of '%s' at %s exists with another %s; to give up its data, "
                        "run: sbx volume rm %s %s",
                        name, path, difference, name, path);
    if (note)
        sbx_report_printf(loader->job.reporter,
                          "the volume at %s has the data that '%s' left there", path, name);
    return note != NULL;
}

gboolean sbx_volumes_check(const SbxLoader *loader, const SbxRecord *record, GError **error)
{
    g_autoptr(GList) volumes = list_volumes(record);
    guint disks = sbx_json_get(record->spec->plan, "docker") != NULL;
    for (GList *volume = volumes; volume; volume = volume->next) {
        disks += !sbx_json_get_bool(json_node_get_object(volume->data), "tmpfs", FALSE);
        if (!check_retained(loader, record, json_node_get_object(volume->data), error))
            return FALSE;
    }
    return disks <= SBX_DATA_DISKS_MAX ||
           sbx_fail(error, SBX_ERROR_REFUSED,
                    "the kits' volume@1 requests are over the limit of %d disks",
                    SBX_DATA_DISKS_MAX);
}

gboolean sbx_volumes_allocate(const SbxLoader *loader, const SbxRecord *record, const char *folder,
                              GError **error)
{
    g_autoptr(GList) volumes = list_volumes(record);
    for (GList *volume = volumes; volume; volume = volume->next) {
        JsonObject *request = json_node_get_object(volume->data);
        g_autofree char *own = sbx_volume_dup_folder(loader->client->paths, record, folder,
                                                     sbx_json_get_string(request, "path"));
        if (!sbx_json_get_bool(request, "tmpfs", FALSE) &&
            !ensure(own, VOLUME, record->spec->name, request, loader->job.wait, error))
            return FALSE;
    }
    return sbx_volumes_allocate_docker(record, folder, loader->settings, loader->job.wait, error);
}

gboolean sbx_volumes_allocate_docker(const SbxRecord *record, const char *folder,
                                     const SbxSettings *settings, SbxWait wait, GError **error)
{
    if (!sbx_json_get(record->spec->plan, "docker"))
        return TRUE;
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(folder, error);
    return stacks && (sbx_json_get(stacks->live, SBX_STACK_DOCKER) ||
                      sbx_stacks_renew(stacks, SBX_STACK_DOCKER,
                                       sbx_settings_get_number(settings, SBX_SETTING_DOCKER_DISK),
                                       wait, error));
}

static gboolean is_mounted_by(JsonObject *note, const SbxRecord *record)
{
    const char *owner = sbx_json_get_string_or(note, "owner", "");
    const char *path = sbx_json_get_string_or(note, "path", "");
    JsonObject *mount = NULL;
    if (g_strcmp0(sbx_json_get_string(note, "type"), VOLUME) == 0)
        return !record->ephemeral && g_str_equal(owner, record->spec->name) &&
               sbx_json_get(sbx_json_get_object(record->spec->plan, "volumes"), path);
    for (guint i = 0; (mount = sbx_json_object_at(record->spec->plan, "host_mounts", i)); i++)
        if (g_strcmp0(sbx_json_get_string(mount, "owner"), owner) == 0 &&
            g_strcmp0(sbx_json_get_string(mount, "path"), path) == 0)
            return TRUE;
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
        if (strlen(*id) != ID_LENGTH || **id == '.')
            continue;
        g_autofree char *folder = g_build_filename(parent, *id, NULL);
        g_autofree char *files = g_build_filename(folder, SBX_VOLUME_FILES, NULL);
        g_autoptr(GError) problem = NULL;
        g_autoptr(JsonObject) note = read_note(folder, &problem);
        JsonObject *row = sbx_json_append_object(rows);
        json_object_set_string_member(row, "id", *id);
        json_object_set_string_member(row, "problem", problem ? problem->message : NULL);
        sbx_json_copy_members(row, note, "type owner path");
        json_object_set_int_member(row, "size_bytes", (gint64)sbx_tree_measure(folder));
        json_object_set_string_member(row, "host_path", access(files, F_OK) == 0 ? files : NULL);
        JsonArray *users = sbx_json_add_array(row, "used_by");
        for (guint i = 0; i < records->len; i++)
            if (is_mounted_by(note, records->pdata[i]))
                json_array_add_string_element(users, ((SbxRecord *)records->pdata[i])->spec->name);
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
