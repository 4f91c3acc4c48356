/* Connections that cross the control channel: the SSH agent's, and those of kits' ports. */
#pragma once

#include "ipc/guest.h"
#include "ipc/mux.h"

typedef struct {
    SbxLink *link;
    SbxMux *mux;
    gboolean is_host;
    guint last;
    gboolean is_taken[2 * SBX_RELAYS_MAX];
} SbxRelays;

/* Takes `fd`, and sends a "relay" message for the far end to join it to `port`. */
void sbx_relays_open(SbxRelays *relays, int fd, guint16 port);
/* Answers such a message, which may be hostile. Takes `fd`; with -1 the connection is ended. */
void sbx_relays_accept(SbxRelays *relays, SbxMessage *message, int fd);
