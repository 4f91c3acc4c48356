#include "programs/fs/requests/dispatch.h"

#include <linux/limits.h>

#include "programs/fs/cache/events.h"
#include "programs/fs/cache/revalidation.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/callers.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/requests/workers.h"
#include "programs/fs/tree/guest-folders.h"
#include "programs/fs/tree/loans.h"
#include "programs/fs/tree/lost.h"
#include "programs/fs/tree/reach.h"

/* This flag of protocol 7.39 is newer than Debian 12's headers. */
#define DIRECT_IO_ALLOW_MMAP ((guint64)1 << 36)

/* There is no write-back cache, which would lose the host's writes. */
#define FEATURES                                                                                   \
    (FUSE_ASYNC_READ | FUSE_POSIX_LOCKS | FUSE_FLOCK_LOCKS | FUSE_ATOMIC_O_TRUNC |                 \
     FUSE_BIG_WRITES | FUSE_AUTO_INVAL_DATA | FUSE_DO_READDIRPLUS | FUSE_PARALLEL_DIROPS |         \
     FUSE_MAX_PAGES | FUSE_CACHE_SYMLINKS | FUSE_HANDLE_KILLPRIV_V2 | FUSE_INIT_EXT |              \
     DIRECT_IO_ALLOW_MMAP)

enum {
    MINOR_VERSION = 36,
    PAGE_BYTES = 4096,
    BACKGROUND_MAX = 64,
    /* The largest request that is read whole sets an extended attribute. */
    REQUEST_MAX = XATTR_SIZE_MAX + PAGE_BYTES,
    RETRIES_NOTED = 64,
};

typedef enum {
    NO_NODE = 1 << 0,
    IN_FOLDER = 1 << 1,
    /* A name, a second name and a text follow the arguments, in this order. */
    NAME = 1 << 2,
    TO_NAME = 1 << 3,
    TEXT = 1 << 4,
    /* The arguments begin with the id of an open file. */
    BY_FILE = 1 << 5,
    ENTRY = IN_FOLDER | NAME,
} Shape;

typedef struct {
    SbxFsServe *serve;
    gsize size;
    Shape shape;
} Operation;

void sbx_fs_forget_guest(void)
{
    sbx_fs_workers_stop();
    sbx_fs_revalidation_clear();
    sbx_fs_tasks_clear();
    sbx_fs_callers_clear();
    sbx_fs_files_close_all();
    sbx_fs_let_go_all();
    sbx_fs_nodes_forget_all();
}

static int begin_session(SbxFsRequest *request)
{
    struct fuse_init_in *in = &request->in.init;
    if (in->major != FUSE_KERNEL_VERSION || in->minor < MINOR_VERSION)
        return EPROTO;
    struct fuse_init_out out = {.major = FUSE_KERNEL_VERSION,
                                .minor = MINOR_VERSION,
                                .max_readahead = in->max_readahead,
                                .flags = in->flags & (guint32)FEATURES,
                                .flags2 = in->flags2 & (guint32)(FEATURES >> 32),
                                .max_background = BACKGROUND_MAX,
                                .congestion_threshold = BACKGROUND_MAX * 3 / 4,
                                .max_write = SBX_FS_WRITE_MAX,
                                .max_pages = SBX_FS_WRITE_MAX / PAGE_BYTES,
                                .time_gran = 1};
    return sbx_fs_answer(request->call, &out, sizeof out);
}

static int end_session(SbxFsRequest *request)
{
    sbx_fs_forget_guest();
    return sbx_fs_answer(request->call, NULL, 0);
}

