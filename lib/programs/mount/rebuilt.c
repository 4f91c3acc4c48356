/* Fills rebuilt folders. Names are made in the vault, and mounted on where they are seen. */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "programs/mount/mount-private.h"

#define DRAFT ".sbx-refresh"

static gboolean add_folder(const SbxMounter *work, const char *path)
{
    g_autofree char *own = g_strconcat(work->vault, SBX_VAULT_REBUILT, path, NULL);
    g_autofree char *target = g_strconcat(work->root, path, NULL);
    sbx_autofd int fd = g_mkdir_with_parents(own, 0755) == 0 ? sbx_path_open(own) : -1;
    sbx_autofd int tree = sbx_clone_tree(fd, SBX_MOUNT_READ_ONLY);
    return sbx_attach_tree(tree, target);
}

/* The folder around a file that is shared by itself is ours too, but it has been sealed. */
static int unseal(const SbxMounter *work, const char *folder)
{
    g_autofree char *path = g_strconcat(work->root, folder, "/", NULL);
    sbx_autofd int fd = sbx_path_open(path);
    sbx_autofd int tree = fd < 0 ? -1 : open_tree(fd, "", OPEN_TREE_CLONE | AT_EMPTY_PATH);
    struct mount_attr wanted = {.attr_clr = MOUNT_ATTR_RDONLY};
    return tree >= 0 && mount_setattr(tree, "", AT_EMPTY_PATH, &wanted, sizeof wanted) == 0
               ? g_steal_fd(&tree)
               : -1;
}

static int open_folder_of(const SbxMounter *work, const SbxViewEntry *entry)
{
    g_autofree char *folder = g_path_get_dirname(entry->path);
    g_autofree char *own = g_strconcat(work->vault, SBX_VAULT_REBUILT, folder, NULL);
    return entry->flags & SBX_ENTRY_NEEDS_PLACE ? unseal(work, folder) : sbx_path_open(own);
}

/* The kernel mounts no folder on a file, so what has changed its kind since it was listed fails. */
static gboolean keep(const SbxMounter *work, const SbxViewEntry *entry, const char *name)
{
    g_autofree char *folder = g_path_get_dirname(entry->path);
    g_autofree char *target = g_strconcat(work->root, folder, "/", name, NULL);
    sbx_autofd int tree = sbx_clone_from_host(
        work, entry->path,
        entry->access == SBX_VIEW_WRITABLE ? SBX_MOUNT_PLAIN : SBX_MOUNT_READ_ONLY);
    return sbx_attach_tree(tree, target);
}

static gboolean make_entry(const SbxMounter *work, const SbxViewEntry *entry, int folder,
                           const char *name)
{
    if (entry->access == SBX_VIEW_KEPT_LINK) {
        g_autofree char *text = sbx_read_host_link(work, entry->path);
        return text && symlinkat(text, folder, name) == 0;
    }
    gboolean is_folder = (entry->flags & SBX_ENTRY_FOLDER) != 0;
    if ((is_folder ? mkdirat(folder, name, 0755) : mknodat(folder, name, S_IFREG | 0644, 0)) < 0)
        return FALSE;
    if (entry->access == SBX_VIEW_PLACE || keep(work, entry, name))
        return TRUE;
    int saved = errno;
    unlinkat(folder, name, is_folder ? AT_REMOVEDIR : 0);
    errno = saved;
    return FALSE;
}

gboolean sbx_rebuilt_add(const SbxMounter *work, const SbxViewEntry *entry)
{
    if (entry->access == SBX_VIEW_REBUILT)
        return add_folder(work, entry->path);
    sbx_autofd int folder = open_folder_of(work, entry);
    return folder >= 0 && make_entry(work, entry, folder, strrchr(entry->path, '/') + 1);
}

static gboolean remove_entry(int folder, const char *name)
{
    return unlinkat(folder, name, 0) == 0 || unlinkat(folder, name, AT_REMOVEDIR) == 0;
}

gboolean sbx_rebuilt_replace(const SbxMounter *work, const SbxViewEntry *entry)
{
    const char *name = strrchr(entry->path, '/') + 1;
    sbx_autofd int folder = open_folder_of(work, entry);
    gboolean has_draft =
        folder >= 0 && entry->access != SBX_VIEW_ABSENT && make_entry(work, entry, folder, DRAFT);
    int saved = errno;
    /* From another namespace a mount point can be renamed, and removing it drops its mount. */
    if (folder < 0 || setns(work->host, CLONE_NEWNS) < 0)
        return FALSE;
    if (!has_draft)
        remove_entry(folder, name);
    else if (renameat(folder, DRAFT, folder, name) < 0 &&
             !(remove_entry(folder, name) && renameat(folder, DRAFT, folder, name) == 0))
        remove_entry(folder, DRAFT);
    if (setns(work->jail, CLONE_NEWNS) < 0)
        return FALSE;
    errno = saved;
    return has_draft || entry->access == SBX_VIEW_ABSENT;
}
