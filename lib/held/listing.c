#include "held/listing.h"

#include "base/file.h"
#include "held/stage.h"

static int compare_found(const void *first, const void *second)
{
    return sbx_path_compare(((const SbxFound *)first)->path, ((const SbxFound *)second)->path);
}

static void clear_found(void *found)
{
    g_free(((SbxFound *)found)->path);
}

static GArray *new_list(void)
{
    GArray *list = g_array_new(FALSE, FALSE, sizeof(SbxFound));
    g_array_set_clear_func(list, clear_found);
    return list;
}

GArray *sbx_holds_list(const SbxHolds *holds, const char *path)
{
    GArray *leaves = new_list();
    g_autoptr(GArray) all =
        holds->fd < 0 ? NULL : sbx_list_beneath(holds->root->private_fd, path, TRUE);
    if (!all)
        return leaves;
    if (*path && sbx_holds_look(holds, path, NULL))
        g_array_append_vals(all, &(SbxFound){g_strdup(path)}, 1);
    g_array_sort(all, compare_found);
    for (guint i = 0; i < all->len; i++) {
        const char *each = g_array_index(all, SbxFound, i).path;
        struct stat info;
        if ((i + 1 == all->len ||
             !sbx_relative_strip(g_array_index(all, SbxFound, i + 1).path, each)) &&
            sbx_holds_look(holds, each, &info))
            g_array_append_vals(leaves, &(SbxFound){g_strdup(each), info.st_mode & S_IFMT}, 1);
    }
    return leaves;
}

GArray *sbx_holds_list_replaced(const SbxHolds *holds, const char *path)
{
    GArray *list = new_list();
    g_autofree char *record = sbx_holds_name_file("staged", path);
    g_autofree char *aside = g_strconcat(record, ".aside", NULL);
    gboolean is_aside = faccessat(holds->fd, aside, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    const char *start = is_aside ? aside : path;
    g_autoptr(GArray) all = sbx_list_beneath(is_aside ? holds->fd : holds->root->fd, start, TRUE);
    for (guint i = 0; all && i < all->len; i++) {
        const SbxFound *found = &g_array_index(all, SbxFound, i);
        SbxFound copy = {sbx_relative_join(path, sbx_relative_strip(found->path, start)),
                         found->type};
        g_array_append_val(list, copy);
    }
    g_array_sort(list, compare_found);
    return list;
}

static gboolean has_changed(const SbxHolds *holds, const char *path)
{
    g_auto(SbxBase) base = SBX_NO_BASE;
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    sbx_holds_read_base(holds, path, &base);
    return !sbx_stage_read_host(holds, path, &host) ||
           !(S_ISDIR(host.stamp.mode) ? S_ISDIR(base.version.stamp.mode)
                                      : sbx_versions_are_alike(&base.version, &host));
}

gboolean sbx_holds_has_conflict(const SbxHolds *holds, const char *path)
{
    g_autoptr(GArray) below = sbx_holds_list_replaced(holds, path);
    for (guint i = 0; i < below->len; i++)
        if (has_changed(holds, g_array_index(below, SbxFound, i).path))
            return TRUE;
    return has_changed(holds, path);
}

gboolean sbx_holds_read_private(const SbxHolds *holds, const char *path, SbxVersion *version)
{
    *version = SBX_NO_VERSION;
    return sbx_holds_look(holds, path, NULL) == SBX_PRIVATE_REMOVED ||
           sbx_version_read(version, holds->root->private_fd, path);
}

gboolean sbx_holds_is_moot(const SbxHolds *holds, const char *path)
{
    g_auto(SbxVersion) own = SBX_NO_VERSION;
    g_auto(SbxVersion) host = SBX_NO_VERSION;
    return sbx_holds_read_private(holds, path, &own) && sbx_stage_read_host(holds, path, &host) &&
           ((S_ISDIR(own.stamp.mode) && S_ISDIR(host.stamp.mode)) ||
            sbx_versions_are_alike(&own, &host));
}
