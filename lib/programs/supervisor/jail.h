/* A process sandbox: sbx-init in a jail that shows the host's files. */
#pragma once

#include <glib.h>

gboolean sbx_jail_boot(GError **error);

/* Call this after the main loop. It adds what the jail printed to a failure. */
void sbx_jail_destroy(void);
