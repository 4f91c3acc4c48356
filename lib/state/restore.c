#include "state/restore.h"
#include "base/file.h"
#include "state/folder.h"

/* The notes of what has been done on the disks go back with them. */
gboolean sbx_snapshots_settle(SbxStacks *stacks, GError **error)
{
    JsonObject *notes = sbx_json_get_object(stacks->file, "restoring");
    JsonObject *installed = sbx_json_get_object(notes, "installed");
    if (!notes)
        return TRUE;
    g_autofree char *path = g_build_filename(stacks->folder, SBX_FILE_INSTALLED, NULL);
    g_autofree char *cloned = g_build_filename(stacks->folder, SBX_FILE_CLONED, NULL);
    if (!(installed ? sbx_json_write(path, installed, 0600, error)
                    : sbx_tree_remove(path, error)) ||
        !(sbx_json_get_bool(notes, "cloned", FALSE) ? sbx_file_replace(cloned, "", 0, 0600, error)
                                                    : sbx_tree_remove(cloned, error)))
        return FALSE;
    json_object_remove_member(stacks->file, "restoring");
    return sbx_stacks_save(stacks, error);
}

gboolean sbx_snapshots_go_to(SbxStacks *stacks, JsonObject *snapshot, SbxWait wait, GError **error)
{
    sbx_json_copy_members(sbx_json_add_object(stacks->file, "restoring"), snapshot,
                          "installed cloned");
    return sbx_stacks_build_on(stacks, sbx_json_get_object(snapshot, "disks"), wait, error) &&
           sbx_stacks_save(stacks, error) && sbx_snapshots_settle(stacks, error);
}
