/* The file server's own seccomp filter, which allows only the system calls that it makes. */
#pragma once

#include <glib.h>

gboolean sbx_fs_confine(GError **error);
