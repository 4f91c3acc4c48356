/* How hosts differ: what their packages are called, and what their kernels are set to. */
#pragma once

#include <glib.h>

/* The command that installs what Debian calls `package`, with the host's own package manager. On an
 * unknown distribution it is a shell comment. */
char *sbx_host_advise_install(const char *package);

/* Fails with SBX_ERROR_HOST. The message is `problem` and then that command. */
gboolean sbx_host_fail_missing(const char *problem, const char *package, GError **error);

/* `name` is a path below /proc/sys. */
gboolean sbx_host_has_sysctl(const char *name, const char *value);

/* 1 or 2 under the Windows Subsystem for Linux, and 0 elsewhere. */
int sbx_host_get_wsl_version(void);