/* On ENOSYS, the guest stops asking. That is how it lists folders without opening them. */
static const Operation operations[] = {
    [FUSE_INIT] = {begin_session, sizeof(struct fuse_init_in), NO_NODE},
    [FUSE_DESTROY] = {end_session, 0, NO_NODE},
    [FUSE_LOOKUP] = {sbx_fs_lookup, 0, ENTRY},
    [FUSE_FORGET] = {sbx_fs_forget, sizeof(struct fuse_forget_in)},
    [FUSE_BATCH_FORGET] = {sbx_fs_forget, sizeof(struct fuse_batch_forget_in), NO_NODE},
    [FUSE_READLINK] = {sbx_fs_readlink},
    [FUSE_READDIR] = {sbx_fs_list, sizeof(struct fuse_read_in), IN_FOLDER},
    [FUSE_READDIRPLUS] = {sbx_fs_list, sizeof(struct fuse_read_in), IN_FOLDER},
    [FUSE_MKNOD] = {sbx_fs_make, sizeof(struct fuse_mknod_in), ENTRY},
    [FUSE_MKDIR] = {sbx_fs_make, sizeof(struct fuse_mkdir_in), ENTRY},
    [FUSE_SYMLINK] = {sbx_fs_make, 0, ENTRY | TEXT},
    [FUSE_LINK] = {sbx_fs_link, sizeof(struct fuse_link_in), ENTRY},
    [FUSE_UNLINK] = {sbx_fs_remove, 0, ENTRY},
    [FUSE_RMDIR] = {sbx_fs_remove, 0, ENTRY},
    [FUSE_RENAME] = {sbx_fs_rename, sizeof(struct fuse_rename_in), ENTRY | TO_NAME},
    [FUSE_RENAME2] = {sbx_fs_rename, sizeof(struct fuse_rename2_in), ENTRY | TO_NAME},
    [FUSE_GETATTR] = {sbx_fs_getattr, sizeof(struct fuse_getattr_in)},
    [FUSE_SETATTR] = {sbx_fs_setattr, sizeof(struct fuse_setattr_in)},
    [FUSE_STATFS] = {sbx_fs_statfs},
    [FUSE_GETXATTR] = {sbx_fs_getxattr, sizeof(struct fuse_getxattr_in), TEXT},
    [FUSE_LISTXATTR] = {sbx_fs_listxattr, sizeof(struct fuse_getxattr_in)},
    [FUSE_SETXATTR] = {sbx_fs_change_xattr, FUSE_COMPAT_SETXATTR_IN_SIZE, TEXT},
    [FUSE_REMOVEXATTR] = {sbx_fs_change_xattr, 0, TEXT},
    [FUSE_OPEN] = {sbx_fs_open, sizeof(struct fuse_open_in)},
    [FUSE_CREATE] = {sbx_fs_create, sizeof(struct fuse_create_in), ENTRY},
    [FUSE_TMPFILE] = {sbx_fs_create, sizeof(struct fuse_create_in), IN_FOLDER},
    [FUSE_FLUSH] = {sbx_fs_flush, sizeof(struct fuse_flush_in), BY_FILE},
    [FUSE_RELEASE] = {sbx_fs_release, sizeof(struct fuse_release_in), BY_FILE},
    [FUSE_READ] = {sbx_fs_read, sizeof(struct fuse_read_in), BY_FILE},
    [FUSE_WRITE] = {sbx_fs_write, sizeof(struct fuse_write_in), BY_FILE},
    [FUSE_FSYNC] = {sbx_fs_fsync, sizeof(struct fuse_fsync_in), BY_FILE},
    [FUSE_FSYNCDIR] = {sbx_fs_fsync, sizeof(struct fuse_fsync_in), IN_FOLDER},
    [FUSE_FALLOCATE] = {sbx_fs_fallocate, sizeof(struct fuse_fallocate_in), BY_FILE},
    [FUSE_LSEEK] = {sbx_fs_seek, sizeof(struct fuse_lseek_in), BY_FILE},
    [FUSE_COPY_FILE_RANGE] = {sbx_fs_copy, sizeof(struct fuse_copy_file_range_in), BY_FILE},
    [FUSE_GETLK] = {sbx_fs_test_lock, sizeof(struct fuse_lk_in), BY_FILE},
    [FUSE_SETLK] = {sbx_fs_set_lock, sizeof(struct fuse_lk_in), BY_FILE},
    [FUSE_SETLKW] = {sbx_fs_set_lock, sizeof(struct fuse_lk_in), BY_FILE},
};

static int find_file(SbxFsRequest *request, Shape shape)
{
    guint64 id = 0;
    if (shape & BY_FILE)
        memcpy(&id, &request->in, sizeof id);
    else if (request->opcode == FUSE_GETATTR && request->in.getattr.getattr_flags & FUSE_GETATTR_FH)
        id = request->in.getattr.fh;
    else if (request->opcode == FUSE_SETATTR && request->in.setattr.valid & FATTR_FH)
        id = request->in.setattr.fh;
    /* Folders, and the files that init opens for a task, have no id. */
    if (id == 0 && (!(shape & BY_FILE) || request->opcode == FUSE_RELEASE))
        return 0;
    request->file = sbx_fs_file_get(id);
    return request->file && request->file->node == request->node ? 0 : EBADF;
}

