/* Making, linking, removing and renaming names. */
#include <fcntl.h>
#include <stdio.h>

#include "base/fd.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/keeper.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/git-index.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/reach.h"

#define TO_CHANGE (S_IWUSR | S_IXUSR)

static int answer_made(SbxFsRequest *request)
{
    struct fuse_entry_out entry;
    sbx_fs_echo_expect(request->node->id, request->name, IN_CREATE);
    sbx_fs_events_drain();
    int failure = sbx_fs_find_entry(request->node, request->name, FALSE, &entry);
    /* The host has removed it already. */
    return failure ? EIO : sbx_fs_answer(request->call, &entry, sizeof entry);
}

static int make_guest_folder(SbxFsRequest *request, SbxFsGuestFolder *guest_folder, int folder)
{
    if (request->opcode != FUSE_MKDIR || guest_folder->exists)
        return guest_folder->exists ? EEXIST : EPERM;
    guest_folder->exists = TRUE;
    /* An empty folder shows the host's user that the name is taken. */
    mkdirat(folder, request->name, 0755);
    return answer_made(request);
}

static int make(const SbxFsRequest *request, int folder)
{
    mode_t type = request->in.mknod.mode & S_IFMT;
    if (request->opcode == FUSE_MKDIR)
        return mkdirat(folder, request->name, sbx_fs_safe_mode(request->in.mkdir.mode));
    if (request->opcode == FUSE_SYMLINK)
        return symlinkat(request->text, folder, request->name);
    if (type == S_IFREG || type == S_IFIFO || type == S_IFSOCK)
        return mknodat(folder, request->name, type | sbx_fs_safe_mode(request->in.mknod.mode), 0);
    /* As in the kernel, a folder that cannot be written is the first reason. */
    if (faccessat(folder, ".", W_OK, 0) == 0)
        errno = EPERM;
    return -1;
}

static int ask_to_make(const SbxFsRequest *request, gboolean *is_done)
{
    guint32 mode = request->opcode == FUSE_MKDIR     ? S_IFDIR | request->in.mkdir.mode
                   : request->opcode == FUSE_SYMLINK ? S_IFLNK | ACCESSPERMS
                                                     : request->in.mknod.mode;
    /* No device is ever made, so only the reason is left to find. */
    SbxFileChange change = {S_ISCHR(mode) || S_ISBLK(mode) ? SBX_OP_MAKE_NAMELESS : SBX_OP_MAKE,
                            mode, .other = request->text};
    return sbx_fs_ask_about_name(change, request->node, request->name, is_done);
}

int sbx_fs_make(SbxFsRequest *request)
{
    SbxFsGuestFolder *guest_folder = sbx_fs_guest_folder_find(request->node, request->name);
    int folder = sbx_fs_reach(request->node, TO_CHANGE);
    if (folder >= 0 && guest_folder)
        return make_guest_folder(request, guest_folder, folder);
    gboolean is_done = FALSE;
    int failure = folder < 0 ? errno : ask_to_make(request, &is_done);
    if (!failure && !is_done && make(request, folder) < 0)
        failure = errno;
    return failure ? failure : answer_made(request);
}

static int ask_to_link(const SbxFsRequest *request, const SbxFsNode *node, int fd,
                       gboolean *is_done)
{
    struct statx info;
    const SbxFsName *name = node->names;
    if (!name && (!sbx_fs_examine(fd, &info) || info.stx_nlink > 0))
        return ESTALE;
    g_autofree char *source = name ? sbx_fs_name_dup_path(name->folder, name->text) : NULL;
    return sbx_fs_ask_about_name((SbxFileChange){SBX_OP_LINK, .other = source}, request->node,
                                 request->name, is_done);
}

int sbx_fs_link(SbxFsRequest *request)
{
    SbxFsNode *node = sbx_fs_node_get_known(request->in.link.oldnodeid);
    if (!node || sbx_fs_guest_folder_find(request->node, request->name))
        return node ? EPERM : ESTALE;
    int fd = sbx_fs_reach(node, 0);
    int folder = fd < 0 ? -1 : sbx_fs_reach(request->node, TO_CHANGE);
    gboolean is_done = FALSE;
    int failure = folder < 0 ? errno : ask_to_link(request, node, fd, &is_done);
    if (failure || is_done)
        return failure ? failure : answer_made(request);
    if (linkat(AT_FDCWD, sbx_fd_link(fd).path, folder, request->name, AT_SYMLINK_FOLLOW) < 0)
        return errno;
    sbx_fs_name_add(request->node, request->name, node);
    return answer_made(request);
}

/* On NFS, a file that we hold when it is removed would linger under a hidden name. */
static SbxFsNode *prepare_removal(const SbxFsNode *folder, const char *name)
{
    SbxFsNode *node = sbx_fs_name_get_node(folder, name);
    if (node)
        sbx_fs_let_go(node);
    return node;
}

static void note_removed(SbxFsNode *node)
{
    if (!node)
        return;
    node->links = S_ISDIR(node->mode) ? 0 : MAX(node->links, 1) - 1;
    if (node->links == 0)
        sbx_fs_node_retire(node);
}

