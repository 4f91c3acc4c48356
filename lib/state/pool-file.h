/* pool.json describes the spares that the user wants. A spare is a supervisor that has booted a VM
 * and has no sandbox yet. It has a folder of its own beside that file, holds that folder's run
 * lock, and listens once its VM has booted. */
#pragma once

#include <glib.h>

#include "base/paths.h"

/* In place of a sandbox's name, among a supervisor's arguments. */
#define SBX_SPARE_ARGUMENT "--spare"

/* The variable that tells a spare its folder. */
#define SBX_SPARE_FOLDER_VARIABLE "SPARE_FOLDER"

typedef struct {
    guint size;
    guint cpus;
    guint64 memory_mib;
    char *kernel;
    char *accel;
    gboolean nests;
    char *shape; /* a digest of all that a spare has fixed; NULL if there is no pool */
    guint64 boot_ms;
} SbxPool;

/* With a NULL name, returns the pool's own folder. */
char *sbx_pool_dup_path(const SbxPaths *paths, const char *name);
/* Without a file, the pool has no shape and the size 0. */
SbxPool *sbx_pool_load(const SbxPaths *paths, GError **error);
/* A NULL `pool` removes the file. */
gboolean sbx_pool_save(const SbxPaths *paths, const SbxPool *pool, GError **error);
void sbx_pool_free(SbxPool *pool);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxPool, sbx_pool_free)
