/* Changes a stream as it passes, in pieces of any size. No I/O. */
#pragma once

#include <glib.h>

typedef struct SbxRewriter SbxRewriter;
struct SbxRewriter {
    /* These append to `out` all that is settled. They return NULL, or why the stream cannot go on.
     */
    const char *(*feed)(SbxRewriter *self, const char *data, gsize size, GString *out);
    const char *(*finish)(SbxRewriter *self, GString *out);
    /* May be NULL. The stream has paused, and its reader may be waiting for what is held. */
    void (*pause)(SbxRewriter *self, GString *out);
    void (*clear)(SbxRewriter *self); /* may be NULL */
    GString *held;
};

/* `size` is that of the struct that begins with the rewriter. */
static inline void *sbx_rewriter_new(gsize size, SbxRewriter methods)
{
    SbxRewriter *rewriter = g_malloc0(size);
    *rewriter = methods;
    rewriter->held = g_string_new(NULL);
    return rewriter;
}

static inline void sbx_rewriter_free(SbxRewriter *rewriter)
{
    if (rewriter->clear)
        rewriter->clear(rewriter);
    g_string_free(rewriter->held, TRUE);
    g_free(rewriter);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxRewriter, sbx_rewriter_free)
