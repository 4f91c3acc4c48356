/* What sbx-launcher agrees to start for a supervisor. */
#pragma once

#include <glib.h>

/* Fails unless the program is a helper of ours, and no variable could make it run other code. */
gboolean sbx_launch_check(const char *const *argv, const char *const *environment, GError **error);
