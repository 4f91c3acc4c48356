/* Mounts a view in a jail. For sbx-mount, once it has joined the jail's user namespace. */
#pragma once

#include "jail/view.h"

/* Builds the view below `root`, and makes that read-only. */
gboolean sbx_mount_view(int namespace_fd, const char *root, const SbxView *view, GError **error);

/* Adds guards to a jail that is in use. Those that are in place are left alone. */
gboolean sbx_mount_more(int namespace_fd, const char *root, const SbxView *view, GError **error);

/* Adds, replaces and removes entries of its rebuilt folders. */
gboolean sbx_mount_refresh(int namespace_fd, const char *root, const SbxView *view, GError **error);

/* Takes a view away, which must not be at the top. */
gboolean sbx_mount_drop(int namespace_fd, const char *root, const SbxView *view, GError **error);

/* Mounts each entry's source, and nothing else. */
gboolean sbx_mount_lend(int namespace_fd, const char *root, const SbxView *view, GError **error);

/* Mounts a tmpfs with huge pages at `root`. */
gboolean sbx_mount_huge_pages(int namespace_fd, const char *root, const SbxView *view,
                              GError **error);

/* Shows held files in the place of the host's. */
gboolean sbx_mount_cover(int namespace_fd, const char *root, const SbxView *view, GError **error);
