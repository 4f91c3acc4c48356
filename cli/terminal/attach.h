/* Runs a command in a sandbox on our own standard streams. */
#pragma once

#include "cli.h"

extern const Option variable_options[];
extern const Option detach_key_options[];

typedef struct {
    gboolean input;
    gboolean terminal;

    gboolean undo; /* remove the sandbox if an option keeps the command from starting */
    gboolean as_job;
    gboolean detached; /* start the job, and print its ID */
} Attachment;

/* Obeys --timeout, and returns the status for sbx to exit with. */
int attach(Call *call, SbxSandbox *sandbox, SbxCommand *command, Attachment how);

/* A NULL `job` stands for the newest job that is running. */
int attach_to_job(Call *call, SbxSandbox *sandbox, const char *job);

/* Applies each -e and --env-file, in order, to whichever of the two is not NULL. */
gboolean apply_variables(const Call *call, SbxSpec *spec, SbxCommand *command, SbxError **error);

/* Applies -w and -u. */
gboolean apply_command_options(const Call *call, SbxCommand *command, SbxError **error);
