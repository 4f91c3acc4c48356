#include "programs/fs/tree/lost.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/fd.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/tree/reach.h"

enum {
    /* No request is served meanwhile. */
    SEARCH_MAX_US = G_USEC_PER_SEC,
    REST_PER_WORK = 20,
    DEPTH_MAX = 64,
};

typedef struct {
    DIR *entries;
    const char *name; /* of the entry that was read last */
} Level;

static gint64 rests_until;

static DIR *open_folder(int parent, const char *name, gboolean may_be_mount)
{
    struct statx info;
    sbx_autofd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    gboolean is_open = sbx_fs_examine(fd, &info) && (may_be_mount || !sbx_fs_is_mount_root(&info));
    DIR *entries = is_open ? fdopendir(fd) : NULL;
    if (entries)
        g_steal_fd(&fd);
    return entries;
}

/* The guest moves the folder in its own tree when it looks the new path up. */
static SbxFsNode *enter_path(SbxFsNode *folder, const Level *levels, guint depth)
{
    for (guint i = 0; folder && i < depth; i++) {
        struct statx info;
        sbx_autofd int fd = sbx_fs_reach_entry(folder, levels[i].name, &info);
        sbx_fs_refresh_name(folder, levels[i].name);
        folder = fd < 0 || !S_ISDIR(info.stx_mode)
                     ? NULL
                     : sbx_fs_node_enter(folder, levels[i].name, fd, &info);
    }
    return folder;
}

static gboolean search(SbxFsNode *top, const SbxFsNode *wanted, gint64 deadline)
{
    Level levels[DEPTH_MAX] = {{open_folder(sbx_fs_reach(top, 0), ".", TRUE)}};
    guint depth = levels[0].entries != NULL;
    gboolean is_found = FALSE;
    while (depth > 0) {
        Level *level = &levels[depth - 1];
        const struct dirent *entry =
            is_found || g_get_monotonic_time() > deadline ? NULL : readdir(level->entries);
        if (!entry) {
            closedir(levels[--depth].entries);
            continue;
        }
        level->name = entry->d_name;
        if (entry->d_type != DT_DIR || g_str_equal(level->name, ".") ||
            g_str_equal(level->name, ".."))
            continue;
        is_found =
            entry->d_ino == wanted->identity.inode && enter_path(top, levels, depth) == wanted;
        if (!is_found && depth < DEPTH_MAX &&
            (level[1].entries = open_folder(dirfd(level->entries), level->name, FALSE)))
            depth++;
    }
    return is_found;
}

gboolean sbx_fs_find_lost(SbxFsNode *node)
{
    while (node->names)
        node = node->names->folder;
    SbxFsNode *top = sbx_fs_node_get(node->identity.mount);
    if (!node->watch || node->is_retired || node->is_sought || !top || top == node)
        return FALSE;
    node->is_sought = TRUE;
    gint64 began_at = g_get_monotonic_time();
    gboolean is_found = search(top, node, began_at + SEARCH_MAX_US);
    rests_until = began_at + (g_get_monotonic_time() - began_at) * REST_PER_WORK;
    return is_found;
}

gboolean sbx_fs_find_lost_if_cheap(SbxFsNode *node)
{
    return g_get_monotonic_time() >= rests_until && sbx_fs_find_lost(node);
}
