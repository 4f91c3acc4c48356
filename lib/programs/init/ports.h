/* A VM's end of the SSH agent's socket, and of relayed ports. */
#pragma once

#include "ipc/mux.h"

gboolean sbx_ports_open(SbxLink *host, SbxMux *mux, SbxMessage *settings, gboolean in_vm,
                        GError **error);
/* The host's "relay", for a port that it has published. */
void sbx_ports_take_relay(SbxMessage *message);
