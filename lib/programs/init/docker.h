/* The image's Docker Engine. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Listens on its socket, and starts it whenever a client comes and it is not running. */
gboolean sbx_docker_await_use(const char *search_path, GError **error);
void sbx_docker_reaped(pid_t pid);

/* For an action, which may block: starts it now, and returns once it answers. */
gboolean sbx_docker_start(GError **error);
