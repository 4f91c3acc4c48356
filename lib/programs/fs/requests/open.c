/* Opening and closing files. */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "base/fd.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/keeper.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/git-index.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/loans.h"
#include "programs/fs/tree/reach.h"

enum {
    FILES_MAX = 65536
};

static GHashTable *files; /* by id */
static guint64 last_id;

SbxFsFile *sbx_fs_file_get(guint64 id)
{
    return files ? g_hash_table_lookup(files, &id) : NULL;
}

/* A quarter of the descriptors is kept for everything else. */
static gboolean has_room(void)
{
    static struct rlimit limit;
    if (limit.rlim_cur == 0)
        getrlimit(RLIMIT_NOFILE, &limit);
    files = files ? files : g_hash_table_new(g_int64_hash, g_int64_equal);
    return g_hash_table_size(files) < MIN(limit.rlim_cur / 4 * 3, FILES_MAX);
}

/* Takes `fd`. */
static struct fuse_open_out add_file(SbxFsNode *node, int fd, guint32 flags)
{
    int access = (int)(flags & O_ACCMODE);
    const SbxFsName *name = node->names;
    SbxFsFile *file = g_new(SbxFsFile, 1);
    *file =
        (SbxFsFile){++last_id, node, fd, access,
                    access == O_RDONLY && name && sbx_fs_is_git_index(name->folder, name->text)};
    g_hash_table_add(files, file);
    node->files = g_slist_prepend(node->files, file);
    node->references++;
    struct fuse_open_out out = {file->id, sbx_fs_may_keep_pages(node, fd) ? FOPEN_KEEP_CACHE : 0};
    /* Through the guest's pages, an append would be cut in two at a page's end. And a file that
     * cannot be read gains nothing from them. */
    if (access == O_WRONLY || flags & O_APPEND)
        out.open_flags |= FOPEN_DIRECT_IO;
    /* A flush ends its caller's POSIX locks, and a network's file system reports lost writes then.
     * Locks that are taken through these files end when the last copy of the file is closed. */
    gboolean is_new = access == O_WRONLY && flags & O_EXCL && sbx_fs_node_is_watched(node);
    if ((access == O_RDONLY || is_new) && !sbx_fs_has_locks(node))
        out.open_flags |= FOPEN_NOFLUSH;
    return out;
}

static gboolean is_out_of_date(const SbxFsNode *node, const struct statx *info)
{
    SbxFsStamp stamp = sbx_fs_get_stamp(info);
    return sbx_fs_is_refreshing(node) || (node->is_leased && (stamp.size != node->stamp.size ||
                                                              stamp.mtime != node->stamp.mtime ||
                                                              info->stx_nlink != node->links));
}

static mode_t find_need(guint32 flags)
{
    return ((flags & O_ACCMODE) != O_WRONLY ? S_IRUSR : 0) |
           ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC ? S_IWUSR : 0);
}

static int open_existing(SbxFsNode *node, guint32 flags, gboolean is_retry, struct statx *info)
{
    errno = S_ISREG(node->mode) ? ESTALE : EINVAL;
    if (!S_ISREG(node->mode) || (!node->names && !is_retry))
        return -1;
    sbx_autofd int fd = flags & (O_ACCMODE | O_TRUNC) ? -1 : sbx_fs_reach_readable(node, info);
    int path = fd < 0 ? sbx_fs_reach(node, find_need(flags)) : -1;
    if (fd < 0 && !sbx_fs_examine(path, info))
        return -1;
    /* So a file that is opened is up to date, however far behind init may be. */
    errno = ESTALE;
    if (!is_retry && is_out_of_date(node, info))
        return -1;
    /* The retry through a mount or a link in /proc looks nothing up. */
    if (node->is_leased && is_out_of_date(node, info))
        sbx_fs_refresh_node(node);
    if (fd < 0)
        fd = sbx_fs_reopen(path, (int)(flags & (O_ACCMODE | O_TRUNC)));
    if (fd >= 0 && flags & O_TRUNC) {
        sbx_fs_echo_expect(node->id, NULL, IN_MODIFY | IN_ATTRIB);
        node->is_leased = FALSE;
    }
    sbx_fs_node_observe(node, info);
    return g_steal_fd(&fd);
}

static int ask_to_open(SbxFsNode *node, guint32 flags)
{
    gboolean was_private = node->is_private != 0;
    int failure = find_need(flags) & S_IWUSR && S_ISREG(node->mode)
                      ? sbx_fs_ask_about_node(SBX_OP_WRITE, 0, node, &(gboolean){FALSE})
                      : 0;
    /* The guest may believe the attributes of the host's file. */
    if (node->is_private && !was_private && node->is_leased) {
        node->is_leased = FALSE;
        sbx_fs_refresh_node(node);
    }
    return failure;
}

int sbx_fs_open(SbxFsRequest *request)
{
    SbxFsNode *node = request->node;
    struct statx info;
    if (!has_room())
        return ENFILE;
    int failure = ask_to_open(node, request->in.open.flags);
    if (failure)
        return failure;
    int fd = open_existing(node, request->in.open.flags, request->is_retry, &info);
    if (fd < 0)
        return errno;
    struct fuse_open_out out = add_file(node, fd, request->in.open.flags);
    if (node->names && !node->names->folder->git)
        return sbx_fs_answer(request->call, &out, sizeof out);
    /* Whoever reads a ref or the index must also see the objects and files that came before it. */
    sbx_fs_events_drain();
    return sbx_fs_answer_when_fresh(request->call, 0, &out, sizeof out);
}

