/* What init does for the library: see init/actions.c. */
#pragma once

#include "client/handle.h"
#include "client/process.h"
#include "config/settings.h"
#include "ipc/tree.h"
#include "state/command.h"

/* Runs an action in the root folder, so it needs no workspace. */
gboolean sbx_action_perform(SbxSandbox *sandbox, const char *const *argv, SbxCancel *cancel,
                            GError **error);

/* Gives what the action sends to `sink`. */
gboolean sbx_action_take_tree(SbxSandbox *sandbox, const char *const *argv, SbxTreeSink *sink,
                              SbxCancel *cancel, GError **error);

/* Sends it `name` of `folder`. */
gboolean sbx_action_give_tree(SbxSandbox *sandbox, const char *const *argv, int folder,
                              const char *name, SbxCancel *cancel, GError **error);

/* Runs a command that says little, and returns its output. A failure quotes that. */
char *sbx_command_ask(SbxSandbox *sandbox, SbxCommand *command, const char *input,
                      SbxCancel *cancel, GError **error);
