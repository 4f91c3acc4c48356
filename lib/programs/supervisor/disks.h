/* A VM's disks, and switching them to new top layers while it runs: the guest freezes its file
 * systems, QEMU switches all disks at once, and the guest thaws. */
#pragma once

#include "base/wait.h"

enum {
    SBX_WRITABLE_DISK_INDEX = 1
};

/* Returns an array of SbxDisk, in the order in which init mounts them. It lasts as long as the
 * program. `data` is as in SbxMountPlan. */
GPtrArray *sbx_disks_plan(const GPtrArray *data, SbxWait wait, GError **error);

/* Switches the VM to the top layers that disks.json has now. The clients that wait for the switch
 * get an answer. */
gboolean sbx_switch_begin(GError **error);

/* What the guest and sbx-vmm answer. The problem is "" if there is none. */
void sbx_switch_take_frozen(const char *problem);
void sbx_switch_take_outcome(const char *problem);