typedef struct {
    struct fuse_entry_out entry;
    struct fuse_open_out open;
} Created;

/* The host has made the file since the guest found it absent, or else the keeper has. */
static int open_instead(SbxFsRequest *request, gboolean is_new)
{
    Created out;
    struct statx info;
    if (sbx_fs_find_entry(request->node, request->name, TRUE, &out.entry))
        return ESTALE;
    SbxFsNode *node = sbx_fs_node_get(out.entry.nodeid);
    sbx_fs_node_forget(node, 1);
    int failure = is_new ? 0 : ask_to_open(node, request->in.create.flags);
    if (failure)
        return failure;
    /* A new file can be written whatever its mode. */
    if (is_new)
        sbx_fs_loans_begin();
    int fd = open_existing(node, request->in.create.flags, TRUE, &info);
    if (is_new)
        sbx_fs_loans_end();
    if (fd < 0)
        return errno;
    sbx_fs_examine(fd, &info);
    sbx_fs_lease_entry(node, sbx_fs_name_find(request->node, request->name), &info, &out.entry);
    out.open = add_file(node, fd, request->in.create.flags);
    return sbx_fs_answer(request->call, &out, sizeof out);
}

int sbx_fs_create(SbxFsRequest *request)
{
    const struct fuse_create_in *in = &request->in.create;
    const char *name = request->name;
    if (!has_room())
        return ENFILE;
    if (name && sbx_fs_guest_folder_find(request->node, name))
        return EPERM;
    int flags = (int)(in->flags & (O_ACCMODE | O_EXCL)) | (name ? O_CREAT | O_EXCL : O_TMPFILE);
    int folder = sbx_fs_reach(request->node, S_IWUSR | S_IXUSR);
    gboolean is_done = FALSE;
    int failure =
        folder < 0
            ? errno
            : sbx_fs_ask_about_name((SbxFileChange){name ? SBX_OP_MAKE : SBX_OP_MAKE_NAMELESS,
                                                    S_IFREG | sbx_fs_safe_mode(in->mode)},
                                    request->node, name ? name : "nameless", &is_done);
    if (!failure && is_done)
        return open_instead(request, TRUE);
    sbx_autofd int fd =
        failure ? -1
                : openat(folder, name ? name : ".", flags | O_CLOEXEC, sbx_fs_safe_mode(in->mode));
    failure = failure || fd >= 0 ? failure : errno;
    if (failure == EEXIST && !(in->flags & O_EXCL))
        return request->is_retry ? open_instead(request, FALSE) : ESTALE;
    if (failure)
        return failure;
    if (name)
        sbx_fs_echo_expect(request->node->id, name, IN_CREATE);
    struct statx info;
    SbxFsNode *node =
        sbx_fs_examine(fd, &info) ? sbx_fs_node_enter(request->node, name, fd, &info) : NULL;
    if (!node)
        return errno;
    Created out;
    sbx_fs_lease_entry(node, name ? sbx_fs_name_find(request->node, name) : NULL, &info,
                       &out.entry);
    out.open = add_file(node, g_steal_fd(&fd), in->flags);
    return sbx_fs_answer(request->call, &out, sizeof out);
}

int sbx_fs_flush(SbxFsRequest *request)
{
    sbx_fs_drop_locks(request->file, &request->in.flush.lock_owner);
    int copy = sbx_fs_node_is_watched(request->node) ? -1 : dup(request->file->fd);
    return copy >= 0 && close(copy) < 0 ? errno : sbx_fs_answer(request->call, NULL, 0);
}

static void close_file(SbxFsFile *file)
{
    SbxFsNode *node = file->node;
    sbx_fs_drop_locks(file, NULL);
    if (file->access != O_RDONLY)
        sbx_fs_echo_expect(node->id, NULL, IN_CLOSE_WRITE);
    close(file->fd);
    node->files = g_slist_remove(node->files, file);
    sbx_fs_node_release(node);
    g_hash_table_remove(files, file);
    g_free(file);
}

int sbx_fs_release(SbxFsRequest *request)
{
    /* The guest need not wait for this. */
    sbx_fs_answer(request->call, NULL, 0);
    if (request->file)
        close_file(request->file);
    return 0;
}

void sbx_fs_files_close_all(void)
{
    g_autoptr(GList) all = files ? g_hash_table_get_values(files) : NULL;
    for (const GList *link = all; link; link = link->next)
        close_file(link->data);
    last_id = 0;
}

/* A file that has been removed is in no share, so it stays open. */
static gboolean is_still_allowed(const SbxFsFile *file)
{
    struct statx info;
    struct statfs system;
    const SbxFsName *name = file->node->names;
    sbx_autofd int fd = name ? sbx_fs_reach_entry(name->folder, name->text, &info) : -1;
    return !name || (fd >= 0 && sbx_fs_node_is(file->node, &info) && fstatfs(fd, &system) == 0 &&
                     (file->access == O_RDONLY || !(system.f_flags & ST_RDONLY)));
}

void sbx_fs_files_revoke(void)
{
    g_autoptr(GList) all = files ? g_hash_table_get_values(files) : NULL;
    for (const GList *link = all; link; link = link->next) {
        if (!is_still_allowed(link->data))
            close_file(link->data);
        sbx_fs_holds_trim(0);
    }
}
