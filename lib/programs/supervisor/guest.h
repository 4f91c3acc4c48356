/* The conversation with sbx-init, in a VM or in a jail: from its greeting to its last words. */
#pragma once

#include "ipc/message.h"

/* Starts the clock on the boot. */
void sbx_guest_expect(void);

/* Finishes the host's side once init has greeted, and fills in the "configure" message. */
typedef gboolean (*SbxConfigureFunc)(SbxMessage *message, GError **error);

/* Takes `fd`. */
void sbx_guest_connect(int fd, SbxConfigureFunc configure);

/* Ends the supervisor: at once, or when the guest has shut down or run out of time. */
void sbx_guest_shut_down(gboolean cut_power);

/* What it ran in has ended. */
void sbx_guest_lost(void);

gboolean sbx_guest_has_flushed(void);
