/* The commands that run for the host, from their start to their last byte of output. */
#pragma once

#include <sys/types.h>

#include "ipc/mux.h"

void sbx_commands_init(SbxLink *link, SbxMux *streams, gboolean owns_machine);

/* Takes "exec", "signal", "resize" and "hang-up", and ignores other messages. */
void sbx_commands_handle(SbxMessage *message);

/* For each child that has stopped or ended, whether or not it is a command. */
void sbx_commands_stopped(pid_t pid, int signal_number);
void sbx_commands_reaped(pid_t pid, int wait_status);

/* Before a shutdown: interactive shells ignore SIGTERM, but not this. */
void sbx_commands_hang_up_terminals(void);
