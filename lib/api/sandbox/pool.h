/* The pool's side of a start. state/pool-file.h tells what a spare is. */
#pragma once

#include <sandbox/pool.h>

#include "client/handle.h"
#include "ipc/channel.h"
#include "vm/domain.h"

/* Hands the sandbox to a spare, with the supervisor's `environment`, and returns the connection to
 * that. NULL if there is none that fits. The caller holds the sandbox's lock. */
SbxChannel *sbx_pool_claim(const SbxSandbox *sandbox, const SbxRecord *record, SbxAccel accel,
                           const GPtrArray *environment, SbxWait wait, GError **error);

/* Boots spares until the pool is full again, if it is for sandboxes like this one. */
void sbx_pool_refill(const SbxClient *client, const SbxRecord *record, SbxAccel accel);
