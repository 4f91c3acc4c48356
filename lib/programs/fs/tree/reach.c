#include "programs/fs/tree/reach.h"

#include <fcntl.h>
#include <linux/fuse.h>

#include "base/fd.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/hidden.h"
#include "programs/fs/tree/loans.h"

#define BY_PATH (O_PATH | O_NOFOLLOW | O_CLOEXEC)

enum {
    HOLDS_MAX = 64,
    /* For this long the guest can still reach what the host has moved out of a share unseen. */
    HOLD_US = 100000,
};

typedef struct SbxFsHold {
    GList link; /* It comes first, so a link of the queue is also its hold. */
    int fd;
    int listing;
    gint64 ends_at;
} Hold;

static int root = -1;
static GQueue holds = G_QUEUE_INIT; /* of nodes, the oldest first */

void sbx_fs_let_go(SbxFsNode *node)
{
    Hold *hold = g_steal_pointer(&node->hold);
    if (!hold)
        return;
    g_queue_unlink(&holds, &hold->link);
    sbx_fd_close(&hold->fd);
    sbx_fd_close(&hold->listing);
    g_free(hold);
    sbx_fs_node_release(node);
}

/* It is closed after the request, which may have borrowed it. */
static void expire(Hold *hold)
{
    hold->ends_at = 0;
    g_queue_unlink(&holds, &hold->link);
    g_queue_push_head_link(&holds, &hold->link);
}

void sbx_fs_hold(SbxFsNode *node, int fd)
{
    if (node->hold) {
        close(fd);
        g_queue_unlink(&holds, &node->hold->link);
    } else {
        node->hold = g_new(Hold, 1);
        *node->hold = (Hold){{.data = node}, fd, -1};
        node->references++;
    }
    node->hold->ends_at = g_get_monotonic_time() + HOLD_US;
    g_queue_push_tail_link(&holds, &node->hold->link);
    if (node->is_shared_file)
        expire(node->hold);
}

void sbx_fs_let_go_all(void)
{
    while (holds.head)
        sbx_fs_let_go(holds.head->data);
}

void sbx_fs_let_go_folders(void)
{
    for (GList *link = holds.head, *next = NULL; link; link = next) {
        SbxFsNode *node = link->data;
        next = link->next;
        if (S_ISDIR(node->mode))
            expire(node->hold);
    }
}

gint64 sbx_fs_holds_trim(gint64 now)
{
    for (SbxFsNode *oldest = NULL; (oldest = g_queue_peek_head(&holds));) {
        const Hold *hold = (const Hold *)holds.head;
        if (holds.length <= HOLDS_MAX && hold->ends_at > now)
            return hold->ends_at;
        sbx_fs_let_go(oldest);
    }
    return G_MAXINT64;
}

gboolean sbx_fs_reach_set_root(const char *path)
{
    struct statx info;
    sbx_fs_let_go_all();
    sbx_fd_close(&root);
    root = open(path, BY_PATH | O_DIRECTORY);
    if (root < 0 || statx(root, "", AT_EMPTY_PATH, 0, &info) < 0)
        return FALSE;
    sbx_fs_note_skeleton(&info);
    return sbx_fs_examine(root, &info) &&
           sbx_fs_node_recognize(sbx_fs_node_get(FUSE_ROOT_ID), root, &info);
}

static int open_examined(int folder, const char *name, struct statx *info)
{
    sbx_autofd int entry = folder < 0 ? -1 : openat(folder, name, BY_PATH);
    return sbx_fs_examine(entry, info) ? g_steal_fd(&entry) : -1;
}

/* A private folder that the host has too only leads to held files. */
static int open_held_or_hosts(SbxFsNode *folder, int fd, const char *name, struct statx *info)
{
    struct statx own;
    sbx_autofd int copies = sbx_fs_held_open_folder(folder);
    sbx_autofd int copy = open_examined(copies, name, &own);
    sbx_autofd int entry = copy < 0 || S_ISDIR(own.stx_mode) ? open_examined(fd, name, info) : -1;
    if (copy < 0 || (entry >= 0 && S_ISDIR(info->stx_mode)))
        return g_steal_fd(&entry);
    *info = own;
    gboolean is_removed = S_ISLNK(own.stx_mode) && sbx_fs_held_is_removal(copies, name);
    errno = ENOENT;
    return is_removed ? -1 : g_steal_fd(&copy);
}

static int open_entry(SbxFsNode *folder, int fd, const char *name, struct statx *info)
{
    sbx_fs_lend(folder, fd, S_IXUSR);
    int entry = fd < 0 ? -1 : open_held_or_hosts(folder, fd, name, info);
    return entry < 0 ? -1 : sbx_fs_hidden_screen(folder, fd, name, entry, info);
}

