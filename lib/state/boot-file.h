/* What a running VM was booted with, which can differ from one boot to the next. */
#pragma once

#include "config/json.h"
#include "vm/domain.h"

gboolean sbx_boot_file_write(const char *folder, SbxAccel accel, guint cpus, GError **error);

/* Returns an object with "accelerator" and "cpus", or NULL unless the sandbox is a running VM. The
 * supervisor must not call this. */
JsonObject *sbx_boot_file_read(const char *folder);
