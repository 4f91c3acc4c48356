/* The guest's side of the share, which is one virtio-fs with the host's layout. */
#pragma once

#include <glib.h>
#include <sys/types.h>

/* Mounts it out of sight. Returns a descriptor of its root, which stays open, or -1. */
int sbx_share_connect(GError **error);

/* Returns once the guest sees all that the host has changed so far. Without a share, that is at
 * once. */
gboolean sbx_share_catch_up(GError **error);

/* Puts a shared path of the host at `target`, or takes it away again. */
gboolean sbx_share_bind(const char *host_path, const char *target, GError **error);
gboolean sbx_share_unbind(const char *target, GError **error);

gboolean sbx_share_has_device(dev_t device);

/* Makes the folders down to `path`. A new one has the owner of its parent, and everyone may pass
 * through each, even /root. Folders of the host are left as they are. */
gboolean sbx_make_mount_point(const char *path, GError **error);