static int parse(SbxFsRequest *request, const Operation *operation, guint64 node)
{
    SbxReader *reader = &request->rest;
    Shape shape = operation->shape;
    int failure = sbx_reader_copy(reader, &request->in, operation->size) ? 0 : EINVAL;
    if (!failure && shape & NAME)
        failure = sbx_reader_take_name(reader, &request->name);
    if (!failure && shape & TO_NAME)
        failure = sbx_reader_take_name(reader, &request->to_name);
    if (!failure && shape & TEXT)
        failure = sbx_reader_take_text(reader, &request->text);
    if (failure || shape & NO_NODE)
        return failure;
    request->node = sbx_fs_node_get_known(node);
    if (!request->node)
        return ESTALE;
    if (shape & IN_FOLDER && operation->serve != sbx_fs_remove &&
        sbx_fs_nodes_count() >= (gsize)2 * SBX_FS_TABLE_SOFT_MAX)
        return ENFILE;
    return shape & IN_FOLDER && !S_ISDIR(request->node->mode) ? ENOTDIR : find_file(request, shape);
}

static int serve(const SbxFsRequest *parsed)
{
    SbxFsRequest request = *parsed;
    int result = sbx_fs_get_task(request.call->thread) ? sbx_fs_serve_init(&request) : -1;
    if (result >= 0)
        return result;
    /* Only a guest folder that is not mounted is ever asked about. After ESTALE, the caller walks
     * its path again, and finds the mount. */
    if (request.node && request.node->is_guest_folder && request.opcode != FUSE_FORGET &&
        sbx_fs_guest_folder_mount(request.node))
        return sbx_fs_answer_when_fresh(request.call, ESTALE, NULL, 0);
    return operations[request.opcode].serve(&request);
}

static int serve_patiently(SbxFsRequest *request)
{
    static guint32 told_stale[RETRIES_NOTED];
    guint32 *told = &told_stale[request->call->thread % RETRIES_NOTED];
    request->is_retry = *told == request->call->thread;
    int failure = serve(request);
    /* The host may have moved a folder on the way just now. */
    if (failure == ESTALE && sbx_fs_events_drain())
        failure = serve(request);
    if (failure == ESTALE && request->node && !sbx_fs_get_task(request->call->thread) &&
        sbx_fs_find_lost(request->node))
        failure = serve(request);
    if (failure == EACCES) {
        sbx_fs_loans_begin();
        failure = serve(request);
        sbx_fs_loans_end();
    }
    if (failure == ESTALE)
        *told = request->call->thread;
    else if (request->is_retry && (request->opcode == FUSE_OPEN || request->opcode == FUSE_CREATE))
        *told = 0;
    return failure;
}

static int read_and_serve(SbxFsCall *call)
{
    static guint8 copy[REQUEST_MAX];
    struct fuse_in_header header;
    if (sbx_fs_call_read(call, &header, sizeof header) < sizeof header)
        return EINVAL;
    call->unique = header.unique;
    call->thread = header.pid;
    sbx_fs_caller_set(header.pid);
    if (header.opcode >= G_N_ELEMENTS(operations) || !operations[header.opcode].serve)
        return ENOSYS;
    const Operation *operation = &operations[header.opcode];
    /* The data of a write is not parsed, so it is not copied. */
    gsize most = header.opcode == FUSE_WRITE ? sizeof header + operation->size : sizeof copy;
    gsize size = MIN(header.len, most);
    SbxFsRequest request = {call, header.opcode, .rest = {copy, size}};
    if (sbx_fs_call_read(call, copy, size) < size || !sbx_reader_take(&request.rest, sizeof header))
        return EINVAL;
    int failure = parse(&request, operation, header.nodeid);
    return failure ? failure : serve_patiently(&request);
}

static void serve_call(SbxFsCall *call)
{
    /* So the table is never ahead of the events, and those that follow a change are its echo. */
    if (call->chain.ring == &sbx_fs_rings[SBX_FS_RING_REQUESTS] && sbx_fs_events_drain())
        sbx_fs_holds_trim(0);
    int failure = read_and_serve(call);
    if (failure == SBX_FS_UNKNOWN_CALLER)
        failure = sbx_fs_caller_await(call) ? 0 : read_and_serve(call);
    if (failure)
        sbx_fs_refuse(call, failure);
    if (sbx_fs_echoes_are_expected())
        sbx_fs_events_drain();
}

gboolean sbx_fs_dispatch(SbxFsRing *ring)
{
    SbxFsCall call = {0};
    if (!sbx_fs_ring_pop(ring, &call.chain))
        return FALSE;
    serve_call(&call);
    return TRUE;
}

gint64 sbx_fs_dispatch_waiting(void)
{
    gint64 now = g_get_monotonic_time();
    for (SbxFsCall *kept = NULL; (kept = sbx_fs_callers_take_known(now));) {
        serve_call(&(SbxFsCall){kept->chain});
        sbx_fs_call_drop(kept);
    }
    return sbx_fs_callers_advance();
}
