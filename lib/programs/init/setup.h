/* Makes the booted guest this sandbox: its name, network, trust and shared folders. */
#pragma once

#include "ipc/message.h"

/* `settings` is the host's "configure" message. */
gboolean sbx_setup_apply(SbxMessage *settings, GError **error);
