/* Remembers which steps wait in which folder, and says when a name appears there. */
#include <sys/inotify.h>

#include "base/error.h"
#include "workspace/scan-private.h"

#define ARRIVALS (IN_CREATE | IN_MOVED_TO)

enum {
    /* The limit keeps a program that makes files without pause from holding the supervisor here. */
    READS_MAX = 64
};

struct SbxWatcher {
    int fd;
    /* For each watch, the folder's paths (a bind mount gives it several), each with a set of steps.
     */
    GHashTable *watches;
};

SbxWatcher *sbx_watcher_new(GError **error)
{
    int fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (fd < 0) {
        sbx_error_set(error, SBX_ERROR_HOST,
                      "cannot watch hidden files (%s); run: sudo sysctl -w "
                      "fs.inotify.max_user_instances=1024",
                      g_strerror(errno));
        return NULL;
    }
    SbxWatcher *watcher = g_new(SbxWatcher, 1);
    *watcher = (SbxWatcher){
        fd, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref)};
    return watcher;
}

void sbx_watcher_free(SbxWatcher *watcher)
{
    close(watcher->fd);
    g_hash_table_unref(watcher->watches);
    g_free(watcher);
}

int sbx_watcher_get_fd(const SbxWatcher *watcher)
{
    return watcher->fd;
}

static gboolean is_gone(void *path, void *steps, void *unused)
{
    return access(path, F_OK) < 0;
}

gboolean sbx_watcher_add(SbxWatcher *watcher, const char *folder, const SbxStep *step,
                         GError **error)
{
    guint32 events = ARRIVALS | (step->kind == SBX_STEP_LIST ? IN_DELETE | IN_MOVED_FROM : 0);
    int number =
        inotify_add_watch(watcher->fd, folder, events | IN_MASK_ADD | IN_ONLYDIR | IN_DONT_FOLLOW);
    if (number < 0)
        return (errno != ENOSPC && errno != ENOMEM) ||
               sbx_fail(error, SBX_ERROR_HOST,
                        "cannot watch %s, as there are too many watches; run: sudo sysctl -w "
                        "fs.inotify.max_user_watches=1048576",
                        folder);
    GHashTable *paths = g_hash_table_lookup(watcher->watches, GINT_TO_POINTER(number));
    if (!paths) {
        paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                      (GDestroyNotify)g_hash_table_unref);
        g_hash_table_insert(watcher->watches, GINT_TO_POINTER(number), paths);
    }
    GHashTable *steps = g_hash_table_lookup(paths, folder);
    if (!steps) {
        g_hash_table_foreach_remove(paths, is_gone, NULL);
        steps = g_hash_table_new(NULL, NULL);
        g_hash_table_insert(paths, g_strdup(folder), steps);
    }
    g_hash_table_add(steps, (void *)step);
    return TRUE;
}

/* This works on copies, since the callback adds watches. */
static void announce(GHashTable *paths, const struct inotify_event *event, SbxAppearFunc appeared,
                     SbxScan *scan)
{
    g_autofree char **borrowed = (char **)g_hash_table_get_keys_as_array(paths, NULL);
    g_auto(GStrv) folders = g_strdupv(borrowed);
    for (char **folder = folders; *folder; folder++) {
        GHashTable *set = g_hash_table_lookup(paths, *folder);
        g_autofree void **steps = set ? g_hash_table_get_keys_as_array(set, NULL) : NULL;
        for (void **step = steps; step && *step; step++)
            if (event->mask & ARRIVALS || ((const SbxStep *)*step)->kind == SBX_STEP_LIST)
                appeared(scan, *folder, event->name, *step);
    }
}

gboolean sbx_watcher_read(SbxWatcher *watcher, SbxAppearFunc appeared, SbxScan *scan)
{
    char buffer[65536] __attribute__((aligned(__alignof__(struct inotify_event))));
    gboolean whole = TRUE;
    ssize_t size = 0;
    for (int i = 0; i < READS_MAX && (size = read(watcher->fd, buffer, sizeof buffer)) > 0; i++) {
        for (const char *next = buffer; next < buffer + size;) {
            const struct inotify_event *event = (const void *)next;
            GHashTable *paths = g_hash_table_lookup(watcher->watches, GINT_TO_POINTER(event->wd));
            whole &= !(event->mask & IN_Q_OVERFLOW);
            if (event->mask & IN_IGNORED)
                g_hash_table_remove(watcher->watches, GINT_TO_POINTER(event->wd));
            else if (paths && event->len > 0)
                announce(paths, event, appeared, scan);
            next += sizeof *event + event->len;
        }
    }
    return whole;
}
