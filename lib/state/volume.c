#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/units.h"
#include "oci/digest.h"
#include "state/volume.h"
#include "vm/disk.h"

#define NOTE "volume.json"

enum {
    FORMAT_VERSION = 1,
    USUAL_MIB = 10 << 10,
    LEAST_MIB = 64,
};

static char *dup_folder(const char *home, const char *type, const char *owner, const char *path)
{
    g_autofree char *key = g_strjoin("\n", type, owner, path, NULL);
    g_autofree char *digest = sbx_digest_text(key);
    return g_strdup_printf("%s/volumes/%.*s", home, SBX_VOLUME_ID_LENGTH,
                           sbx_digest_get_hex(digest));
}

char *sbx_volume_dup_folder(const SbxPaths *paths, const SbxRecord *record, const char *folder,
                            const char *path)
{
    return dup_folder(record->ephemeral ? folder : paths->state, SBX_VOLUME_TYPE_DISK,
                      record->options->name, path);
}

char *sbx_skills_dup_folder(const SbxPaths *paths)
{
    return g_build_filename(paths->state, "skills", NULL);
}

JsonObject *sbx_volume_read_note(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, NOTE, NULL);
    return sbx_json_read_versioned(path, FORMAT_VERSION, error);
}

gboolean sbx_volume_check_format(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, NOTE, NULL);
    return sbx_json_check_not_newer(path, FORMAT_VERSION, error);
}

static gboolean make_content(const char *folder, const char *type, const SbxVolume *volume,
                             SbxWait wait, GError **error)
{
    gboolean is_disk = g_str_equal(type, SBX_VOLUME_TYPE_DISK);
    g_autofree char *path =
        g_build_filename(folder, is_disk ? SBX_VOLUME_DISK : SBX_VOLUME_FILES, NULL);
    guint64 mib = volume->size > 0 ? MAX((guint64)(volume->size + (1 << 20) - 1) >> 20, LEAST_MIB)
                                   : USUAL_MIB;
    if (is_disk)
        return sbx_check_disk_mib(mib, error) && sbx_disk_create(path, mib, wait, error);
    mode_t mode = volume->mode < 0 ? 0755 : ((mode_t)volume->mode & 01777) | 0700;
    if (mkdir(path, 0700) < 0 || chmod(path, mode) < 0)
        return sbx_fail_errno(error, "cannot make %s", path);
    return TRUE;
}

static gboolean make(const char *folder, const char *type, const char *owner,
                     const SbxVolume *volume, SbxWait wait, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    g_autoptr(SbxScratch) scratch = sbx_scratch_new(parent, error);
    if (!scratch)
        return FALSE;
    g_autofree char *path = sbx_scratch_path(scratch, NOTE);
    g_autoptr(JsonObject) note = json_object_new();
    json_object_set_int_member(note, "version", FORMAT_VERSION);
    json_object_set_string_member(note, "type", type);
    json_object_set_string_member(note, "owner", owner);
    json_object_set_string_member(note, "path", volume->path);
    if (g_str_equal(type, SBX_VOLUME_TYPE_DISK))
        json_object_set_int_member(note, "size", volume->size);
    json_object_set_int_member(note, "mode", volume->mode);
    if (!sbx_json_write(path, note, 0600, error) ||
        !make_content(scratch->path, type, volume, wait, error))
        return FALSE;

    /* If another program has made the volume meanwhile, that one serves. */
    g_autoptr(GError) failure = NULL;
    if (sbx_file_commit(scratch->path, folder, &failure) || sbx_error_is(failure, SBX_ERROR_EXISTS))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}

static gboolean ensure(const char *folder, const char *type, const char *owner,
                       const SbxVolume *volume, SbxWait wait, GError **error)
{
    if (access(folder, F_OK) == 0)
        return sbx_volume_check_format(folder, error);
    if (!make(folder, type, owner, volume, wait, error))
        return sbx_fail_prefix(error, "the %s at %s", type, volume->path);
    return TRUE;
}

gboolean sbx_volume_ensure(const char *folder, const char *owner, const SbxVolume *volume,
                           SbxWait wait, GError **error)
{
    return ensure(folder, SBX_VOLUME_TYPE_DISK, owner, volume, wait, error);
}

char *sbx_host_mount_ensure(const SbxPaths *paths, const SbxHostMount *mount, GError **error)
{
    g_autofree char *folder =
        dup_folder(paths->state, SBX_VOLUME_TYPE_HOST_MOUNT, mount->owner, mount->path);
    SbxVolume volume = {.path = mount->path, .mode = mount->mode};
    if (!ensure(folder, SBX_VOLUME_TYPE_HOST_MOUNT, mount->owner, &volume, sbx_wait_unlimited(NULL),
                error))
        return NULL;
    return g_build_filename(folder, SBX_VOLUME_FILES, NULL);
}