static int follow(int folder, const SbxFsName *name)
{
    struct statx info;
    sbx_autofd int fd = open_entry(name->folder, folder, name->text, &info);
    if (fd >= 0 && sbx_fs_node_recognize(name->node, fd, &info))
        return g_steal_fd(&fd);
    if (fd >= 0 || errno == ENOENT)
        errno = ESTALE;
    return -1;
}

static int get_held(const SbxFsNode *node)
{
    errno = ESTALE;
    return node->hold ? node->hold->fd : node->id == FUSE_ROOT_ID ? root : -1;
}

static int reach_folder(SbxFsNode *folder)
{
    if (get_held(folder) >= 0)
        return get_held(folder);
    g_autoptr(GPtrArray) way = g_ptr_array_new();
    const SbxFsNode *start = folder;
    for (; !start->hold && start->names; start = start->names->folder)
        g_ptr_array_add(way, start->names);
    int fd = get_held(start);
    for (guint i = way->len; fd >= 0 && i-- > 0;) {
        int outer = fd;
        fd = follow(outer, way->pdata[i]);
        if (i + 1 < way->len)
            sbx_fd_close(&outer);
    }
    if (fd >= 0)
        sbx_fs_hold(folder, fd);
    return fd;
}

static int reach_file(SbxFsNode *node)
{
    int fd = get_held(node);
    if (fd >= 0)
        return fd;
    for (const SbxFsName *name = node->names; name && fd < 0; name = name->next)
        fd = follow(reach_folder(name->folder), name);
    if (fd >= 0)
        sbx_fs_hold(node, fd);
    /* A file that is open outlives its names. */
    return fd < 0 && errno == ESTALE && node->files ? ((SbxFsFile *)node->files->data)->fd : fd;
}

/* A stand-in is made on the host once something is to be written in it. */
static void make_real(const SbxFsNode *folder)
{
    const SbxFsName *name = folder->is_stand_in ? folder->names : NULL;
    int parent = name ? sbx_fs_reach(name->folder, S_IWUSR | S_IXUSR) : -1;
    if (parent >= 0 && mkdirat(parent, name->text, folder->mode & ACCESSPERMS) == 0)
        sbx_fs_echo_expect(name->folder->id, g_intern_string(name->text), IN_CREATE);
}

int sbx_fs_reach(SbxFsNode *node, mode_t need)
{
    if (need & S_IWUSR)
        make_real(node);
    errno = ESTALE;
    int fd = node->is_guest_folder ? -1
             : S_ISDIR(node->mode) ? reach_folder(node)
                                   : reach_file(node);
    if (fd >= 0)
        sbx_fs_lend(node, fd, need);
    return fd;
}

int sbx_fs_reach_listing(SbxFsNode *folder, gboolean needs_new)
{
    int fd = sbx_fs_reach(folder, S_IRUSR);
    if (fd < 0)
        return -1;
    if (!folder->hold && (fd = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0)
        sbx_fs_hold(folder, fd);
    if (folder->hold && needs_new)
        sbx_fd_close(&folder->hold->listing);
    if (folder->hold && folder->hold->listing < 0)
        folder->hold->listing = sbx_fs_reopen(fd, O_RDONLY | O_DIRECTORY);
    return folder->hold ? folder->hold->listing : -1;
}

int sbx_fs_reach_entry(SbxFsNode *folder, const char *name, struct statx *info)
{
    int fd = sbx_fs_reach(folder, 0);
    return fd < 0 ? -1 : open_entry(folder, fd, name, info);
}

int sbx_fs_reach_readable(const SbxFsNode *node, struct statx *info)
{
    const int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    /* Under a name that is not watched, the host may have put a pipe, which an open would wake. */
    const SbxFsName *name = sbx_fs_node_is_watched(node) ? node->names : NULL;
    int folder = name ? reach_folder(name->folder) : -1;
    sbx_autofd int fd = folder < 0 || sbx_fs_is_hidden(name->folder, folder, name->text)
                            ? -1
                            : openat(folder, name->text, flags);
    return sbx_fs_examine(fd, info) && sbx_fs_node_is(node, info) ? g_steal_fd(&fd) : -1;
}

gboolean sbx_fs_reach_private_copy(const SbxFsName *name)
{
    SbxFsNode *node = name->node;
    sbx_autofd int fd = follow(reach_folder(name->folder), name);
    if (fd < 0 || !node->is_private)
        return FALSE;
    sbx_fs_let_go(node);
    sbx_fs_hold(node, g_steal_fd(&fd));
    return TRUE;
}
