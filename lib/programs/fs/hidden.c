#include "programs/fs/hidden.h"

/* It has each path, and each path's last name, which rules out most other names quickly. */
static GHashTable *hidden;

void sbx_fs_hidden_add(const char *const *paths)
{
    hidden = hidden ? hidden : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (; *paths; paths++) {
        g_hash_table_add(hidden, g_strdup(*paths));
        g_hash_table_add(hidden, g_path_get_basename(*paths));
    }
}

void sbx_fs_hidden_clear(void)
{
    g_clear_pointer(&hidden, g_hash_table_unref);
}

gboolean sbx_fs_is_hidden(const SbxFsNode *folder, const char *name)
{
    g_autofree char *path =
        hidden && g_hash_table_contains(hidden, name) ? sbx_fs_name_dup_path(folder, name) : NULL;
    return path && g_hash_table_contains(hidden, path);
}
