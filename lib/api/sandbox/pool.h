/* The pool's side of a start. A spare is a supervisor that has no sandbox yet, in a folder of its
 * own below pool/. It holds that folder's run lock, and listens once its VM has booted. */
#pragma once

#include <sandbox/pool.h>

#include "client/handle.h"
#include "ipc/channel.h"
#include "vm/domain.h"

/* In place of a sandbox's name, among a supervisor's arguments. */
#define SBX_SPARE_ARGUMENT "--spare"

/* The uid and gid of the files that a spare shares. */
#define SBX_SPARE_OWNER 1000

/* Hands the sandbox to a spare, with the supervisor's `environment`, and returns the connection to
 * that. NULL if there is none that fits. The caller holds the sandbox's lock. */
SbxChannel *sbx_pool_claim(const SbxSandbox *sandbox, const SbxRecord *record, SbxAccel accel,
                           const GPtrArray *environment, SbxWait wait, GError **error);

/* Boots spares until the pool is full again, if it is for sandboxes like this one. */
void sbx_pool_refill(const SbxClient *client, const SbxRecord *record, SbxAccel accel);
