/* One VM: sbx-vmm and QEMU in one jail, and the file server in another. */
#pragma once

#include "base/paths.h"
#include "ipc/channel.h"
#include "jail/enter.h"
#include "vm/domain.h"
#include "vm/share.h"

typedef struct {
    const SbxPaths *paths;
    SbxDomain domain;
    const char *kernel;  /* digest */
    const char *sockets; /* a private folder */
    const char *unclean; /* the place of a layer that was not shut down cleanly, or NULL */
} SbxMachineConfig;

/* The owner may take descriptors and the channel by leaving -1 or NULL. */
typedef struct {
    SbxJail *jail;
    SbxShare *share; /* NULL for a probe */
    SbxNetnsSockets netns;
    int vmm; /* sbx-vmm's messages: "started", "disk-full", "resumed", "switched", "error" */
    int control_listener; /* QEMU connects to each once */
    int console_listener;
} SbxMachine;

/* Returns as the boot begins. */
SbxMachine *sbx_machine_start(const SbxMachineConfig *config, SbxWait wait, GError **error);

/* Shows its jail the disks whose bit is set in `chosen`. */
gboolean sbx_machine_lend_disks(const SbxMachine *machine, const GPtrArray *disks, guint32 chosen,
                                gboolean tops_only, SbxWait wait, GError **error);

/* Cuts the power, and waits for every process to end. */
void sbx_machine_free(SbxMachine *machine);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxMachine, sbx_machine_free)

/* Has libvirt examine QEMU and leave its notes in `folder`. Boots that are given them start about
 * two seconds sooner. No guest runs here, so no guest can spoil them. */
gboolean sbx_machine_learn_capabilities(const SbxPaths *paths, SbxAccel accel, const char *folder,
                                        SbxWait wait, GError **error);
