/* Connections to a sandbox's supervisor. */
#pragma once

#include "client/handle.h"
#include "ipc/channel.h"

/* Sets `channel` to NULL if the sandbox is stopped. */
gboolean sbx_control_connect(const SbxSandbox *sandbox, SbxWait wait, SbxChannel **channel,
                             GError **error);

/* Connects to a sandbox, and fails if it is stopped. `wait` gets the time for one request. */
SbxChannel *sbx_control_reach(const SbxSandbox *sandbox, SbxCancel *cancel, SbxWait *wait,
                              GError **error);

/* Sends one request to a running sandbox, and frees the request. `fd` is lent with it, unless it is
 * -1. */
gboolean sbx_control_request(const SbxSandbox *sandbox, SbxMessage *request, int fd,
                             SbxCancel *cancel, GError **error);

/* Runs a supervisor, and returns once that has its lock. */
SbxChannel *sbx_control_spawn(const SbxPaths *paths, const char *name, const char *accel,
                              const GPtrArray *environment, SbxWait wait, GError **error);

/* Sends a request, which it frees, and returns the answer. `streams` is NULL or a command's. */
SbxMessage *sbx_control_ask(const SbxSandbox *sandbox, SbxChannel *channel, SbxMessage *request,
                            const int *streams, SbxWait wait, GError **error);

/* Only sends the request, with any descriptors. */
gboolean sbx_control_send(const SbxSandbox *sandbox, SbxChannel *channel, SbxMessage *request,
                          const int *fds, guint fd_count, SbxWait wait, GError **error);

/* Asks all that run at once, and returns the answers. One that is stuck delays it by 3 s, and is
 * named in a notice, with the `consequence`. */
GPtrArray *sbx_control_ask_each(const GPtrArray *sandboxes, const char *type,
                                const char *consequence, SbxCancel *cancel);

/* Traces a message from that sandbox's supervisor. Returns whether it was only a line of a trace.
 */
gboolean sbx_control_trace(const char *name, SbxMessage *message);
/* The next message, after passing on any notices. */
SbxMessage *sbx_control_receive(const SbxSandbox *sandbox, SbxChannel *channel, SbxWait wait,
                                GError **error);

/* Succeeds if the sandbox is stopped, or its supervisor and its guest both answer. */
gboolean sbx_control_ping(const SbxSandbox *sandbox, SbxWait wait, GError **error);

/* Names the sandbox, and the way out, in an error from waiting on it. */
void sbx_control_explain(const char *name, GError **error);
