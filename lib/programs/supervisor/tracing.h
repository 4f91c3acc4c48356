/* Sends the supervisor's trace to the clients that ask for it. The first client can ask only once
 * the start is under way, so the lines until then are kept for it. */
#pragma once

#include "ipc/link.h"

void sbx_tracing_begin(void);
/* Call it for each request, with whether that asks for the trace, and with FALSE at the end. */
void sbx_tracing_set(SbxLink *client, gboolean is_wanted);
