/* The file server's loop. */
#pragma once

#include <glib.h>

gboolean sbx_fs_server_open(GError **error);

/* Serves a few requests and all that is due. Returns when it is next due, which is 0 if it has
 * served a request. */
gint64 sbx_fs_server_step(void);

/* Serves the first connection to `listener`, until QEMU or the supervisor goes. Takes both. */
gboolean sbx_fs_server_run(int listener, int supervisor, GError **error);
