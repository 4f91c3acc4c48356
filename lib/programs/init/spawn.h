/* Starts the program that an "exec" message describes. */
#pragma once

#include <sys/types.h>

#include "ipc/guest.h"
#include "ipc/message.h"

typedef struct {
    pid_t pid; /* also its session and its process group */
    /* Our non-blocking ends. With a terminal the first two are its master and the last is -1. */
    int streams[SBX_STREAMS_PER_COMMAND];
    gboolean has_terminal;
    /* Closes once the program runs. Before that it may give an SbxErrorCode byte and a message.
     * The child can block on a shared folder on its way there, and init must not. */
    int verdict;
} SbxSpawned;

/* Without `has_users` the program runs as we do. */
gboolean sbx_spawn(SbxMessage *request, gboolean has_users, SbxSpawned *spawned, GError **error);

/* Applies a message's "rows" and "columns" to a terminal. */
void sbx_terminal_resize(int fd, SbxMessage *size);

/* A guest's init waits for its turn when it is woken, so that it finds much to pass on and not a
 * little many times. Its children inherit that, and a program must be rid of it. */
void sbx_scheduling_set_patient(gboolean is_patient);
