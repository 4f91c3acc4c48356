#include "history/root.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"

enum {
    KEY_LENGTH = 24
};

SbxWorkRoot *sbx_work_root_open(const char *path)
{
    struct statx info;
    sbx_autofd int fd = sbx_path_open(path);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &info) < 0)
        return NULL;
    errno = ENOTDIR;
    if (!S_ISDIR(info.stx_mode))
        return NULL;
    /* A device's number can change at each boot. Without a time of birth, so can an inode's. */
    g_autofree char *identity = info.stx_mask & STATX_BTIME
                                    ? g_strdup_printf("%llu %lld %u", info.stx_ino,
                                                      info.stx_btime.tv_sec, info.stx_btime.tv_nsec)
                                    : g_strdup(path);
    SbxWorkRoot *root = g_new(SbxWorkRoot, 1);
    *root = (SbxWorkRoot){g_strdup(path),
                          g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1),
                          g_steal_fd(&fd), -1};
    root->key[KEY_LENGTH] = '\0';
    return root;
}

void sbx_work_root_free(SbxWorkRoot *root)
{
    g_free(root->path);
    g_free(root->key);
    sbx_fd_close(&root->fd);
    sbx_fd_close(&root->private_fd);
    g_free(root);
}

GPtrArray *sbx_work_roots_new(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)sbx_work_root_free);
}

SbxWorkRoot *sbx_work_roots_find(const GPtrArray *roots, const char *key)
{
    for (guint i = 0; i < roots->len; i++)
        if (g_str_equal(((SbxWorkRoot *)roots->pdata[i])->key, key))
            return roots->pdata[i];
    return NULL;
}

char *sbx_site_dup_path(const SbxSite *site)
{
    return *site->path ? sbx_path_join(site->root->path, site->path) : g_strdup(site->root->path);
}

guint sbx_site_hash(const void *site)
{
    return g_str_hash(((const SbxSite *)site)->path);
}

gboolean sbx_sites_equal(const void *first, const void *second)
{
    const SbxSite *one = first;
    const SbxSite *other = second;
    return one->root == other->root && !one->is_private == !other->is_private &&
           g_str_equal(one->path, other->path);
}

gsize sbx_measure_git_folder(const char *path, gboolean is_folder)
{
    const char *found = strstr(path, ".git/");
    if (found)
        return (gsize)(found - path) + strlen(".git");
    return is_folder && g_str_has_suffix(path, ".git") ? strlen(path) : 0;
}
