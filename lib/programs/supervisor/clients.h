/* The supervisor's socket, and the requests that arrive on it. */
#pragma once

#include <glib.h>

/* The client that started the supervisor. It hears of any failure from the first moment on. */
void sbx_clients_add_first(int fd);

gboolean sbx_clients_listen(GError **error);

/* Tells every client how the sandbox ended. */
void sbx_clients_dismiss(void);
