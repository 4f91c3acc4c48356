/* For the two programs that do a task in a jail's namespace. enter.c starts them. */
#pragma once

#include <glib.h>

enum {
    SBX_NSENTER_NAMESPACE_FD = 3,
    SBX_NSENTER_INPUT_FD = 4,
};

/* Gains every capability over the namespace. The jail's own processes have none. */
gboolean sbx_nsenter_join(GError **error);

/* Sends the error, or else "done" with the descriptors. */
G_GNUC_NORETURN void sbx_nsenter_answer(const GError *error, const int *fds, guint count);
