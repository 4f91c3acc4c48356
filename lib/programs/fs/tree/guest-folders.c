#include "programs/fs/tree/guest-folders.h"

#include <string.h>

#include "base/file.h"
#include "programs/fs/cache/tasks.h"

static SbxFsGuestFolder *all;
static guint count;

static void set_path(SbxFsGuestFolder *guest_folder, char *path)
{
    g_free(guest_folder->path);
    guest_folder->path = path;
    guest_folder->name = strrchr(path, '/') + 1;
}

void sbx_fs_guest_folders_set(const char *const *paths)
{
    for (guint i = 0; i < count; i++)
        g_free(all[i].path);
    g_free(all);
    count = g_strv_length((char **)paths);
    all = g_new0(SbxFsGuestFolder, count);
    for (guint i = 0; i < count; i++)
        set_path(&all[i], g_canonicalize_filename(paths[i], "/"));
}

guint sbx_fs_guest_folders_count(void)
{
    return count;
}

SbxFsGuestFolder *sbx_fs_guest_folder_find(const SbxFsNode *folder, const char *name)
{
    for (guint i = 0; i < count; i++) {
        g_autofree char *path =
            g_str_equal(all[i].name, name) ? sbx_fs_name_dup_path(folder, name) : NULL;
        if (g_strcmp0(path, all[i].path) == 0)
            return &all[i];
    }
    return NULL;
}

char *sbx_fs_guest_folder_dup_step(const SbxFsNode *folder, guint number)
{
    g_autofree char *start = all[number].exists ? sbx_fs_name_dup_path(folder, "") : NULL;
    if (!start || !g_str_has_prefix(all[number].path, start))
        return NULL;
    const char *rest = all[number].path + strlen(start);
    return g_strndup(rest, MIN(strcspn(rest, "/"), NAME_MAX));
}

gboolean sbx_fs_leads_to_guest_folder(const SbxFsNode *folder, const char *name)
{
    for (guint i = 0; i < count; i++) {
        g_autofree char *step = sbx_fs_guest_folder_dup_step(folder, i);
        if (step && (!name || g_str_equal(step, name)))
            return TRUE;
    }
    return FALSE;
}

SbxFsNode *sbx_fs_guest_folder_enter(SbxFsNode *folder, const char *name)
{
    SbxFsNode *node = sbx_fs_name_get_node(folder, name);
    if (node && (node->is_guest_folder || node->is_stand_in))
        return node;
    node = sbx_fs_node_new_ghost(S_IFDIR | 0755);
    node->is_guest_folder = sbx_fs_guest_folder_find(folder, name) != NULL;
    node->is_stand_in = !node->is_guest_folder;
    sbx_fs_name_add(folder, name, node);
    return node;
}

gboolean sbx_fs_guest_folder_mount(const SbxFsNode *placeholder)
{
    const SbxFsName *name = placeholder->names;
    const SbxFsGuestFolder *found =
        name ? sbx_fs_guest_folder_find(name->folder, name->text) : NULL;
    if (found && !sbx_fs_is_init_behind())
        sbx_fs_ask_init(
            &(SbxFsTask){SBX_TASK_MOUNT, .node = placeholder->id, .mask = (guint32)(found - all)});
    return found != NULL;
}

void sbx_fs_guest_folders_move(const SbxFsNode *from, const char *name, const SbxFsNode *to,
                               const char *to_name)
{
    g_autofree char *old = count ? sbx_fs_name_dup_path(from, name) : NULL;
    g_autofree char *new = count ? sbx_fs_name_dup_path(to, to_name) : NULL;
    for (guint i = 0; i < count; i++)
        if (sbx_path_is_within(all[i].path, old))
            set_path(&all[i], g_strconcat(new, all[i].path + strlen(old), NULL));
}
