/* Moves bytes between sockets through a pipe, so that they are never copied. */
#pragma once

#include <glib.h>

typedef struct SbxSplice SbxSplice;

/* An empty one, or NULL if descriptors are short. */
SbxSplice *sbx_splice_new(void);
void sbx_splice_free(SbxSplice *self);

/* These return as recv() and send() do. */
gssize sbx_splice_fill(SbxSplice *self, int from);
gssize sbx_splice_drain(SbxSplice *self, int to);

gboolean sbx_splice_is_empty(const SbxSplice *self);
