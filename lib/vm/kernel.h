/* Guest kernels in the store, kept apart from images so that any image can boot. */
#pragma once

#include "base/wait.h"

/* Stores a distribution's kernel and returns its digest. `folder` holds kernel/vmlinuz,
 * kernel/modules/RELEASE and modules.tar, and takes drafts. */
char *sbx_kernel_import(const char *store, const char *folder, SbxWait wait, GError **error);

/* Returns the digest of the store's newest kernel, which is `digest` unless one is known to be
 * newer. NULL gives NULL. */
char *sbx_kernel_find_newest(const char *store, const char *digest);

/* As `uname -r` prints it. NULL for a kernel that the first release stored. */
char *sbx_kernel_read_release(const char *store, const char *digest);

/* The kernel as a file that boots without first decompressing itself. */
char *sbx_kernel_image_path(const char *store, const char *digest);

/* A squashfs image of all its modules. */
char *sbx_kernel_modules_path(const char *store, const char *digest);

/* An initramfs with this release's sbx-init and the modules that it needs to find its disks. */
GBytes *sbx_kernel_build_initramfs(const char *store, const char *digest, GError **error);
