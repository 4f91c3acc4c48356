/* The libvirt domain. Pure. Its paths are those inside the jail, so no user's text is in it. */
#pragma once

#include "base/arch.h"
#include "ipc/vmm.h"

#include <glib.h>

typedef enum {
    SBX_ACCEL_TCG,
    SBX_ACCEL_KVM,
} SbxAccel;

const char *sbx_accel_name(SbxAccel accel);

typedef struct {
    char *serial;
    GPtrArray *files;     /* on the host: its layers, from the bottom up */
    gboolean is_writable; /* qcow2, of which only the top layer is written; or else one raw file */
} SbxDisk;

/* An array of SbxDisk pointers. */
GPtrArray *sbx_disks_new(void);
void sbx_disks_add(GPtrArray *disks, const char *serial, const char *const *files,
                   gboolean is_writable);

/* Where a layer is in the jail. */
char *sbx_disk_dup_place(const SbxDisk *disk, guint level);

typedef struct {
    SbxAccel accel;
    guint cpus;
    guint64 memory_mib;
    gboolean bare;     /* no network and no share, for a probe */
    gboolean is_spare; /* its disks come later */
    gboolean nests;    /* the guest may run VMs of its own */
    GPtrArray *disks;  /* may be NULL */
} SbxDomain;

#define SBX_DATA_DISKS_MAX 16

/* What the host runs a domain with. */
typedef struct {
    const SbxArch *arch;
    const char *emulator;
    const char *firmware;    /* of a PC */
    gboolean has_huge_pages; /* SBX_VM_MEMORY is a file system that gives them */
} SbxHypervisor;

char *sbx_domain_print(const SbxDomain *domain, const SbxHypervisor *host);

/* Prints one disk's XML, for adding the disk to a spare. */
char *sbx_domain_print_disk(const GPtrArray *disks, guint index);
