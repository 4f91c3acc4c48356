/* A channel served by the main loop. */
#pragma once

#include "ipc/channel.h"

typedef struct SbxLink SbxLink;

/* The first two callbacks may free the link. */
typedef struct {
    void (*message)(SbxMessage *message, void *data);
    /* Called once, from the loop and never from within a send. Nothing follows it. */
    void (*closed)(const GError *cause, void *data);
} SbxLinkHandlers;

/* The mux sets these callbacks. Without them, a stream's frame is a protocol error. */
typedef struct {
    gboolean (*frame)(const SbxFrame *frame, void *data, GError **error);
    void (*drained)(void *data);
} SbxLinkStreamHandlers;

/* Takes `fd`. */
SbxLink *sbx_link_new(int fd, guint32 frame_max, const SbxLinkHandlers *handlers, void *data);
void sbx_link_set_stream_handlers(SbxLink *link, const SbxLinkStreamHandlers *handlers, void *data);
void sbx_link_clear(SbxLink **link);

SbxChannel *sbx_link_get_channel(SbxLink *link);

/* These never block. A peer that lets too much pile up is cut off. Sending frees the message. */
void sbx_link_send(SbxLink *link, SbxMessage *message);
void sbx_link_send_frame(SbxLink *link, SbxFrameKind kind, guint32 stream, const void *payload,
                         gsize size);

/* Sends as a stream's data what one read() gives. Returns as read() does. */
gssize sbx_link_send_from(SbxLink *link, guint32 stream, int fd, gsize most);
