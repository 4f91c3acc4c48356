#include "programs/fs/virtio/memory.h"

#include <sys/mman.h>
#include <sys/stat.h>

static struct {
    SbxFsRegion region;
    guint8 *mapping; /* The file is mapped from its start. */
} regions[SBX_FS_REGIONS_MAX];
static guint count;

gboolean sbx_fs_memory_add(const SbxFsRegion *region, int fd)
{
    struct stat file;
    guint64 end = 0;
    if (count == SBX_FS_REGIONS_MAX || fstat(fd, &file) < 0 ||
        !g_uint64_checked_add(&end, region->file_offset, region->size) ||
        end > (guint64)file.st_size)
        return FALSE;
    void *mapping = mmap(NULL, end, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    if (mapping == MAP_FAILED)
        return FALSE;
    madvise(mapping, end, MADV_DONTDUMP);
    regions[count].region = *region;
    regions[count++].mapping = mapping;
    return TRUE;
}

void sbx_fs_memory_clear(void)
{
    for (guint i = 0; i < count; i++)
        munmap(regions[i].mapping, regions[i].region.file_offset + regions[i].region.size);
    count = 0;
}

static void *find(guint64 address, guint64 size, gboolean is_qemus)
{
    for (guint i = 0; i < count; i++) {
        const SbxFsRegion *region = &regions[i].region;
        guint64 start = is_qemus ? region->qemu_address : region->guest_address;
        if (address >= start && size <= region->size && address - start <= region->size - size)
            return regions[i].mapping + region->file_offset + (address - start);
    }
    return NULL;
}

void *sbx_fs_memory_at_guest(guint64 address, guint64 size)
{
    return find(address, size, FALSE);
}

void *sbx_fs_memory_at_qemu(guint64 address, guint64 size)
{
    return find(address, size, TRUE);
}
