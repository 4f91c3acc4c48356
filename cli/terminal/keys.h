/* A terminal in raw mode raises no signal, and Ctrl-C and Ctrl-Z act on the command's own terminal.
 * A script around sbx must still get them, but only if the user typed them: a sandbox may not
 * signal programs of the host at will. */
#pragma once

#include "cli.h"

/* Call this before the terminal goes into raw mode. Returns a descriptor with all of standard
 * input. */
int keys_watch(void);

/* Whether the key for SIGINT or SIGTSTP has been typed since the last call. */
gboolean keys_take(int signal_number);
