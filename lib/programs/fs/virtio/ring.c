#include "programs/fs/virtio/ring.h"

#include <linux/virtio_ring.h>
#include <sys/eventfd.h>

#include "base/reader.h"
#include "programs/fs/virtio/memory.h"

G_STATIC_ASSERT(G_BYTE_ORDER == G_LITTLE_ENDIAN);

SbxFsRing sbx_fs_rings[SBX_FS_RINGS] = {{.kick = -1, .call = -1}, {.kick = -1, .call = -1}};

static void *find_aligned(guint64 address, gsize size, gsize alignment)
{
    void *found = sbx_fs_memory_at_qemu(address, size);
    return (guintptr)found % alignment == 0 ? found : NULL;
}

static struct vring_avail *find_available(const SbxFsRing *ring)
{
    gsize size = sizeof(struct vring_avail) + ring->size * sizeof(guint16);
    return ring->size ? find_aligned(ring->available, size, VRING_AVAIL_ALIGN_SIZE) : NULL;
}

static struct vring_used *find_used(const SbxFsRing *ring)
{
    gsize size = sizeof(struct vring_used) + ring->size * sizeof(struct vring_used_elem);
    return ring->size ? find_aligned(ring->used, size, VRING_USED_ALIGN_SIZE) : NULL;
}

gboolean sbx_fs_ring_has_work(const SbxFsRing *ring)
{
    const struct vring_avail *available =
        ring->kick < 0 || ring->is_disabled ? NULL : find_available(ring);
    if (!available)
        return FALSE;
    /* A ring that claims more entries than it has room for is not served. */
    guint16 waiting = __atomic_load_n(&available->idx, __ATOMIC_ACQUIRE) - ring->next;
    return waiting > 0 && waiting <= ring->size;
}

static gboolean read_descriptor(SbxReader table, guint index, struct vring_desc *descriptor)
{
    return table.next && sbx_reader_take(&table, index * sizeof *descriptor) &&
           sbx_reader_copy(&table, descriptor, sizeof *descriptor);
}

static gboolean add_buffer(SbxFsChain *chain, const struct vring_desc *descriptor)
{
    gboolean is_readable = !(descriptor->flags & VRING_DESC_F_WRITE);
    /* The limit also ends a chain that loops. */
    if (chain->count == SBX_FS_RING_SIZE_MAX || (is_readable && chain->readable < chain->count) ||
        !sbx_fs_memory_at_guest(descriptor->addr, descriptor->len))
        return FALSE;
    chain->buffers[chain->count++] = (SbxFsBuffer){descriptor->addr, descriptor->len};
    chain->readable += is_readable;
    return TRUE;
}

static gboolean read_chain(SbxFsChain *chain)
{
    gsize size = chain->ring->size * sizeof(struct vring_desc);
    SbxReader table = {sbx_fs_memory_at_qemu(chain->ring->descriptors, size), size};
    gboolean is_indirect = FALSE;
    struct vring_desc descriptor;
    for (guint index = chain->head; read_descriptor(table, index, &descriptor);) {
        if (descriptor.flags & VRING_DESC_F_INDIRECT) {
            if (is_indirect)
                return FALSE;
            is_indirect = TRUE;
            table = (SbxReader){sbx_fs_memory_at_guest(descriptor.addr, descriptor.len),
                                descriptor.len};
            index = 0;
        } else if (!add_buffer(chain, &descriptor)) {
            return FALSE;
        } else if (descriptor.flags & VRING_DESC_F_NEXT) {
            index = descriptor.next;
        } else {
            return TRUE;
        }
    }
    return FALSE;
}

gboolean sbx_fs_ring_pop(SbxFsRing *ring, SbxFsChain *chain)
{
    static SbxFsBuffer buffers[SBX_FS_RING_SIZE_MAX];
    if (!sbx_fs_ring_has_work(ring))
        return FALSE;
    const guint16 *head = &find_available(ring)->ring[ring->next++ % ring->size];
    *chain = (SbxFsChain){ring, __atomic_load_n(head, __ATOMIC_RELAXED), .buffers = buffers};
    if (!read_chain(chain))
        chain->count = chain->readable = 0;
    return TRUE;
}

void sbx_fs_ring_push(const SbxFsChain *chain, guint32 written)
{
    struct vring_used *used = find_used(chain->ring);
    if (!used)
        return;
    guint16 index = __atomic_load_n(&used->idx, __ATOMIC_RELAXED);
    used->ring[index % chain->ring->size] = (struct vring_used_elem){chain->head, written};
    __atomic_store_n(&used->idx, index + 1, __ATOMIC_RELEASE);
    chain->ring->unannounced++;
}

void sbx_fs_ring_announce(SbxFsRing *ring)
{
    const struct vring_avail *available = ring->unannounced ? find_available(ring) : NULL;
    if (!available)
        return;
    ring->unannounced = 0;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
    if (!(__atomic_load_n(&available->flags, __ATOMIC_RELAXED) & VRING_AVAIL_F_NO_INTERRUPT))
        eventfd_write(ring->call, 1);
}

void sbx_fs_ring_want_kicks(const SbxFsRing *ring, gboolean wanted)
{
    struct vring_used *used = ring->kick < 0 ? NULL : find_used(ring);
    if (used)
        __atomic_store_n(&used->flags, wanted ? 0 : VRING_USED_F_NO_NOTIFY, __ATOMIC_RELAXED);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
