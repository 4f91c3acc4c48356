#include "workspace/mounts.h"

#include "base/error.h"
#include "base/file.h"

static void free_mount(void *data)
{
    SbxMount *mount = data;
    g_free(mount->host);
    g_free(mount->target);
    g_free(mount);
}

GPtrArray *sbx_mounts_new(void)
{
    return g_ptr_array_new_with_free_func(free_mount);
}

void sbx_mounts_add(GPtrArray *mounts, const char *host, const char *target, gboolean read_only)
{
    SbxMount *mount = g_new(SbxMount, 1);
    *mount = (SbxMount){g_strdup(host), g_strdup(target), !!read_only};
    g_ptr_array_add(mounts, mount);
}

static int compare_targets(const void *first, const void *second)
{
    return strcmp((*(SbxMount *const *)first)->target, (*(SbxMount *const *)second)->target);
}

void sbx_mounts_sort(GPtrArray *mounts)
{
    g_ptr_array_sort(mounts, compare_targets);
}

gboolean sbx_mounts_equal(const GPtrArray *first, const GPtrArray *second, guint most)
{
    for (guint i = 0; i < first->len && i < second->len && i < most; i++) {
        const SbxMount *one = first->pdata[i];
        const SbxMount *other = second->pdata[i];
        if (!g_str_equal(one->host, other->host) || !g_str_equal(one->target, other->target) ||
            one->read_only != other->read_only)
            return FALSE;
    }
    return MIN(first->len, most) == MIN(second->len, most);
}

gboolean sbx_mounts_check(const GPtrArray *mounts, const char *const *private_folders,
                          GError **error)
{
    for (guint i = 0; i < mounts->len; i++) {
        const SbxMount *mount = mounts->pdata[i];
        for (const char *const *folder = private_folders; *folder; folder++)
            if (sbx_path_is_within(mount->host, *folder))
                return sbx_fail(error, SBX_ERROR_INVALID,
                                "cannot share %s: libsandbox keeps its own files in %s",
                                mount->host, *folder);
        for (guint j = 0; j < i; j++) {
            const SbxMount *other = mounts->pdata[j];
            if (g_str_equal(other->host, mount->host) && other->read_only != mount->read_only)
                return sbx_fail(error, SBX_ERROR_INVALID,
                                "cannot share %s both read-only and writable", mount->host);
        }
    }
    return TRUE;
}

char *sbx_mounts_translate(const GPtrArray *mounts, const char *path)
{
    const SbxMount *innermost = NULL;
    for (guint i = 0; i < mounts->len; i++) {
        const SbxMount *mount = mounts->pdata[i];
        if (sbx_path_is_within(path, mount->host) &&
            (!innermost || sbx_path_is_within(mount->host, innermost->host)))
            innermost = mount;
    }
    return innermost ? g_build_filename(innermost->target, path + strlen(innermost->host), NULL)
                     : g_strdup(path);
}
