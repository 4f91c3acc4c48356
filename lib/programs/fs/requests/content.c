/* Reading and writing files. The bytes go straight between the file and the guest's memory. */
#include <sys/uio.h>

#include "base/fd.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/requests/request.h"
#include "programs/fs/requests/workers.h"
#include "programs/fs/tree/git-index.h"
#include "programs/fs/tree/reach.h"

enum {
    /* The caller asks again for the rest, and other requests get their turn. */
    COPY_MAX = 8 << 20
};

int sbx_fs_read(SbxFsRequest *request)
{
    const struct fuse_read_in *in = &request->in.read;
    request->node->is_cached = TRUE;
    GBytes *index = request->file->is_git_index ? sbx_fs_git_index_load(request->file) : NULL;
    if (index) {
        gsize size = 0;
        const guint8 *bytes = g_bytes_get_data(index, &size);
        gsize start = MIN(in->offset, size);
        return sbx_fs_answer(request->call, bytes + start, MIN(in->size, size - start));
    }
    SbxFsSpan span;
    sbx_fs_call_find_output(request->call, in->size, &span);
    ssize_t size = preadv(request->file->fd, span.parts, span.count, (off_t)in->offset);
    return size < 0 ? errno : sbx_fs_answer(request->call, NULL, (gsize)size);
}

/* The guest asks for the new size and time by itself. */
static void note_written(SbxFsNode *node)
{
    node->is_leased = FALSE;
    node->is_cached = TRUE;
    sbx_fs_echo_expect(node->id, NULL, IN_MODIFY);
}

static int sync_file(const SbxFsJob *job)
{
    return job->argument & FUSE_FSYNC_FDATASYNC ? fdatasync(job->fd) : fsync(job->fd);
}

/* After a write, the job's range holds the number of bytes. */
static void answer_synced(const SbxFsJob *job)
{
    struct fuse_write_out out = {(guint32)job->range.l_len};
    if (job->error_number)
        sbx_fs_refuse(job->call, job->error_number);
    else
        sbx_fs_answer(job->call, &out, out.size > 0 ? sizeof out : 0);
}

static int sync_and_answer(SbxFsCall *call, int fd, int flags, gsize written)
{
    SbxFsJob job = {sync_file, answer_synced, fd, flags, {.l_len = (off_t)written}, .call = call};
    if (sbx_fs_workers_start(&job, call))
        return 0;
    job.error_number = sync_file(&job) < 0 ? errno : 0;
    answer_synced(&job);
    return 0;
}

int sbx_fs_write(SbxFsRequest *request)
{
    const struct fuse_write_in *in = &request->in.write;
    SbxFsSpan span;
    sbx_fs_call_find_input(request->call, sizeof(struct fuse_in_header) + sizeof *in, in->size,
                           &span);
    if (span.size != in->size || in->size > SBX_FS_WRITE_MAX || in->offset > G_MAXINT64)
        return EINVAL;
    /* The host may have appended since the guest last saw the file's end. */
    gboolean appends = in->flags & O_APPEND && !(in->write_flags & FUSE_WRITE_CACHE);
    ssize_t size = pwritev2(request->file->fd, span.parts, span.count, (off_t)in->offset,
                            appends ? RWF_APPEND : 0);
    if (size < 0)
        return errno;
    note_written(request->node);
    if (in->flags & O_DSYNC && size > 0)
        return sync_and_answer(request->call, request->file->fd,
                               (in->flags & O_SYNC) == O_SYNC ? 0 : FUSE_FSYNC_FDATASYNC,
                               (gsize)size);
    return sbx_fs_answer(request->call, &(struct fuse_write_out){(guint32)size},
                         sizeof(struct fuse_write_out));
}

int sbx_fs_fsync(SbxFsRequest *request)
{
    int fd = request->file ? request->file->fd : sbx_fs_reach_listing(request->node, FALSE);
    if (fd < 0)
        return errno == ESTALE && !request->node->names ? sbx_fs_answer(request->call, NULL, 0)
                                                        : errno;
    return sync_and_answer(request->call, fd, (int)request->in.fsync.fsync_flags, 0);
}

int sbx_fs_fallocate(SbxFsRequest *request)
{
    const struct fuse_fallocate_in *in = &request->in.fallocate;
    if (fallocate(request->file->fd, (int)in->mode, (off_t)in->offset, (off_t)in->length) < 0)
        return errno;
    note_written(request->node);
    return sbx_fs_answer(request->call, NULL, 0);
}

int sbx_fs_seek(SbxFsRequest *request)
{
    off_t found =
        lseek(request->file->fd, (off_t)request->in.seek.offset, (int)request->in.seek.whence);
    struct fuse_lseek_out out = {(guint64)found};
    return found < 0 ? errno : sbx_fs_answer(request->call, &out, sizeof out);
}

int sbx_fs_copy(SbxFsRequest *request)
{
    const struct fuse_copy_file_range_in *in = &request->in.copy;
    const SbxFsFile *target = sbx_fs_file_get(in->fh_out);
    /* On EXDEV, the guest's kernel reads and writes the bytes itself. */
    if (!target || request->file->is_git_index)
        return target ? EXDEV : EBADF;
    off_t from = (off_t)in->off_in;
    off_t to = (off_t)in->off_out;
    ssize_t size =
        copy_file_range(request->file->fd, &from, target->fd, &to, MIN(in->len, COPY_MAX), 0);
    if (size < 0)
        return errno;
    note_written(target->node);
    return sbx_fs_answer(request->call, &(struct fuse_write_out){(guint32)size},
                         sizeof(struct fuse_write_out));
}
