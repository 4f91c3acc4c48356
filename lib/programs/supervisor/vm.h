/* A VM's processes on the host, and what they say. */
#pragma once

#include "programs/supervisor/spare.h"

/* `spare` is NULL, or has the VM to use. */
gboolean sbx_vm_boot(SbxAccel accel, const SbxSpareVm *spare, GError **error);

/* Call this after the main loop. It adds the end of the logs to a failure. */
void sbx_vm_destroy(void);
