#include "provision/volumes.h"
#include "base/error.h"
#include "base/scratch.h"
#include "state/volume.h"
#include "vm/domain.h"
#include "vm/stack.h"

#include <string.h>
#include <sys/stat.h>

static gboolean check_retained(const SbxLoader *loader, const SbxRecord *record,
                               const SbxVolume *volume, GError **error)
{
    const char *path = volume->path;
    const char *name = record->options->name;
    if (record->ephemeral)
        return TRUE;
    g_autofree char *folder = sbx_volume_dup_folder(loader->client->paths, record, NULL, path);
    if (access(folder, F_OK) < 0)
        return TRUE;
    g_autoptr(JsonObject) note = sbx_volume_read_note(folder, error);
    const char *difference = volume->is_tmpfs                                     ? "tmpfs"
                             : sbx_json_get_int(note, "size", -1) != volume->size ? "size"
                             : sbx_json_get_int(note, "mode", -1) != volume->mode ? "mode"
                                                                                  : NULL;
    if (note && difference)
        return sbx_fail(error, SBX_ERROR_REFUSED,
                        "the volume of '%s' at %s exists with another %s; to delete its data, run: "
                        "sbx volume rm %s %s",
                        name, path, difference, name, path);
    if (note)
        sbx_report_printf(loader->job.reporter,
                          "the volume at %s has the data that '%s' left there", path, name);
    return note != NULL;
}

gboolean sbx_volumes_check(const SbxLoader *loader, const SbxRecord *record, GError **error)
{

    guint disks = record->plan->docker != SBX_DOCKER_NONE;
    for (guint i = 0; i < record->plan->volumes->len; i++) {
        const SbxVolume *volume = record->plan->volumes->pdata[i];
        disks += !volume->is_tmpfs;
        if (!check_retained(loader, record, volume, error))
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

    for (guint i = 0; i < record->plan->volumes->len; i++) {
        const SbxVolume *volume = record->plan->volumes->pdata[i];

        g_autofree char *own =
            sbx_volume_dup_folder(loader->client->paths, record, folder, volume->path);
        if (!volume->is_tmpfs &&
            !sbx_volume_ensure(own, record->options->name, volume, loader->job.wait, error))
            return FALSE;
    }
    return sbx_volumes_allocate_docker(record, folder, loader->settings, loader->job.wait, error);
}

gboolean sbx_volumes_allocate_docker(const SbxRecord *record, const char *folder,
                                     const SbxSettings *settings, SbxWait wait, GError **error)
{
    if (record->plan->docker == SBX_DOCKER_NONE)
        return TRUE;
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(folder, error);
    return stacks && (sbx_json_get(stacks->live, SBX_STACK_DOCKER) ||
                      sbx_stacks_renew(stacks, SBX_STACK_DOCKER,
                                       sbx_settings_get_number(settings, SBX_SETTING_DOCKER_DISK),
                                       wait, error));
}
