/* The kernel refuses to remove or rename a mount point. So that tools can treat a guest folder like
 * any other, init takes the calls that remove or rename folders, and makes those that concern a
 * guest folder itself. */
#pragma once

#include <glib.h>

gboolean sbx_guest_folder_calls_trap(GError **error);
