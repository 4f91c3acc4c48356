/* The threads that do the file server's tasks and answer its questions (ipc/share.h). */
#pragma once

#include <glib.h>

/* `root` is the share's, and is borrowed for good. */
gboolean sbx_share_tasks_start(int root, GError **error);
