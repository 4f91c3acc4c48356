/* The conversation with sbx-init, in a VM or in a jail: from its greeting to its last words. */
#pragma once

#include "ipc/message.h"

/* Finishes the host's side once init has greeted, and fills in the "configure" message. */
typedef gboolean (*SbxConfigureFunc)(SbxMessage *message, GError **error);

/* Takes `fd`. */
void sbx_guest_connect(int fd, SbxConfigureFunc configure);
