/* Running a command: all that is checked and gathered before the supervisor is asked. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* Does the work of sbx_sandbox_exec(). `error` must not be NULL. */
SbxProcess *sbx_process_start(SbxSandbox *sandbox, const SbxCommand *command, SbxCancel *cancel,
                              GError **error);
