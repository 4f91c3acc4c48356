/* What is remembered about this host's QEMU, so that a boot need not find it out again. */
#pragma once

#include "base/paths.h"
#include "base/wait.h"
#include "vm/domain.h"

/* The path of an entry. Its folder changes with the kernel, the processor, QEMU and libvirt. */
char *sbx_host_cache_dup_path(const SbxPaths *paths, const char *name);

/* The folder of libvirt's notes on QEMU, which need not exist. */
char *sbx_capabilities_dup_path(const SbxPaths *paths, SbxAccel accel);
gboolean sbx_capabilities_ensure(const SbxPaths *paths, SbxAccel accel, SbxWait wait,
                                 GError **error);
/* For notes that libvirt no longer accepts. The next start takes new ones. */
void sbx_capabilities_forget(const SbxPaths *paths, SbxAccel accel);
