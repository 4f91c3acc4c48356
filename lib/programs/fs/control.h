/* What the supervisor tells the file server. */
#pragma once

#include "ipc/message.h"

gboolean sbx_fs_control_serve(SbxMessage *message, GError **error);
