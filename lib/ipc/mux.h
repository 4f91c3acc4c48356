/* Many one-way byte streams on one link, each between a descriptor here and one at the far end.
 *
 * A source may have SBX_MUX_WINDOW bytes in flight. It sends DATA and then END. The sink returns
 * CREDIT as it writes, or STOP if its reader has gone. So a stream that nobody reads holds up no
 * other, and costs one window of memory. Frames for a stream that has ended are ignored. */
#pragma once

#include "ipc/link.h"

enum {
    SBX_MUX_WINDOW = 512 << 10
};

typedef struct SbxMux SbxMux;

typedef enum {
    SBX_STREAM_ENDED,     /* every byte was passed on */
    SBX_STREAM_ABANDONED, /* the reader went away */
} SbxStreamOutcome;

/* The stream is gone by then. It may close the descriptor and remove other streams. */
typedef void (*SbxStreamDoneFunc)(guint32 stream, SbxStreamOutcome outcome, void *data);

/* Free the mux before its link. */
SbxMux *sbx_mux_new(SbxLink *link);
void sbx_mux_free(SbxMux *mux);

/* `fd` is non-blocking and stays the caller's. The program must ignore SIGPIPE. */
void sbx_mux_add_source(SbxMux *mux, guint32 stream, int fd, SbxStreamDoneFunc done, void *data);
void sbx_mux_add_sink(SbxMux *mux, guint32 stream, int fd, SbxStreamDoneFunc done, void *data);

/* Ends a source after what its descriptor holds now, though writers remain. */
void sbx_mux_finish_source(SbxMux *mux, guint32 stream);

/* Drops a stream, if it exists, and tells the far end. Its callback is not called. */
void sbx_mux_remove(SbxMux *mux, guint32 stream);
