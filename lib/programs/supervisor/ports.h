/* The host's end of a VM's relays: the SSH agent, kits' published ports, and their host ports. */
#pragma once

#include "ipc/message.h"

/* Listens on loopback, and tells `configuration` which ports the guest is to relay. */
gboolean sbx_ports_open(SbxMessage *configuration, GError **error);
void sbx_ports_take_relay(SbxMessage *message);
gboolean sbx_ports_are_in_use(void);

/* Publishes what the record has now, and no more. */
gboolean sbx_ports_follow(GError **error);
/* Takes `fd`, and joins it to a port inside. */
void sbx_ports_dial(int fd, guint16 port);

/* Frees the host's ports, which a stop must not leave to our exit. */
void sbx_ports_close(void);
