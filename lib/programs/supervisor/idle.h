/* Stops a sandbox that has had no client, job or connection for a while. */
#pragma once

#include <glib.h>

/* Starts the wait anew. Call it whenever a use of the sandbox ends. */
void sbx_idle_restart(void);
