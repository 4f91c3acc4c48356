#include "programs/supervisor/files/mounts.h"
#include "base/file.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "programs/supervisor/supervisor.h"
#include "state/volume.h"
#include "vm/stack.h"
#include "workspace/mounts.h"

#include <string.h>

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

static gboolean add_volume(const SbxPlan *plan, const SbxVolume *volume, GError **error)
{
    const char *path = volume->path;
    gint64 uid = plan->uid;
    gint64 gid = plan->gid;
    gint64 mode = volume->mode < 0 ? 0755 : volume->mode;
    g_autofree char *folder =
        sbx_volume_dup_folder(supervisor.paths, supervisor.record, supervisor.folder, path);
    g_autoptr(GString) source = g_string_new(NULL);
    g_string_printf(source, "tmpfs uid=%ld,gid=%ld,mode=%lo", uid, gid, mode);
    if (volume->size > 0)
        g_string_append_printf(source, ",size=%ld", volume->size);
    if (volume->is_tmpfs)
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

static gboolean add_folders(const SbxPlan *plan, GError **error)
{

    for (guint i = 0; i < plan->host_mounts->len; i++) {
        const SbxHostMount *mount = plan->host_mounts->pdata[i];
        g_autofree char *folder = sbx_host_mount_ensure(supervisor.paths, mount, error);
        if (!folder)
            return FALSE;
        add_folder(folder, mount->path, TRUE);
    }
    g_autofree char *skills = sbx_skills_dup_folder(supervisor.paths);
    guint64 access = sbx_options_get_skills_access(supervisor.record->options, supervisor.settings);
    for (guint i = 0; access > 0 && i < plan->skill_mounts->len; i++) {
        const SbxSkillMount *mount = plan->skill_mounts->pdata[i];
        if (!sbx_dir_make(skills, 0755, error))
            return FALSE;
        add_folder(skills, mount->path, access > 1 && mount->is_writable);
    }
    return TRUE;
}

static void add_guest_dir(const SbxOptions *options, guint number)
{
    const char *path = options->guest_dirs->pdata[number];
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, path, -1);
    g_autofree char *source =
        g_strdup_printf("folder %.32s %u %u %u", key, planned.uid, planned.gid, number);
    g_autofree char *target =
        g_build_filename(sbx_options_get_workspace_target(options), path, NULL);
    sbx_mounts_add(mounts, source, target, FALSE);
}

const SbxMountPlan *sbx_mounts_plan(GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    /* Root can write whatever it is told belongs to another. */
    guint uid = (guint)supervisor.record->plan->uid;
    guint gid = (guint)supervisor.record->plan->gid;
    planned = (SbxMountPlan){sbx_strings_new(), sbx_strings_new(), sbx_view_new(),
                             uid ? uid : USUAL_ID, uid && gid ? gid : USUAL_ID};
    mounts = sbx_mounts_new();
    const SbxPlan *plan = supervisor.record->plan;
    for (guint i = 0; i < plan->volumes->len; i++)
        if (!add_volume(plan, plan->volumes->pdata[i], error))
            return NULL;
    if (supervisor.record->plan->docker != SBX_DOCKER_NONE)
        add_disk(g_strdup(SBX_STACK_DOCKER), SBX_DOCKER_FOLDER, 0, 0, DOCKER_MODE);
    if (!add_folders(supervisor.record->plan, error))
        return NULL;
    if (sbx_record_has_private_git(supervisor.record)) {
        g_autofree char *objects =
            g_build_filename(supervisor.record->git->common, "objects", NULL);
        g_autofree char *own =
            sbx_worktree_dup_private_folder(supervisor.record->git, supervisor.paths);
        g_autofree char *lfs = sbx_worktree_dup_lfs_folder(supervisor.record->git);
        add_folder(objects, objects, FALSE);
        if (lfs)
            add_folder(lfs, lfs, FALSE);
        add_folder(own, supervisor.record->git->admin, TRUE);
    }
    for (guint i = 0; options->mounts->len > 0 && i < options->guest_dirs->len; i++)
        add_guest_dir(options, i);
    /* Last, so that what the user shares is on top. */
    for (guint i = 0; i < options->mounts->len; i++)
        sbx_mounts_add(mounts, ((SbxMount *)options->mounts->pdata[i])->host,
                       ((SbxMount *)options->mounts->pdata[i])->target, FALSE);
    sbx_mounts_sort(mounts);
    for (guint i = 0; i < mounts->len; i++)
        sbx_strings_add(planned.pairs, ((SbxMount *)mounts->pdata[i])->host,
                        ((SbxMount *)mounts->pdata[i])->target, NULL);
    return &planned;
}
