#include "programs/fs/cache/watches.h"

#include "base/file.h"
#include "programs/fs/tree/host.h"

#define EVENTS                                                                                     \
    (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_EXCL_UNLINK |   \
     IN_ONLYDIR | IN_MASK_CREATE)

typedef struct {
    guint64 node;
    const char *name;
    guint32 mask;
} Echo;

static int instance = -1;
static GHashTable *owners; /* by the watch's number */
static guint64 allowance;
static GArray *echoes;

int sbx_fs_watches_open(void)
{
    g_autofree char *limit = sbx_file_read("/proc/sys/fs/inotify/max_user_watches", 64, NULL, NULL);
    /* The user's editor needs watches too. */
    allowance = limit ? g_ascii_strtoull(limit, NULL, 10) / 2 : G_MAXUINT;
    owners = g_hash_table_new(NULL, NULL);
    echoes = g_array_new(FALSE, FALSE, sizeof(Echo));
    instance = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    return instance;
}

int sbx_fs_watches_get_fd(void)
{
    return instance;
}

int sbx_fs_watch_add(int folder, void *owner)
{
    int watch = g_hash_table_size(owners) < allowance
                    ? inotify_add_watch(instance, sbx_fd_link(folder).path, EVENTS)
                    : -1;
    if (watch < 0)
        return 0;
    g_hash_table_insert(owners, GINT_TO_POINTER(watch), owner);
    return watch;
}

void sbx_fs_watch_remove(int *watch)
{
    if (g_hash_table_remove(owners, GINT_TO_POINTER(*watch)))
        inotify_rm_watch(instance, *watch);
    *watch = 0;
}

void *sbx_fs_watch_get_owner(int watch)
{
    return g_hash_table_lookup(owners, GINT_TO_POINTER(watch));
}

void sbx_fs_echo_expect(guint64 node, const char *name, guint32 mask)
{
    g_array_append_vals(echoes, &(Echo){node, name, mask}, 1);
}

gboolean sbx_fs_echo_take(guint64 node, const char *name, guint32 mask)
{
    for (guint i = 0; i < echoes->len; i++) {
        Echo *echo = &g_array_index(echoes, Echo, i);
        if (echo->node != node || g_strcmp0(echo->name, name) != 0 || mask & ~echo->mask)
            continue;
        if (name)
            echo->mask &= ~mask;
        return TRUE;
    }
    return FALSE;
}

gboolean sbx_fs_echoes_are_expected(void)
{
    return echoes->len > 0;
}

void sbx_fs_echoes_clear(void)
{
    g_array_set_size(echoes, 0);
}
