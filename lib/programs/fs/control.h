/* What the supervisor tells the file server. */
#pragma once

#include "ipc/message.h"

/* `fds` are the two descriptors that may have come with it. It sets those that it takes to -1. */
gboolean sbx_fs_control_serve(SbxMessage *message, int *fds, GError **error);
