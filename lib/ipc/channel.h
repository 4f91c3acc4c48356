/* Frames on a non-blocking byte stream. This is the one reader of the control protocol's bytes.
 *
 * A frame is three little-endian 32-bit numbers (kind, stream, payload size) and the payload.
 * Reading and writing share no state, so one thread may do each. */
#pragma once

#include "base/wait.h"
#include "ipc/message.h"

typedef enum {
    SBX_FRAME_MESSAGE = 1,
    /* The rest belong to streams: see mux.h. */
    SBX_FRAME_DATA,
    SBX_FRAME_END,
    SBX_FRAME_CREDIT,
    SBX_FRAME_STOP,
} SbxFrameKind;

enum {
    SBX_FRAME_MAX = 4 << 20,    /* from the host: room for any command line */
    SBX_FRAME_DATA_MAX = 65536, /* stream data, and anything from a jail */
    SBX_FRAME_FDS_MAX = 4,
};

typedef struct {
    SbxFrameKind kind;
    guint32 stream;
    guint32 size;
    const guint8 *payload; /* valid until the next read */
} SbxFrame;

typedef enum {
    SBX_READ_FAILED = -1,
    SBX_READ_PENDING,
    SBX_READ_DONE,
} SbxReadResult;

typedef struct SbxChannel SbxChannel;

/* Takes `fd`. A frame larger than `frame_max` is a protocol error. */
SbxChannel *sbx_channel_new(int fd, guint32 frame_max);
void sbx_channel_free(SbxChannel *channel);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxChannel, sbx_channel_free)

int sbx_channel_get_fd(const SbxChannel *channel);

/* This never reads past the frame, so the descriptor stays readable while another frame waits. */
SbxReadResult sbx_channel_read(SbxChannel *channel, SbxFrame *frame, GError **error);
SbxReadResult sbx_channel_read_message(SbxChannel *channel, SbxMessage **message, GError **error);

/* Whether an error from reading or writing means only that the peer has gone. */
gboolean sbx_channel_is_hang_up(const GError *error);

/* A descriptor that came with the last frame, or -1. */
int sbx_channel_take_fd(SbxChannel *channel, guint index);

void sbx_channel_queue(SbxChannel *channel, SbxFrameKind kind, guint32 stream, const void *payload,
                       gsize size);
void sbx_channel_queue_message(SbxChannel *channel, SbxMessage *message);

/* Queues as a stream's data what one read() gives, without a copy. Returns as read() does. */
gssize sbx_channel_queue_from(SbxChannel *channel, guint32 stream, int fd, gsize most);

/* Writes what it can of the queue. */
gboolean sbx_channel_flush(SbxChannel *channel, GError **error);
gsize sbx_channel_get_backlog(const SbxChannel *channel);

/* Blocking use. The descriptors are lent. An error message that arrives becomes the error. */
gboolean sbx_channel_send(SbxChannel *channel, SbxMessage *message, const int *fds, guint fd_count,
                          SbxWait wait, GError **error);
SbxMessage *sbx_channel_receive(SbxChannel *channel, SbxWait wait, GError **error);
