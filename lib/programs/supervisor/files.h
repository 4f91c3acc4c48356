/* Applies the file policy, and keeps it applied while files come and go. */
#pragma once

#include "jail/bwrap.h"
#include "workspace/scan.h"

/* The scan also names the rules that are not enforced. */
gboolean sbx_files_scan(GError **error);
const SbxScan *sbx_files_get_scan(void);

/* Mounts the view, and then `extras` if given, and keeps watch from then on. */
gboolean sbx_files_mount(const SbxJail *jail, const char *root, const SbxView *extras,
                         GError **error);

/* A shared folder whose path now leads to another folder than the one that is mounted, or NULL. */
const char *sbx_files_find_replaced(void);

/* Before a command starts, so that it sees what the host has changed. If no other runs, this also
 * covers what could not be covered under a command's feet. */
void sbx_files_catch_up(gboolean is_idle);

/* Call this at a command's end. It tells the running commands' clients of all paths that have
 * appeared. */
void sbx_files_sum_up(gboolean is_last);

/* Tells the remaining clients of those paths, once the jail has ended. */
void sbx_files_finish(void);
