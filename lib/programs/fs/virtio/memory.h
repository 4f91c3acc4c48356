/* The guest's memory, as QEMU shares it. */
#pragma once

#include <glib.h>

enum {
    SBX_FS_REGIONS_MAX = 8
};

/* The fields are in vhost-user's order. */
typedef struct {
    guint64 guest_address;
    guint64 size;
    guint64 qemu_address;
    guint64 file_offset;
} SbxFsRegion;

gboolean sbx_fs_memory_add(const SbxFsRegion *region, int fd);
void sbx_fs_memory_clear(void);

/* Each returns NULL unless all the bytes lie in one region. The pointer is valid until the next
 * message from QEMU. */
void *sbx_fs_memory_at_guest(guint64 address, guint64 size);
void *sbx_fs_memory_at_qemu(guint64 address, guint64 size);
