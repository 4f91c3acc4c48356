/* The supervisor's socket, and the requests that arrive on it. */
#pragma once

#include <glib.h>

/* Adds the client that started the supervisor, so that it hears of every failure, however early. */
void sbx_clients_add_first(int fd);

gboolean sbx_clients_listen(GError **error);

/* Tells every client how the sandbox ended. */
void sbx_clients_dismiss(void);
