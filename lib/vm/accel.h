/* The choice between KVM and emulation (TCG). */
#pragma once

#include "base/report.h"
#include "config/settings.h"
#include "vm/domain.h"

/* Follows the setting vm.accel, and gets libvirt's notes on QEMU ready. Each new reason for
 * emulation is reported once, with its remedy. */
gboolean sbx_accel_choose(const SbxPaths *paths, const SbxSettings *settings, const char *kernel,
                          const SbxReporter *reporter, SbxCancel *cancel, SbxAccel *accel,
                          GError **error);
