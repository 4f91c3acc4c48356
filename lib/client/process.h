/* A process is four sockets to the supervisor: one for each stream, and one for messages. The
 * supervisor reports the exit only after it has written all output, so a status is never paired
 * with output that was cut short. */
#pragma once

#include <sandbox/process.h>

#include "client/client.h"
#include "ipc/channel.h"
#include "ipc/guest.h"

/* Indexes after those of the streams. */
enum {
    SBX_PROCESS_CONTROL = SBX_STREAMS_PER_COMMAND,
    SBX_PROCESS_SOURCES,
};

typedef struct {
    SbxSource source;
    SbxProcess *process;
    int index;
} SbxProcessSource;

struct SbxProcess {
    SbxClient *client;
    char *sandbox_name;
    char *job; /* or NULL */
    SbxChannel *control;
    GMutex send_lock;
    int streams[SBX_STREAMS_PER_COMMAND];

    GMutex receive_lock;
    gint ended; /* atomic; the fields below it are fixed once it is set */
    GError *failure;
    int status;
    int signal;
    guint32 exit_flags;

    /* These are set while the process is watched. */
    SbxHandler *handler;
    SbxProcessSource sources[SBX_PROCESS_SOURCES];
    guint open_outputs; /* a set of SbxStream */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxProcess, sbx_process_free)

/* Sends a request with three new streams over `control`, which it takes. */
SbxProcess *sbx_process_new(const SbxSandbox *sandbox, SbxChannel *control, SbxMessage *request,
                            SbxWait wait, GError **error);
/* Sends the request to a running sandbox over a new connection. */
SbxProcess *sbx_process_request(SbxSandbox *sandbox, SbxMessage *request, SbxCancel *cancel,
                                GError **error);

/* This is in relay.c. `fd` may block. If its reader has gone, the error is SBX_ERROR_CLOSED. */
gboolean sbx_write_to_caller(int fd, const char *data, gsize size, SbxWait wait, GError **error);

SbxProcess *sbx_process_ref(SbxProcess *process);
void sbx_process_unref(SbxProcess *process);

gboolean sbx_process_has_ended(const SbxProcess *process);

/* Takes the messages that have arrived, without blocking, and emits their events. */
void sbx_process_take_messages(SbxProcess *process);

/* Does the work of sbx_process_wait(). */
int sbx_process_await(SbxProcess *process, SbxWait wait, GError **error);

/* This is in watch.c. */
void sbx_process_unwatch(SbxProcess *process);
gboolean sbx_process_watch_input(SbxProcess *process, GError **error);
