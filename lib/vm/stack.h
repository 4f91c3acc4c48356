/* A sandbox's own disks, each a stack of qcow2 layers of which only the top one is written. A
 * snapshot names the lower layers, and a fork has hard links to them.
 *
 * disks.json lists them all, so replacing that one file commits any change. Until the first
 * snapshot or fork there is none, and a disk is one file. Whoever changes it holds the folder's
 * lock. A "set" is an object that has, for each disk, the names of its layers from the bottom up.
 */
#pragma once

#include "base/wait.h"
#include "config/json.h"

#define SBX_STACK_ROOT "disk"
#define SBX_STACK_DOCKER "docker"

enum {
    SBX_LAYERS_MAX = 100
};

typedef struct {
    char *folder;
    JsonObject *file; /* has "live", a set; and "snapshots", of which each has the set "disks" */
    JsonObject *live;
    gboolean is_stored;
} SbxStacks;

SbxStacks *sbx_stacks_load(const char *folder, GError **error);
/* Afterwards it deletes the layers that nothing names. */
gboolean sbx_stacks_save(SbxStacks *stacks, GError **error);
void sbx_stacks_free(SbxStacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxStacks, sbx_stacks_free)

/* The paths of a disk's layers; none if there is no such disk. */
GPtrArray *sbx_stacks_list_files(const SbxStacks *stacks, JsonObject *set, const char *disk);

gboolean sbx_stacks_wait_released(const SbxStacks *stacks, SbxWait wait, GError **error);

/* Replaces or adds a disk with an empty one, and saves. */
gboolean sbx_stacks_renew(SbxStacks *stacks, const char *disk, guint64 size_mib, SbxWait wait,
                          GError **error);

/* The live disks become empty layers on top of `set`. It does not save. */
gboolean sbx_stacks_build_on(SbxStacks *stacks, JsonObject *set, SbxWait wait, GError **error);

/* Saves new top layers, and returns the set below them. A VM that runs goes on writing that until
 * it is told to switch, which loses nothing, since an empty layer shows what is below it. */
JsonObject *sbx_stacks_cover(SbxStacks *stacks, gboolean is_in_use, SbxWait wait, GError **error);

/* Gives `stacks` hard links to a set of `source`. */
gboolean sbx_stacks_borrow(SbxStacks *stacks, const SbxStacks *source, JsonObject *set,
                           GError **error);

/* Merges the layers that no snapshot or fork keeps apart. No VM may have them open. */
gboolean sbx_stacks_merge(SbxStacks *stacks, SbxWait wait, GError **error);
