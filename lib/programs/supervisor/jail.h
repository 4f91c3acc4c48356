/* A process sandbox: sbx-init in a jail that shows the host's files. */
#pragma once

#include <glib.h>

gboolean sbx_jail_boot(GError **error);

/* After the main loop. Adds what the jail printed to a failure. */
void sbx_jail_destroy(void);
