/* A sandbox's writable disk: a sparse qcow2 file that holds ext4. */
#pragma once

#include "base/wait.h"

gboolean sbx_disk_create(const char *path, guint64 size_mib, SbxWait wait, GError **error);

/* An empty layer to go on top of `below`. Its header does not name that. */
gboolean sbx_disk_create_layer(const char *path, const char *below, SbxWait wait, GError **error);
gboolean sbx_disk_layer_is_empty(const char *path);

/* Copies the last of `files` into the one before it, which changes nothing that the whole shows. It
 * runs in a jail, since a VM wrote them. */
gboolean sbx_disk_merge_top(const GPtrArray *files, SbxWait wait, GError **error);

/* Waits until no QEMU writes a layer. One that was killed takes a moment to let go. */
gboolean sbx_disk_wait_released(const GPtrArray *files, SbxWait wait, GError **error);
