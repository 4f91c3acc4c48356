/* The choice between KVM and TCG. /dev/kvm can open on a host where no kernel runs under it, so
 * only a real boot counts. The verdict is kept in the store until the host changes. */
#pragma once

#include "base/report.h"
#include "config/settings.h"
#include "vm/domain.h"

#define SBX_LIBVIRT_DRIVER_GLOB "/usr/lib/*/libvirt/connection-driver/libvirt_driver_qemu.so"

/* Why /dev/kvm does not open, or NULL. */
char *sbx_accel_device_problem(void);

/* Follows the setting vm.accel, and gets libvirt's notes on QEMU ready. */
gboolean sbx_accel_choose(const SbxPaths *paths, const SbxSettings *settings, const char *kernel,
                          const SbxReporter *reporter, SbxCancel *cancel, SbxAccel *accel,
                          GError **error);

/* Probes afresh and keeps the verdict. Sets `problem` to why KVM is of no use, or to NULL. */
gboolean sbx_accel_probe_kvm(const SbxPaths *paths, const char *kernel, SbxWait wait,
                             char **problem, GError **error);

/* The folder of libvirt's notes for this host. */
char *sbx_accel_capabilities_path(const SbxPaths *paths, SbxAccel accel);
