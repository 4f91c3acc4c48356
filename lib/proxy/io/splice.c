#include "proxy/io/splice.h"

#include <fcntl.h>

#include "base/fd.h"

enum {
    PIECE_MAX = 1 << 20
};

struct SbxSplice {
    int ends[2];
    gsize size;
};

/* Only a flow that is held up keeps a pipe, so one serves all the others. */
static SbxSplice *spare;

SbxSplice *sbx_splice_new(void)
{
    SbxSplice made = {0};
    if (spare)
        return g_steal_pointer(&spare);
    return pipe2(made.ends, O_CLOEXEC | O_NONBLOCK) == 0 ? g_memdup2(&made, sizeof made) : NULL;
}

void sbx_splice_free(SbxSplice *self)
{
    if (!spare && self->size == 0) {
        spare = self;
        return;
    }
    sbx_fd_close(&self->ends[0]);
    sbx_fd_close(&self->ends[1]);
    g_free(self);
}

gssize sbx_splice_fill(SbxSplice *self, int from)
{
    gssize count = splice(from, NULL, self->ends[1], NULL, PIECE_MAX, SPLICE_F_NONBLOCK);
    self->size += (gsize)MAX(count, 0);
    return count;
}

gssize sbx_splice_drain(SbxSplice *self, int to)
{
    gssize count = splice(self->ends[0], NULL, to, NULL, self->size, SPLICE_F_NONBLOCK);
    self->size -= (gsize)MAX(count, 0);
    return count;
}

gboolean sbx_splice_is_empty(const SbxSplice *self)
{
    return self->size == 0;
}
