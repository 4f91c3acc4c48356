/* What forks, stops and boots need of snapshots. An entry is a snapshot's object in disks.json. */
#pragma once

#include "client/handle.h"
#include "vm/stack.h"

/* A snapshot set holds the lock on a VM's disks for the length of one call. */
typedef struct {
    SbxSandbox *sandbox;
    SbxRecord *record;
    SbxSettings *settings;
    SbxStacks *stacks;
    SbxWait wait;
    int lock;
} SbxSnapshotSet;

SbxSnapshotSet *sbx_snapshot_set_open(SbxSandbox *sandbox, SbxCancel *cancel, GError **error);
void sbx_snapshot_set_free(SbxSnapshotSet *snapshots);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSnapshotSet, sbx_snapshot_set_free)

/* Captures the disks, and returns an entry that has no name yet. */
JsonObject *sbx_snapshot_set_capture(SbxSnapshotSet *snapshots, GError **error);

/* Returns the entry, borrowed. A NULL `name` finds the newest. */
JsonObject *sbx_snapshot_set_find(const SbxSnapshotSet *snapshots, const char *name,
                                  GError **error);

/* Returns when it was taken, in Unix microseconds, or -1. A NULL `name` finds the newest. */
gint64 sbx_snapshots_find_time(SbxSandbox *sandbox, const char *name, GError **error);

/* Frees the room of removed snapshots, if the sandbox is stopped and nobody else is at it. */
void sbx_snapshots_tidy(SbxSandbox *sandbox, SbxCancel *cancel);
