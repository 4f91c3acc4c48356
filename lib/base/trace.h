/* The debug trace. Each line goes to the log handler, or without one, to standard error if
 * SBX_DEBUG is set. A line may name hosts, paths, programs and types of message. It must never
 * quote a value, a header, a query, a variable or a command's arguments, since those may be secret.
 */
#pragma once

#include <glib.h>

gboolean sbx_trace_is_on(void);
void sbx_trace(const char *format, ...) G_GNUC_PRINTF(1, 2);
