#include "programs/fs/tree/shared-files.h"

/* It has the paths, and their last names too, which rule out most other names quickly. */
static GHashTable *shared;

void sbx_fs_shared_files_set(const char *const *paths)
{
    g_clear_pointer(&shared, g_hash_table_unref);
    shared = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; *paths; paths++) {
        g_hash_table_add(shared, g_strdup(*paths));
        g_hash_table_add(shared, g_path_get_basename(*paths));
    }
}

gboolean sbx_fs_is_shared_file(const SbxFsNode *folder, const char *name)
{
    if (!shared || !g_hash_table_contains(shared, name))
        return FALSE;
    g_autofree char *path = sbx_fs_name_dup_path(folder, name);
    return g_hash_table_contains(shared, path);
}
