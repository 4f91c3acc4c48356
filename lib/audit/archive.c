#include "audit/archive.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "audit/audit.h"
#include "base/file.h"
#include "base/text.h"

static char *dup_archive(const SbxPaths *paths)
{
    return g_build_filename(paths->state, "audit", "removed", NULL);
}

/* Each is named MICROSECONDS-SANDBOX, for the time of its removal. */
GPtrArray *sbx_audit_list_archived(const SbxPaths *paths)
{
    g_autofree char *archive = dup_archive(paths);
    g_auto(GStrv) names = sbx_dir_list(archive, NULL);
    GPtrArray *folders = sbx_strings_new();
    for (char **name = names; name && *name; name++) {
        char *end = NULL;
        gint64 removed_at = g_ascii_strtoll(*name, &end, 10) / G_USEC_PER_SEC;
        g_autofree char *folder = g_build_filename(archive, *name, NULL);
        if (end == *name || *end != '-')
            continue;
        if (time(NULL) - removed_at > SBX_AUDIT_KEPT_SECONDS)
            sbx_tree_remove(folder, NULL);
        else
            sbx_strings_add(folders, folder, NULL);
    }
    return folders;
}

const char *sbx_audit_get_archived_name(const char *folder)
{
    return strchr(strrchr(folder, '/'), '-') + 1;
}

gboolean sbx_audit_archive(const SbxPaths *paths, const char *folder, const char *sandbox)
{
    if (access(folder, F_OK) < 0)
        return TRUE;
    g_ptr_array_unref(sbx_audit_list_archived(paths));
    g_autofree char *archive = dup_archive(paths);
    g_autofree char *place = g_strdup_printf("%s/%ld-%s", archive, g_get_real_time(), sandbox);
    return g_mkdir_with_parents(archive, 0700) == 0 && rename(folder, place) == 0;
}

GPtrArray *sbx_audit_list_overflows(const char *folder)
{
    g_auto(GStrv) names = sbx_dir_list(folder, NULL);
    GPtrArray *folders = sbx_strings_new();
    for (char **name = names; name && *name; name++)
        if (g_str_has_prefix(*name, SBX_AUDIT_OVERFLOW))
            g_ptr_array_add(folders, g_build_filename(folder, *name, NULL));
    return folders;
}

void sbx_audit_expire_overflows(const char *folder)
{
    g_autoptr(GPtrArray) chains = sbx_audit_list_overflows(folder);
    for (guint i = 0; i < chains->len; i++) {
        g_autofree char *head = g_build_filename(chains->pdata[i], SBX_AUDIT_HEAD, NULL);
        struct stat info;
        if (stat(head, &info) == 0 && time(NULL) - info.st_mtime > SBX_AUDIT_KEPT_SECONDS)
            sbx_tree_remove(chains->pdata[i], NULL);
    }
}
