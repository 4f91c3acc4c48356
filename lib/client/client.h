/* A client is a caller's handle on one home and one store. */
#pragma once

#include <sandbox/client.h>

#include "base/paths.h"
#include "base/report.h"
#include "client/event.h"
#include "vm/bootstrap.h"
#include "vm/domain.h"

struct SbxClient {
    SbxPaths *paths;
    SbxReporter reporter;
    int epoll;
    GMutex lock; /* for the handler */
    SbxHandler *handler;
};

/* Takes the paths. */
SbxClient *sbx_client_new_with_paths(SbxPaths *paths, GError **error);
SbxClient *sbx_client_ref(SbxClient *client);

void sbx_client_emit(SbxClient *client, SbxEvent event);

/* Builds the built-in image if need be, and chooses what runs its kernel. */
SbxBootImage *sbx_client_prepare_image(SbxClient *client, const SbxSettings *settings,
                                       const char *name, SbxCancel *cancel, SbxAccel *accel,
                                       GError **error);

/* Returns a shell command that runs sbx-bridge for that home. */
char *sbx_bridge_dup_command(const SbxPaths *paths, GError **error);

/* A descriptor that sbx_client_dispatch() serves. It must stay in place while it has events. */
typedef struct {
    void (*ready)(void *data);
    void *data;
} SbxSource;

/* `events` are epoll's; with none, the descriptor is dropped. */
gboolean sbx_client_poll(SbxClient *client, int fd, guint32 events, SbxSource *source,
                         GError **error);
