/* Starts a sandbox. The caller that finds no supervisor takes the folder's lock, and then claims a
 * spare from the pool or spawns a supervisor. Callers that come at the same time join that boot. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

#include "config/settings.h"
#include "ipc/channel.h"
#include "state/record.h"

/* Starts the sandbox if need be, and returns a connection once it takes commands. */
SbxChannel *sbx_sandbox_connect_started(const SbxSandbox *sandbox, const SbxRecord *record,
                                        const SbxSettings *settings, SbxCancel *cancel,
                                        GError **error);

/* Gives a notice if it runs without KVM. Each launch does that. */
void sbx_sandbox_tell_if_emulated(const SbxSandbox *sandbox);
