/* Serves the thread of init that does our tasks. It goes through the motions of a change that the
 * host has already made, so the server plays along and leaves the host alone. */
#include "programs/fs/cache/leases.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/tree/reach.h"

enum {
    LOOKED_AT_NAME = 1,
    LOOKED_AT_TO_NAME = 2,
    NOT_SERVED = -1,
};

/* This stands for every folder that the guest does not know. */
static guint64 outside;

static int answer_with(SbxFsRequest *request, SbxFsNode *node)
{
    struct fuse_entry_out entry;
    sbx_fs_lease_entry(node, NULL, NULL, &entry);
    /* The guest tells a file's watchers when its last link goes. */
    entry.attr.nlink = node->is_retired ? 1 : MAX(entry.attr.nlink, 1);
    return sbx_fs_answer(request->call, &entry, sizeof entry);
}

static int answer_with_ghost(SbxFsRequest *request, mode_t type)
{
    return answer_with(request, sbx_fs_node_new_ghost(type | 0700));
}

static gboolean is_at(const SbxFsRequest *request, guint64 folder, const char *name)
{
    return request->node->id == (folder ? folder : outside) && g_str_equal(request->name, name);
}

/* The guest takes a folder that was removed for dead, so a live one must never play that part. */
static SbxFsNode *find_actor(guint64 id, mode_t type, gboolean is_removed)
{
    SbxFsNode *node = sbx_fs_node_get_known(id);
    if (!node || S_ISDIR(node->mode) != S_ISDIR(type))
        return NULL;
    return is_removed && S_ISDIR(type) && !node->is_retired ? NULL : node;
}

static int look_up_nameless(SbxFsRequest *request)
{
    guint64 id = g_ascii_strtoull(request->name + strlen(SBX_FS_NAMELESS), NULL, 10);
    if (id == 0 && !sbx_fs_node_get(outside))
        outside = sbx_fs_node_new_ghost(S_IFDIR | 0700)->id;
    SbxFsNode *node = sbx_fs_node_get(id ? id : outside);
    return node && S_ISDIR(node->mode) && !node->names && node->id != FUSE_ROOT_ID
               ? answer_with(request, node)
               : ENOENT;
}

static int look_up(SbxFsRequest *request, SbxFsTask *task)
{
    if (request->node->id == FUSE_ROOT_ID && g_str_has_prefix(request->name, SBX_FS_NAMELESS))
        return look_up_nameless(request);
    gboolean is_subject = is_at(request, task->folder, task->name);
    if (is_subject && task->kind != SBX_TASK_CHANGE) {
        task->lookups |= LOOKED_AT_NAME;
        if (task->kind == SBX_TASK_CREATE)
            return ENOENT;
        SbxFsNode *node = find_actor(task->node, task->mode, task->kind == SBX_TASK_DELETE);
        node = node ? node : sbx_fs_node_new_ghost(task->mode | 0700);
        /* A move looks its source up twice. */
        task->node = node->id;
        return answer_with(request, node);
    }
    if (task->kind == SBX_TASK_MOVE &&
        is_at(request, task->to_folder, task->to_name ? task->to_name : task->name)) {
        SbxFsNode *node = find_actor(task->replaced, task->mode, TRUE);
        task->lookups |= LOOKED_AT_TO_NAME;
        return node ? answer_with(request, node) : ENOENT;
    }
    struct fuse_entry_out entry;
    if (sbx_fs_find_entry(request->node, request->name, FALSE, &entry) == 0)
        return sbx_fs_answer(request->call, &entry, sizeof entry);
    /* The host has changed more since, which later tasks tell of. */
    SbxFsNode *node = sbx_fs_name_get_node(request->node, request->name);
    return node         ? answer_with(request, node)
           : is_subject ? answer_with_ghost(request, S_IFREG)
                        : ENOENT;
}

/* Without a lease, the next program that needs the attributes asks for them. */
static int answer_attributes(SbxFsRequest *request)
{
    struct statx info;
    struct fuse_attr_out out;
    SbxFsNode *node = request->node;
    gboolean was_cached = node->is_cached != 0;
    gboolean is_there = sbx_fs_examine(sbx_fs_reach(node, 0), &info);
    sbx_fs_lease_attributes(node, is_there ? &info : NULL, &out);
    node->is_cached = was_cached;
    node->is_leased = FALSE;
    out.attr_valid = 0;
    return sbx_fs_answer(request->call, &out, sizeof out);
}

/* A name that init found in the guest's cache may not be the one that the task is about. */
static gboolean is_expected(const SbxFsRequest *request, const SbxFsTask *task,
                            SbxShareTaskKind kind)
{
    guint lookups = LOOKED_AT_NAME | (kind == SBX_TASK_MOVE ? LOOKED_AT_TO_NAME : 0);
    return task->kind == kind && task->lookups == lookups &&
           is_at(request, task->folder, task->name);
}

int sbx_fs_serve_init(SbxFsRequest *request)
{
    SbxFsTask *task = sbx_fs_get_task(request->call->thread);
    /* Without FOPEN_KEEP_CACHE, the guest drops the file's pages. */
    struct fuse_open_out opened = {.open_flags = FOPEN_NOFLUSH};
    switch (request->opcode) {
    case FUSE_LOOKUP:
        return task->kind >= SBX_TASK_CREATE ? look_up(request, task) : NOT_SERVED;
    case FUSE_GETATTR:
        return request->node->is_guest_folder ||
                       (task->kind == SBX_TASK_REFRESH_NODE && task->node == request->node->id)
                   ? answer_attributes(request)
                   : NOT_SERVED;
    case FUSE_SETATTR:
        return answer_attributes(request);
    case FUSE_OPEN:
        return sbx_fs_answer(request->call, &opened, sizeof opened);
    case FUSE_MKNOD:
    case FUSE_MKDIR:
        return is_expected(request, task, SBX_TASK_CREATE) ? answer_with_ghost(request, task->mode)
                                                           : EROFS;
    case FUSE_UNLINK:
    case FUSE_RMDIR:
        return is_expected(request, task, SBX_TASK_DELETE) ? sbx_fs_answer(request->call, NULL, 0)
                                                           : EROFS;
    case FUSE_RENAME:
        return is_expected(request, task, SBX_TASK_MOVE) ? sbx_fs_answer(request->call, NULL, 0)
                                                         : EROFS;
    default:
        return NOT_SERVED;
    }
}
