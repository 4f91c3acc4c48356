/* Looking names up, and forgetting them. */
#include "base/fd.h"
#include "programs/fs/cache/leases.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/reach.h"
#include "programs/fs/tree/shared-files.h"

int sbx_fs_find_entry(SbxFsNode *folder, const char *name, gboolean holds,
                      struct fuse_entry_out *entry)
{
    const SbxFsGuestFolder *guest_folder = sbx_fs_guest_folder_find(folder, name);
    if (guest_folder && !guest_folder->exists)
        return ENOENT;
    struct statx info;
    sbx_autofd int fd = guest_folder ? -1 : sbx_fs_reach_entry(folder, name, &info);
    if (fd < 0 && !guest_folder) {
        int failure = errno == ESTALE && folder->is_stand_in ? ENOENT : errno;
        if (failure != ENOENT || !sbx_fs_leads_to_guest_folder(folder, name))
            return failure;
    }
    SbxFsNode *node = fd < 0 ? sbx_fs_guest_folder_enter(folder, name)
                             : sbx_fs_node_enter(folder, name, fd, &info);
    if (!node)
        return errno;
    /* The caller's next request then reaches this file, even if the host replaces it meanwhile. */
    if (holds && fd >= 0)
        sbx_fs_hold(node, g_steal_fd(&fd));
    sbx_fs_lease_entry(node, sbx_fs_name_find(folder, name),
                       node->is_guest_folder || node->is_stand_in ? NULL : &info, entry);
    return 0;
}

int sbx_fs_lookup(SbxFsRequest *request)
{
    struct fuse_entry_out entry;
    int failure = sbx_fs_find_entry(request->node, request->name, TRUE, &entry);
    if (failure == ENOENT) {
        if (!sbx_fs_is_shared_file(request->node, request->name))
            sbx_fs_name_remove(request->node, request->name);
        sbx_fs_lease_absence(request->node, request->name, &entry);
    } else if (failure) {
        return failure;
    }
    return sbx_fs_answer(request->call, &entry, sizeof entry);
}

static void forget(SbxFsNode *node, guint64 lookups)
{
    if (!node)
        return;
    sbx_fs_node_forget(node, lookups);
    if (node->lookups == 0 && !S_ISDIR(node->mode))
        sbx_fs_let_go(node);
}

int sbx_fs_forget(SbxFsRequest *request)
{
    struct fuse_forget_one one;
    if (request->opcode == FUSE_FORGET)
        forget(request->node, request->in.forget.nlookup);
    else
        while (sbx_reader_copy(&request->rest, &one, sizeof one))
            forget(sbx_fs_node_get(one.nodeid), one.nlookup);
    return sbx_fs_answer(request->call, NULL, 0);
}

int sbx_fs_readlink(SbxFsRequest *request)
{
    char target[PATH_MAX - 1];
    int fd = sbx_fs_reach(request->node, 0);
    ssize_t size = fd < 0 ? -1 : readlinkat(fd, "", target, sizeof target);
    return size < 0 ? errno : sbx_fs_answer(request->call, target, (gsize)size);
}
