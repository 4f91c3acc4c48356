/* When the host moves a shared folder, its mount in a process sandbox can move along. Rules, the
 * history and held files go on using the path that the folder had at the start. */
#pragma once

#include <glib.h>

/* Call this before each command, since the jail has its mounts by then. */
void sbx_moves_watch(void);

/* Turns a path as the jail has it now into the one that it had at the start. */
void sbx_moves_reverse(GString *path);
/* The other way round. */
char *sbx_moves_follow(const char *path);
