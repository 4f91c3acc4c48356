/* Puts a process sandbox under its broker, which is sbx-keeper. */
#pragma once

#include "ipc/message.h"

/* Confines init and all that it starts, as the supervisor's "configure" says. */
gboolean sbx_broker_install(SbxMessage *settings, GError **error);

/* Call this before a command, so that the broker has shown it its held files. */
void sbx_broker_catch_up(void);
