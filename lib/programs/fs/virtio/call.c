#include "programs/fs/virtio/call.h"

#include <errno.h>
#include <linux/fuse.h>
#include <string.h>

#include "programs/fs/virtio/memory.h"

enum {
    /* Half of the ring stays free for the requests that end the waits. */
    KEPT_MAX = SBX_FS_RING_SIZE_MAX / 2
};

static guint kept;

static void find(const SbxFsBuffer *buffers, guint count, gsize offset, gsize most, SbxFsSpan *span)
{
    span->count = 0;
    span->size = 0;
    for (guint i = 0; i < count && span->size < most; i++) {
        guint8 *bytes = sbx_fs_memory_at_guest(buffers[i].address, buffers[i].size);
        if (!bytes)
            return;
        gsize skipped = MIN(offset, buffers[i].size);
        gsize size = MIN(buffers[i].size - skipped, most - span->size);
        offset -= skipped;
        span->size += size;
        if (size > 0)
            span->parts[span->count++] = (struct iovec){bytes + skipped, size};
    }
}

static void find_writable(const SbxFsCall *call, gsize offset, gsize most, SbxFsSpan *span)
{
    const SbxFsChain *chain = &call->chain;
    find(chain->buffers + chain->readable, chain->count - chain->readable, offset, most, span);
}

void sbx_fs_call_find_input(const SbxFsCall *call, gsize offset, gsize most, SbxFsSpan *span)
{
    find(call->chain.buffers, call->chain.readable, offset, most, span);
}

void sbx_fs_call_find_output(const SbxFsCall *call, gsize most, SbxFsSpan *span)
{
    find_writable(call, sizeof(struct fuse_out_header), most, span);
}

gsize sbx_fs_call_read(const SbxFsCall *call, void *into, gsize most)
{
    SbxFsSpan span;
    sbx_fs_call_find_input(call, 0, most, &span);
    guint8 *next = into;
    for (int i = 0; i < span.count; i++)
        next = mempcpy(next, span.parts[i].iov_base, span.parts[i].iov_len);
    return span.size;
}

SbxFsCall *sbx_fs_call_keep(const SbxFsCall *call)
{
    return kept < KEPT_MAX ? sbx_fs_call_keep_inits(call) : NULL;
}

SbxFsCall *sbx_fs_call_keep_inits(const SbxFsCall *call)
{
    kept++;
    SbxFsCall *copy = g_memdup2(call, sizeof *call);
    copy->chain.buffers = g_memdup2(call->chain.buffers, call->chain.count * sizeof(SbxFsBuffer));
    copy->is_kept = TRUE;
    return copy;
}

void sbx_fs_call_drop(SbxFsCall *call)
{
    kept--;
    g_free(call->chain.buffers);
    g_free(call);
}

static gboolean put(const SbxFsCall *call, gsize offset, const guint8 *bytes, gsize size)
{
    SbxFsSpan span;
    find_writable(call, offset, size, &span);
    for (int i = 0; span.size == size && i < span.count; i++) {
        memcpy(span.parts[i].iov_base, bytes, span.parts[i].iov_len);
        bytes += span.parts[i].iov_len;
    }
    return span.size == size;
}

static int finish(SbxFsCall *call, int error_number, gsize size)
{
    struct fuse_out_header header = {(guint32)(sizeof header + size), -error_number, call->unique};
    sbx_fs_ring_push(&call->chain, put(call, 0, (guint8 *)&header, sizeof header) ? header.len : 0);
    /* Nobody waits for the other ring, so its interrupts are saved up. */
    if (call->chain.ring == &sbx_fs_rings[SBX_FS_RING_REQUESTS])
        sbx_fs_ring_announce(call->chain.ring);
    if (call->is_kept)
        sbx_fs_call_drop(call);
    return 0;
}

int sbx_fs_answer(SbxFsCall *call, const void *body, gsize size)
{
    if (body && !put(call, sizeof(struct fuse_out_header), body, size))
        return finish(call, EINVAL, 0);
    return finish(call, 0, size);
}

int sbx_fs_refuse(SbxFsCall *call, int error_number)
{
    return finish(call, error_number, 0);
}
