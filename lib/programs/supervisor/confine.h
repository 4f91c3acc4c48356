/* The supervisor gives up starting programs, and much else of the kernel. What it starts would
 * inherit those limits, so a small process of its own, sbx-launcher, starts its helpers for it. */
#pragma once

#include <glib.h>

/* Before any thread exists, and before any secret is in memory. */
gboolean sbx_launcher_fork(void);
void sbx_launcher_dismiss(void);

/* Once its jails are up, and before it reads anything untrusted. */
gboolean sbx_supervisor_confine(GError **error);
