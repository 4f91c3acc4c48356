/* A call is a FUSE request that the guest waits on. It is answered once, at once or later. */
#pragma once

#include <sys/uio.h>

#include "programs/fs/virtio/ring.h"

typedef struct {
    SbxFsChain chain;
    guint64 unique;
    guint32 thread; /* the caller's id in the guest */
    gboolean is_kept;
} SbxFsCall;

typedef struct {
    struct iovec parts[SBX_FS_RING_SIZE_MAX];
    int count;
    gsize size;
} SbxFsSpan;

/* Each finds up to `most` bytes in the guest's memory: of the request from `offset` on, or of the
 * room for the answer's body. */
void sbx_fs_call_find_input(const SbxFsCall *call, gsize offset, gsize most, SbxFsSpan *span);
void sbx_fs_call_find_output(const SbxFsCall *call, gsize most, SbxFsSpan *span);

/* Copies the start of the request, and returns the number of bytes. */
gsize sbx_fs_call_read(const SbxFsCall *call, void *into, gsize most);

/* Returns a copy that can be answered later, or NULL if too many calls wait already. */
SbxFsCall *sbx_fs_call_keep(const SbxFsCall *call);
/* Init's call ends the others' waits, so it is kept however many there are. */
SbxFsCall *sbx_fs_call_keep_inits(const SbxFsCall *call);
/* Frees such a copy without answering it. */
void sbx_fs_call_drop(SbxFsCall *call);

/* Each frees a call that was kept, and returns 0. A NULL `body` is in the guest's memory already.
 */
int sbx_fs_answer(SbxFsCall *call, const void *body, gsize size);
int sbx_fs_refuse(SbxFsCall *call, int error_number);
