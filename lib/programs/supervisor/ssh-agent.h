/* Forwards the user's SSH agent. */
#pragma once

#include "ipc/message.h"

/* A client has told where the agent is now. `path` may be empty. */
void sbx_ssh_agent_locate(const char *path);
/* Once the sandbox runs: says that the agent is forwarded, if that is news. */
void sbx_ssh_agent_announce(void);
gboolean sbx_ssh_agent_is_at(const char *path);
/* The socket's path for commands, or NULL if nothing is forwarded. */
char *sbx_ssh_agent_dup_socket(void);
/* A connection to the filter, or -1. */
int sbx_ssh_agent_connect(void);
