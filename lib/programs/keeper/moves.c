#include "programs/keeper/moves.h"

#include "base/fd.h"
#include "base/file.h"
#include "programs/keeper/keeper.h"

static GHashTable *mounts; /* a descriptor of each root in the jail, by the root's first path */

static void open_mounts(void)
{
    mounts = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < keeper.roots->len; i++) {
        const SbxWorkRoot *root = keeper.roots->pdata[i];
        g_autofree char *now = sbx_keeper_dup_host_path(root);
        int fd = sbx_open_beneath(keeper.jail_root, now + 1, O_PATH);
        fd = fd < 0 ? sbx_open_beneath(keeper.jail_root, root->path + 1, O_PATH) : fd;
        if (fd >= 0)
            g_hash_table_insert(mounts, g_strdup(root->path), GINT_TO_POINTER(fd));
    }
}

void sbx_moves_watch(void)
{
    if (keeper.jail && !mounts)
        open_mounts();
}

/* Returns FALSE if the mount is where it was. */
static gboolean find_moved(const char *first, int fd, char now[PATH_MAX])
{
    return sbx_keeper_read_path(fd, now) > 0 && !g_str_equal(now, first);
}

void sbx_moves_reverse(GString *path)
{
    char now[PATH_MAX];
    GHashTableIter each;
    void *first = NULL;
    void *fd = NULL;
    if (!mounts)
        return;
    g_hash_table_iter_init(&each, mounts);
    while (g_hash_table_iter_next(&each, &first, &fd)) {
        if (find_moved(first, GPOINTER_TO_INT(fd), now) && sbx_path_is_within(path->str, now)) {
            g_string_prepend(g_string_erase(path, 0, (gssize)strlen(now)), first);
            return;
        }
    }
}

char *sbx_moves_follow(const char *path)
{
    char now[PATH_MAX];
    const SbxHolds *holds = sbx_path_find_above(keeper.by_path, path);
    const char *first = holds ? holds->root->path : "";
    void *fd = mounts ? g_hash_table_lookup(mounts, first) : NULL;
    return fd && find_moved(first, GPOINTER_TO_INT(fd), now)
               ? g_strconcat(now, path + strlen(first), NULL)
               : g_strdup(path);
}
