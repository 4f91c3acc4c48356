/* Keeps a process sandbox from the host's UNIX sockets.
 *
 * A read-only mount does not stop connect(), and a filter cannot read its path. So every connect()
 * is handed to a thread of ours, which copies the address, decides, and connects the caller's
 * socket itself. The call is never let through, since the caller could change its memory meanwhile.
 */
#pragma once

#include <glib.h>

/* Confines the calling thread and all that it starts, and takes its capabilities. `allowed` lists
 * sockets and folders of the host, and is taken. Returns a socket that gets the path of each
 * refusal as one packet. */
int sbx_broker_start(char **allowed, GError **error);
