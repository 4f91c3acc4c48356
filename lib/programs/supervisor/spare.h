/* A supervisor that boots a VM before it has a sandbox. See state/pool-file.h. */
#pragma once

#include "vm/machine.h"

typedef struct {
    char *name; /* of the sandbox */
    int client;
    SbxMachine *machine;
    int control; /* where init's greeting waits */
    char *kernel;
} SbxSpareVm;

/* Answers `starter`, which it closes, and returns once a start has claimed it. By then it has that
 * start's environment. FALSE if its VM has ended first. */
gboolean sbx_spare_await_claim(const SbxPaths *paths, SbxAccel accel, int starter,
                               SbxSpareVm *claim);
