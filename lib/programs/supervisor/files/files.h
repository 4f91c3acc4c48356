/* Applies the file policy, and keeps it applied while files come and go. */
#pragma once

#include "jail/bwrap.h"
#include "workspace/scan.h"

/* The scan also names the rules that open nothing. */
gboolean sbx_files_scan(GError **error);
const SbxScan *sbx_files_get_scan(void);

typedef gboolean (*SbxMountedFunc)(const SbxView *mounted, GError **error);

/* Mounts the view, and then `extras`, tells the keeper, and keeps watch from then on. `on_mounted`
 * may be NULL, and is told of each later mount. */
gboolean sbx_files_mount(const SbxJail *jail, const char *root, const SbxView *extras,
                         SbxMountedFunc on_mounted, GError **error);

/* Mounts the view for the record's present shared paths at another root, and keeps watch over that
 * one instead. After a failure it still keeps watch over the old one. */
gboolean sbx_files_mount_anew(const char *root, const SbxView *extras, GError **error);

/* A shared folder whose path now leads to another folder than the one that is mounted, or NULL. */
const char *sbx_files_find_replaced(void);
gboolean sbx_files_is_replaced(const char *path);

/* Before a command starts, so that it sees what the host has changed. */
void sbx_files_catch_up(void);
