/* Answers a VM's file server, which asks before each change. */
#pragma once

#include <glib.h>

/* Serves one question. Returns FALSE if the server has gone. */
gboolean sbx_file_server_serve(int socket);
/* Whether the server may still be making the last change that it asked about. */
gboolean sbx_file_server_is_busy(void);
