#include "state/rescued.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"

#define SANDBOXES "sandboxes"

enum {
    KEPT_SECONDS = 30 * 24 * 3600
};

static void add_entries(GPtrArray *entries, const char *folder)
{
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(folder, *name, NULL);
        if (g_str_equal(*name, SANDBOXES))
            add_entries(entries, path);
        else
            sbx_strings_add(entries, path, NULL);
    }
}

GPtrArray *sbx_rescued_list(const SbxPaths *paths)
{
    g_autofree char *folder = g_build_filename(paths->state, SBX_FOLDER_RESCUED, NULL);
    GPtrArray *entries = sbx_strings_new();
    add_entries(entries, folder);
    return entries;
}

void sbx_rescued_expire(const SbxPaths *paths)
{
    g_autoptr(GPtrArray) entries = sbx_rescued_list(paths);
    for (const char *const *path = sbx_strv(entries); *path; path++) {
        struct stat info;
        if (lstat(*path, &info) == 0 && time(NULL) - info.st_mtime > KEPT_SECONDS)
            sbx_tree_remove(*path, NULL);
    }
}

char *sbx_rescued_add_sandbox(const SbxPaths *paths, const char *folder, GError **error)
{
    g_autofree char *name = g_path_get_basename(folder);
    g_autofree char *parent = g_build_filename(paths->state, SBX_FOLDER_RESCUED, SANDBOXES, NULL);
    g_autofree char *place = g_strdup_printf("%s/%s-%ld", parent, name, g_get_real_time());
    if (!sbx_dir_make(parent, 0700, error))
        return NULL;
    /* Its 30 days count from its time. */
    if (utimensat(AT_FDCWD, folder, NULL, 0) == 0 && rename(folder, place) == 0)
        return g_steal_pointer(&place);
    sbx_error_set_errno(error, "cannot move %s", folder);
    return NULL;
}
