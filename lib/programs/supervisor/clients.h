/* The supervisor's socket, and the requests that arrive on it. */
#pragma once

#include <glib.h>

/* The client that started the supervisor. It hears of any failure from the first moment on. */
void sbx_clients_add_first(int fd);

gboolean sbx_clients_listen(GError **error);

/* Answers those who wait for each. */
void sbx_clients_announce_ready(void);
void sbx_clients_announce_pong(void);
void sbx_clients_announce_switch(const GError *failure);

/* Starts the wait after which an unused sandbox stops. */
void sbx_clients_await_use(void);

/* For the log and every client: at the start or the end, when no command runs. */
void sbx_clients_notify(const char *text);

/* Tells every client how the sandbox ended. */
void sbx_clients_dismiss(void);
