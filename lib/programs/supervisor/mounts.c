#include "programs/supervisor/mounts.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "programs/supervisor/supervisor.h"
#include "provision/checkout.h"
#include "provision/volumes.h"
#include "state/folder.h"
#include "vm/stack.h"
#include "workspace/mounts.h"

enum {
    USUAL_ID = 1000,
    DOCKER_MODE = 0710,
};

static SbxMountPlan planned;
static GPtrArray *mounts; /* of SbxMount, with init's source as the host */

static void add_disk(char *file, const char *target, gint64 uid, gint64 gid, gint64 mode)
{
    g_autofree char *source = g_strdup_printf("disk " SBX_GUEST_DISK_DATA " %ld %ld %lo",
                                              planned.disks->len, uid, gid, mode);
    g_ptr_array_add(planned.disks, file);
    sbx_mounts_add(mounts, source, target, FALSE);
}

static gboolean add_volume(JsonObject *plan, JsonObject *volume, GError **error)
{
    const char *path = sbx_json_get_string_or(volume, "path", "/mnt");
    gint64 uid = sbx_json_get_int(plan, "uid", 0);
    gint64 gid = sbx_json_get_int(plan, "gid", 0);
    gint64 mode =
        sbx_json_get_int(volume, "mode", -1) < 0 ? 0755 : sbx_json_get_int(volume, "mode", 0);
    g_autofree char *folder =
        sbx_volume_dup_folder(supervisor.paths, supervisor.record, supervisor.folder, path);
    g_autoptr(GString) source = g_string_new(NULL);
    g_string_printf(source, "tmpfs uid=%ld,gid=%ld,mode=%lo", uid, gid, mode);
    if (sbx_json_get_int(volume, "size", -1) > 0)
        g_string_append_printf(source, ",size=%ld", sbx_json_get_int(volume, "size", 0));
    if (sbx_json_get_bool(volume, "tmpfs", FALSE))
        sbx_mounts_add(mounts, source->str, path, FALSE);
    else
        add_disk(g_build_filename(folder, SBX_VOLUME_DISK, NULL), path, uid, gid, mode);
    return sbx_volume_check_format(folder, error);
}

/* Our own folders are hidden from every view, so each is shown under another name. */
static void add_folder(const char *folder, const char *target, gboolean is_writable)
{
    g_autofree char *shown =
        g_strdup_printf(SBX_JAIL_FOLDER "-kit-%u", planned.extras->entries->len);
    sbx_view_add(planned.extras,
                 &(SbxViewEntry){shown, is_writable ? SBX_VIEW_WRITABLE : SBX_VIEW_READ_ONLY,
                                 SBX_ENTRY_NEEDS_PLACE, (char *)folder});
    sbx_mounts_add(mounts, shown, target, !is_writable);
}

static gboolean add_folders(JsonObject *plan, GError **error)
{
    JsonObject *mount = NULL;
    for (guint i = 0; (mount = sbx_json_object_at(plan, "host_mounts", i)); i++) {
        g_autofree char *folder = sbx_host_mount_ensure(supervisor.paths, mount, error);
        if (!folder)
            return FALSE;
        add_folder(folder, sbx_json_get_string_or(mount, "path", "/mnt"), TRUE);
    }
    g_autofree char *skills = sbx_skills_dup_folder(supervisor.paths);
    guint64 access = sbx_spec_get_skills_access(supervisor.record->spec, supervisor.settings);
    for (guint i = 0; access > 0 && (mount = sbx_json_object_at(plan, "skill_mounts", i)); i++) {
        if (!sbx_dir_make(skills, 0755, error))
            return FALSE;
        add_folder(skills, sbx_json_get_string_or(mount, "path", "/mnt"),
                   access > 1 && sbx_json_get_bool(mount, "writable", FALSE));
    }
    return TRUE;
}

static void add_guest_dir(const SbxSpec *spec, const char *path)
{
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    g_autofree char *source =
        g_strdup_printf("folder %.32s %u %u 755", key, planned.uid, planned.gid);
    g_autofree char *target = g_build_filename(sbx_spec_get_workspace_target(spec), path, NULL);
    sbx_mounts_add(mounts, source, target, FALSE);
}

static int compare_targets(const void *first, const void *second)
{
    return strcmp((*(SbxMount *const *)first)->target, (*(SbxMount *const *)second)->target);
}

const SbxMountPlan *sbx_mounts_plan(GError **error)
{
    const SbxSpec *spec = supervisor.record->spec;
    /* Root can write whatever it is told belongs to another. */
    guint uid = (guint)sbx_json_get_int(spec->plan, "uid", 0);
    guint gid = (guint)sbx_json_get_int(spec->plan, "gid", 0);
    planned = (SbxMountPlan){sbx_strings_new(), sbx_strings_new(), sbx_view_new(),
                             uid ? uid : USUAL_ID, uid && gid ? gid : USUAL_ID};
    mounts = sbx_mounts_new();
    JsonObject *volumes = sbx_json_get_object(spec->plan, "volumes");
    g_autoptr(GList) paths = volumes ? json_object_get_members(volumes) : NULL;
    for (GList *path = paths; path; path = path->next)
        if (!add_volume(spec->plan, sbx_json_get_object(volumes, path->data), error))
            return NULL;
    if (sbx_json_get(spec->plan, "docker"))
        add_disk(g_strdup(SBX_STACK_DOCKER), SBX_DOCKER_FOLDER, 0, 0, DOCKER_MODE);
    if (!add_folders(spec->plan, error))
        return NULL;
    if (sbx_spec_has_private_git(spec)) {
        g_autofree char *objects =
            g_build_filename(sbx_json_get_string(spec->git, "common"), "objects", NULL);
        g_autofree char *own = sbx_worktree_dup_private_folder(spec->git, supervisor.paths);
        g_autofree char *lfs = sbx_checkout_dup_lfs_folder(spec);
        add_folder(objects, objects, FALSE);
        if (lfs)
            add_folder(lfs, lfs, FALSE);
        add_folder(own, sbx_json_get_string(spec->git, "admin"), TRUE);
    }
    for (guint i = 0; spec->mounts->len > 0 && i < spec->guest_dirs->len; i++)
        add_guest_dir(spec, spec->guest_dirs->pdata[i]);
    /* Last, so that what the user shares is on top. */
    for (guint i = 0; i < spec->mounts->len; i++)
        sbx_mounts_add(mounts, ((SbxMount *)spec->mounts->pdata[i])->host,
                       ((SbxMount *)spec->mounts->pdata[i])->target, FALSE);
    g_ptr_array_sort(mounts, compare_targets);
    for (guint i = 0; i < mounts->len; i++)
        sbx_strings_add(planned.pairs, ((SbxMount *)mounts->pdata[i])->host,
                        ((SbxMount *)mounts->pdata[i])->target, NULL);
    return &planned;
}
