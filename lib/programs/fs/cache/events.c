#include "programs/fs/cache/events.h"

#include <linux/fuse.h>

#include "base/fd.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/hidden.h"
#include "programs/fs/tree/lost.h"
#include "programs/fs/tree/reach.h"

#define CHANGES (IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE)

enum {
    /* A host that changes files without pause must not starve the guest's requests. This is room
     * for all that the kernel queues by default. */
    READS_MAX = 64,
    READ_SIZE = 64 << 10,
};

static gboolean has_overflowed;

static void note_change(SbxFsNode *folder, const char *name, guint32 mask)
{
    SbxFsNode *node = sbx_fs_name_get_node(folder, name);
    if (node)
        sbx_fs_refresh_node(node);
    sbx_fs_replay(
        &(SbxFsTask){SBX_TASK_CHANGE, .mask = mask, .folder = folder->id, .name = (char *)name});
}

/* Brings a name in the table up to date. Returns the id of the node that has lost it, or 0. */
static guint64 update_name(SbxFsNode *folder, const char *name, guint32 mask)
{
    struct statx info;
    sbx_autofd int fd = sbx_fs_reach_entry(folder, name, &info);
    SbxFsNode *old = sbx_fs_name_get_node(folder, name);
    gboolean is_held = old && fd >= 0 && (old->is_private || sbx_fs_is_private_copy(&info));
    if (is_held)
        sbx_fs_let_go(old);
    gboolean stays =
        old && (old->is_shared_file || (is_held ? sbx_fs_node_recognize(old, fd, &info)
                                                : fd >= 0 && sbx_fs_node_is(old, &info)));
    SbxFsNode *now = stays ? old : fd >= 0 ? sbx_fs_node_find(folder, &info) : NULL;
    /* A folder that was moved here may be a process's working folder, which a lookup moves too. */
    if (sbx_fs_name_may_be_cached(folder, name) || (now && S_ISDIR(now->mode)))
        sbx_fs_refresh_name(folder, name);
    sbx_fs_refresh_node(folder);
    if (now)
        sbx_fs_refresh_node(now);
    if (old && old != now) {
        /* If it is open, no event will tell of its further changes. */
        if (old->files || S_ISDIR(old->mode))
            sbx_fs_refresh_node(old);
        old->has_stale_pages = TRUE;
        if (S_ISDIR(old->mode) ? mask & IN_DELETE : !(mask & IN_MOVED_FROM) && old->links == 1)
            sbx_fs_node_retire(old);
        sbx_fs_name_remove(folder, name);
    }
    if (now)
        sbx_fs_name_add(folder, name, now);
    return old && old != now ? old->id : 0;
}

static void note_entry(SbxFsNode *folder, const struct inotify_event *event)
{
    guint64 lost = update_name(folder, event->name, event->mask);
    SbxFsTask task = {.mode = event->mask & IN_ISDIR ? S_IFDIR : S_IFREG,
                      .mask = event->cookie,
                      .folder = folder->id,
                      .name = (char *)event->name};
    if (event->mask & IN_ISDIR && !(event->mask & IN_CREATE))
        sbx_fs_let_go_folders();
    if (!(event->mask & IN_MOVED_TO)) {
        task.kind = event->mask & IN_CREATE   ? SBX_TASK_CREATE
                    : event->mask & IN_DELETE ? SBX_TASK_DELETE
                                              : SBX_TASK_MOVE;
        task.node = lost;
        sbx_fs_replay(&task);
        return;
    }
    SbxFsTask *move = sbx_fs_find_move(event->cookie);
    /* If it has moved on already, the events that follow still need to know what was here. */
    SbxFsNode *moved = move ? sbx_fs_node_get(move->node) : NULL;
    if (moved && !moved->names && !sbx_fs_name_find(folder, event->name))
        sbx_fs_name_add(folder, event->name, moved);
    task.kind = SBX_TASK_MOVE;
    task.folder = 0;
    move = move ? move : sbx_fs_replay(&task);
    if (move) {
        move->replaced = lost;
        sbx_fs_finish_move(move, folder, event->name);
    }
}

