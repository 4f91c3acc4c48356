/* From the initramfs to the sandbox's own root, and back down at the end. */
#pragma once

#include <glib.h>

/* Mounts /dev, /proc and /sys, and opens the port to the host. */
int sbx_boot_open_port(GError **error);

gboolean sbx_boot_load_modules(GError **error);

/* Lays the writable disk over the image and makes that the root. */
gboolean sbx_boot_switch_root(gboolean has_top, GError **error);

/* Flushes the disk and cuts the power. `flushed` is called before the cut. */
G_GNUC_NORETURN void sbx_boot_power_off(void (*flushed)(void));

/* Makes the mount point, too. */
gboolean sbx_mount(const char *source, const char *target, const char *type, unsigned long flags,
                   const char *options, GError **error);

/* Waits for the disk with that serial number. */
gboolean sbx_mount_disk(const char *serial, const char *target, const char *type,
                        unsigned long flags, const char *options, GError **error);
/* Our disks are sparse, so inode tables that were never written read as zeros already. */
#define SBX_EXT4_OPTIONS "noinit_itable,no_prefetch_block_bitmaps,discard"
