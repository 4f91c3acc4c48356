/* The device's two virtqueues, in the split layout. */
#pragma once

#include <glib.h>

enum {
    SBX_FS_RING_FORGETS,
    SBX_FS_RING_REQUESTS,
    SBX_FS_RINGS,
    SBX_FS_RING_SIZE_MAX = 1024,
};

typedef struct {
    guint size;
    /* These are addresses in QEMU. */
    guint64 descriptors;
    guint64 available;
    guint64 used;
    guint16 next;
    int kick; /* It is -1 while the ring is stopped. */
    int call;
    gboolean is_disabled;
    guint unannounced;
} SbxFsRing;

extern SbxFsRing sbx_fs_rings[SBX_FS_RINGS];

/* A buffer is kept as the guest's address, which stays valid when QEMU maps the memory anew. */
typedef struct {
    guint64 address;
    guint32 size;
} SbxFsBuffer;

/* The buffers that the server reads come first. A malformed chain has no buffers. */
typedef struct {
    SbxFsRing *ring;
    guint16 head;
    guint readable;
    guint count;
    SbxFsBuffer *buffers;
} SbxFsChain;

gboolean sbx_fs_ring_has_work(const SbxFsRing *ring);

/* The chain's buffers are valid until the next call. */
gboolean sbx_fs_ring_pop(SbxFsRing *ring, SbxFsChain *chain);
void sbx_fs_ring_push(const SbxFsChain *chain, guint32 written);

/* Interrupts the guest, if anything was pushed since the last time. */
void sbx_fs_ring_announce(SbxFsRing *ring);

/* A server that polls spares the guest its kicks. */
void sbx_fs_ring_want_kicks(const SbxFsRing *ring, gboolean wanted);