static gboolean is_echo(const SbxFsNode *folder, const struct inotify_event *event)
{
    guint32 mask = event->mask & ~IN_ISDIR;
    if (!(mask & CHANGES))
        return event->len > 0 && sbx_fs_echo_take(folder->id, event->name, mask);
    const SbxFsNode *node = event->len > 0 ? sbx_fs_name_get_node(folder, event->name) : folder;
    return node && sbx_fs_echo_take(node->id, NULL, mask);
}

static void end_watch(SbxFsNode *folder)
{
    sbx_fs_watch_remove(&folder->watch);
    sbx_fs_node_retire(folder);
    if (folder->names && folder->names->is_leased)
        sbx_fs_refresh_name(folder->names->folder, folder->names->text);
    sbx_fs_refresh_node(folder);
}

static gboolean note(const struct inotify_event *event)
{
    if (sbx_fs_held_read_log(event->wd, sbx_fs_events_note_path))
        return TRUE;
    if (event->mask & IN_Q_OVERFLOW) {
        sbx_fs_refresh_all();
        has_overflowed = TRUE;
        return TRUE;
    }
    SbxFsNode *folder = sbx_fs_watch_get_owner(event->wd);
    if (!folder || is_echo(folder, event) ||
        (event->len > 0 &&
         (sbx_fs_guest_folder_find(folder, event->name) ||
          (sbx_fs_node_has_path(folder) && sbx_fs_is_name_hidden(folder, -1, event->name)))))
        return FALSE;
    /* The guest must not learn what happens in a folder that has left the share. */
    if (event->mask & IN_IGNORED ||
        !(sbx_fs_node_has_path(folder) || sbx_fs_find_lost_if_cheap(folder)))
        end_watch(folder);
    else if (event->len == 0)
        sbx_fs_refresh_node(folder);
    else if (event->mask & CHANGES)
        note_change(folder, event->name, event->mask & CHANGES);
    else
        note_entry(folder, event);
    return TRUE;
}

gboolean sbx_fs_events_drain(void)
{
    static _Alignas(struct inotify_event) char buffer[READ_SIZE];
    gboolean has_news = FALSE;
    int saved = errno;
    for (guint i = 0; i < READS_MAX; i++) {
        ssize_t size = read(sbx_fs_watches_get_fd(), buffer, sizeof buffer);
        for (ssize_t at = 0; at < size;) {
            const struct inotify_event *event = (const struct inotify_event *)(buffer + at);
            has_news |= note(event);
            at += (ssize_t)(sizeof *event + event->len);
        }
        if (size < READ_SIZE / 2)
            break;
    }
    sbx_fs_echoes_clear();
    errno = saved;
    return has_news;
}

void sbx_fs_events_note_path(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + (*path == '/'), "/", -1);
    SbxFsNode *folder = sbx_fs_node_get(FUSE_ROOT_ID);
    char **name = names;
    /* A folder on the way may be new as well. */
    for (SbxFsNode *next = NULL; name[0] && name[1] && (next = sbx_fs_name_get_node(folder, *name));
         name++)
        folder = next;
    if (*name && S_ISDIR(folder->mode) && !sbx_fs_guest_folder_find(folder, *name))
        update_name(folder, *name, IN_MOVED_FROM);
}

void sbx_fs_events_note_unknown(void)
{
    g_autoptr(GArray) ids = sbx_fs_nodes_list();
    sbx_fs_let_go_all();
    for (guint i = 0; i < ids->len; i++) {
        SbxFsNode *node = sbx_fs_node_get(g_array_index(ids, guint64, i));
        if (node->watch && node->names && sbx_fs_reach(node, 0) < 0 && errno == ESTALE)
            sbx_fs_name_remove(node->names->folder, node->names->text);
        sbx_fs_holds_trim(0);
    }
    sbx_fs_refresh_all();
}

void sbx_fs_events_recover(void)
{
    if (has_overflowed)
        sbx_fs_events_note_unknown();
    has_overflowed = FALSE;
}
