/* The broker of a process sandbox.
 *
 * The sandbox has its shared folders read-only, so reading costs nothing. seccomp hands each call
 * that could change a file to the broker, which copies the arguments once, decides, and makes the
 * change itself on the host. Any other call may be left to the kernel: whatever the caller does to
 * its memory meanwhile, the kernel refuses it in a shared folder. */
#pragma once

#include <glib.h>

/* Sends init the filter, and returns the listener that init sends back, or -1. */
int sbx_broker_start(int init);
/* Serves one call. Returns FALSE if there will be no more. */
gboolean sbx_broker_serve(void);