int sbx_fs_remove(SbxFsRequest *request)
{
    SbxFsGuestFolder *guest_folder = sbx_fs_guest_folder_find(request->node, request->name);
    gboolean is_folder = request->opcode == FUSE_RMDIR;
    SbxFsNode *node = prepare_removal(request->node, request->name);
    if (guest_folder && (!is_folder || !guest_folder->exists))
        return guest_folder->exists ? EISDIR : ENOENT;
    if (is_folder && node && sbx_fs_leads_to_guest_folder(node, NULL))
        return ENOTEMPTY;
    gboolean is_ours = guest_folder || (node && node->is_stand_in);
    int folder = sbx_fs_reach(request->node, TO_CHANGE);
    if (folder < 0)
        return errno;
    gboolean is_done = FALSE;
    int failure =
        sbx_fs_ask_about_name((SbxFileChange){is_folder ? SBX_OP_REMOVE_FOLDER : SBX_OP_REMOVE},
                              request->node, request->name, &is_done);
    if (!failure && !is_done && unlinkat(folder, request->name, is_folder ? AT_REMOVEDIR : 0) < 0)
        failure = errno;
    /* What the host has in a guest folder's place goes only if it is an empty folder. */
    if (failure && !is_ours)
        return failure;
    if (guest_folder)
        guest_folder->exists = FALSE;
    note_removed(node);
    sbx_fs_name_remove(request->node, request->name);
    sbx_fs_echo_expect(request->node->id, request->name, IN_DELETE);
    return sbx_fs_answer(request->call, NULL, 0);
}

typedef struct {
    SbxFsNode *folder;
    const char *name;
    int fd;
    SbxFsNode *node;
    gboolean is_leased;
} Place;

static gboolean open_place(Place *place, gboolean changes_folder)
{
    const SbxFsName *name = sbx_fs_name_find(place->folder, place->name);
    place->node = name ? name->node : NULL;
    place->is_leased = name && name->is_leased;
    /* A folder's ".." changes with its parent. */
    if (changes_folder && place->node && S_ISDIR(place->node->mode))
        sbx_fs_reach(place->node, S_IWUSR);
    place->fd = sbx_fs_reach(place->folder, TO_CHANGE);
    return place->fd >= 0;
}

static void note_moved(const Place *from, const Place *to)
{
    sbx_fs_echo_expect(from->folder->id, from->name, IN_MOVED_FROM);
    sbx_fs_echo_expect(to->folder->id, to->name, IN_MOVED_TO);
    if (!from->node || !sbx_fs_name_add(to->folder, to->name, from->node))
        return;
    /* The guest takes the leases along, also to where we would give none. */
    sbx_fs_name_find(to->folder, to->name)->is_leased = from->is_leased;
    if (from->is_leased && !sbx_fs_may_lease_listing(to->folder))
        sbx_fs_refresh_name(to->folder, to->name);
    if (from->node->is_leased && !sbx_fs_node_is_watched(from->node))
        sbx_fs_refresh_node(from->node);
}

int sbx_fs_rename(SbxFsRequest *request)
{
    guint32 flags = request->in.rename.flags;
    Place from = {request->node, request->name};
    Place to = {sbx_fs_node_get_known(request->in.rename.newdir), request->to_name};
    if (!to.folder || !S_ISDIR(to.folder->mode))
        return to.folder ? ENOTDIR : ESTALE;
    if (flags & ~(guint32)(RENAME_NOREPLACE | RENAME_EXCHANGE))
        return EINVAL;
    if (sbx_fs_guest_folder_find(from.folder, from.name) ||
        sbx_fs_guest_folder_find(to.folder, to.name))
        return EXDEV;
    gboolean exchanges = (flags & RENAME_EXCHANGE) != 0;
    if (sbx_fs_name_get_node(to.folder, to.name) != from.folder)
        prepare_removal(to.folder, to.name);
    if (!open_place(&from, from.folder != to.folder) || !open_place(&to, exchanges))
        return errno;
    if (from.node && sbx_fs_is_git_index(to.folder, to.name) &&
        g_str_equal(from.name, "index.lock"))
        sbx_fs_git_index_store(from.node);
    gboolean is_done = FALSE;
    g_autofree char *target = sbx_fs_name_dup_path(to.folder, to.name);
    int failure = sbx_fs_ask_about_name((SbxFileChange){SBX_OP_RENAME, 0, flags, .other = target},
                                        from.folder, from.name, &is_done);
    if (failure || (!is_done && renameat2(from.fd, from.name, to.fd, to.name, flags) < 0))
        return failure ? failure : errno;
    if (is_done && from.node) {
        sbx_fs_let_go(from.node);
        sbx_fs_let_go_folders();
    }
    sbx_fs_name_remove(from.folder, from.name);
    sbx_fs_name_remove(to.folder, to.name);
    note_moved(&from, &to);
    if (exchanges)
        note_moved(&to, &from);
    else if (to.node != from.node)
        note_removed(to.node);
    if (from.node && S_ISDIR(from.node->mode))
        sbx_fs_guest_folders_move(from.folder, from.name, to.folder, to.name);
    return sbx_fs_answer(request->call, NULL, 0);
}
