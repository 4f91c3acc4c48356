/* Where the host keeps QEMU, its firmware, and libvirt's driver for it. */
#pragma once

#include <glib.h>

/* Each error names the package to install. */
char *sbx_qemu_find_emulator(GError **error);
char *sbx_qemu_find_driver(GError **error);
/* Only a PC has one. */
char *sbx_qemu_find_firmware(GError **error);
