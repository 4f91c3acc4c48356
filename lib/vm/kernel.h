/* Guest kernels in the store, kept apart from images so that any image can boot. */
#pragma once

#include "base/wait.h"

/* Stores a distribution's kernel and returns its digest. `folder` holds kernel/vmlinuz,
 * kernel/modules/RELEASE and modules.tar, and takes drafts. */
char *sbx_kernel_import(const char *store, const char *folder, SbxWait wait, GError **error);

/* The kernel as an ELF file, which boots without first decompressing itself. */
char *sbx_kernel_image_path(const char *store, const char *digest);

/* A squashfs image of all its modules. */
char *sbx_kernel_modules_path(const char *store, const char *digest);

/* An initramfs with this release's sbx-init and the modules that it needs to find its disks. */
GBytes *sbx_kernel_build_initramfs(const char *store, const char *digest, GError **error);
