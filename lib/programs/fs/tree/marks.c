#include "programs/fs/tree/marks.h"

/* Each set has the paths, and their last names too, which rule out most other names quickly. */
static GHashTable *sets[SBX_FS_MARKS];

void sbx_fs_marks_add(SbxFsMark mark, const char *const *paths)
{
    for (; *paths; paths++) {
        if (!sets[mark])
            sets[mark] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_add(sets[mark], g_strdup(*paths));
        g_hash_table_add(sets[mark], g_path_get_basename(*paths));
    }
}

void sbx_fs_marks_clear(void)
{
    for (guint mark = 0; mark < SBX_FS_MARKS; mark++)
        g_clear_pointer(&sets[mark], g_hash_table_unref);
}

gboolean sbx_fs_has_mark(const SbxFsNode *folder, const char *name, SbxFsMark mark)
{
    if (!sets[mark] || !g_hash_table_contains(sets[mark], name))
        return FALSE;
    g_autofree char *path = sbx_fs_name_dup_path(folder, name);
    return g_hash_table_contains(sets[mark], path);
}
