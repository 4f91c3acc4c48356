#include "sandbox/rescued.h"

#include <stdio.h>
#include <sys/stat.h>

#include "core/error.h"
#include "core/file.h"
#include "core/text.h"

enum {
    KEPT_SECONDS = 30 * 24 * 3600
};

GPtrArray *sbx_rescued_list(const char *state)
{
    g_autofree char *parent = g_build_filename(state, SBX_FOLDER_RESCUED, NULL);
    g_auto(GStrv) names = sbx_dir_list(parent, NULL);
    GPtrArray *entries = sbx_strings_new();
    for (char **name = names; name && *name; name++)
        g_ptr_array_add(entries, g_build_filename(parent, *name, NULL));
    return entries;
}

void sbx_rescued_expire(const SbxPaths *paths)
{
    g_autoptr(GPtrArray) entries = sbx_rescued_list(paths->state);
    for (const char *const *path = sbx_strv(entries); *path; path++) {
        struct stat info;
        if (lstat(*path, &info) == 0 && time(NULL) - info.st_mtime > KEPT_SECONDS)
            sbx_tree_remove(*path, NULL);
    }
}

char *sbx_rescued_add_sandbox(const SbxPaths *paths, const char *folder, GError **error)
{
    g_autofree char *name = g_path_get_basename(folder);
    g_autofree char *parent = g_strdup_printf("%s/" SBX_FOLDER_RESCUED "/%s-%ld/sandboxes",
                                              paths->state, name, g_get_real_time());
    g_autofree char *place = g_build_filename(parent, name, NULL);
    return sbx_dir_make(parent, 0700, error) &&
                   (rename(folder, place) == 0 || sbx_fail_errno(error, "cannot move %s", folder))
               ? g_steal_pointer(&place)
               : NULL;
}
