/* The vhost-user protocol, by which QEMU hands over the guest's memory and the device's rings. */
#pragma once

#include <glib.h>

/* Reads one message from the blocking socket, and acts on it. At the socket's end it returns FALSE
 * without an error. */
gboolean sbx_fs_vhost_serve(int socket, GError **error);

/* Forgets the memory and the rings. */
void sbx_fs_vhost_reset(void);
