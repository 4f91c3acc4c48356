/* Joins each client's command to the guest: messages both ways, and three streams. */
#pragma once

#include "ipc/link.h"

typedef struct SbxRelayedCommand SbxRelayedCommand;

/* What the supervisor adds to a command's variables, or a proxy's clients': stand-ins for those
 * that `request` has masked, and the SSH agent's socket. */
GPtrArray *sbx_commands_list_variables(SbxMessage *request, GError **error);

/* `request` came from `client` with the streams' sockets. */
SbxRelayedCommand *sbx_commands_start(SbxLink *client, SbxMessage *request, GError **error);

/* Completes a client's request. */
gboolean sbx_commands_admit(SbxMessage *request, GError **error);
/* Runs a request that is complete. Takes the streams. */
SbxRelayedCommand *sbx_commands_run(SbxLink *client, SbxMessage *request, const int *streams);

/* Passes on a client's "signal" or "resize". */
void sbx_commands_pass_on(SbxRelayedCommand *command, SbxMessage *message);

/* Its client has gone. A command that still runs is hung up on. */
void sbx_commands_free(SbxRelayedCommand *command);

/* The guest's "started", "error" or "exit". Anything else is ignored. */
void sbx_commands_take_report(SbxMessage *message);
