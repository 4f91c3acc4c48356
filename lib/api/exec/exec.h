/* Running a command: all that is checked and gathered before the supervisor is asked. */
#pragma once

#include <glib.h>
#include <sandbox/sandbox.h>

/* As sbx_sandbox_exec(). `error` is not NULL. */
SbxProcess *sbx_process_start(SbxSandbox *sandbox, const SbxCommand *command, SbxCancel *cancel,
                              GError **error);
