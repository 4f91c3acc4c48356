/* A command is what a caller wants to run, before it has a process. */
#pragma once

#include <sandbox/command.h>

#include "ipc/message.h"
#include "oci/image.h"
#include "state/record.h"

typedef enum {
    SBX_JOB_DETACHED = 1,
    SBX_JOB_ATTACHED,
} SbxJobMode;

struct SbxCommand {
    GPtrArray *argv;
    gboolean for_agent;
    SbxSessionVerb session; /* or 0 */
    char *prompt;
    char *session_id;
    GPtrArray *variables;
    char *workdir;
    char *user;
    gboolean merges_output;
    gboolean terminal;
    gboolean may_suspend;
    guint16 rows;
    guint16 columns;
    SbxJobMode job;  /* or 0 */
    gboolean action; /* the arguments are for init itself: see init/actions.c */
    /* For `verify`: the arguments are probes, and this NAME=VALUE counts as the caller's own. */
    gboolean probes;
    const char *planted;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxCommand, sbx_command_free)

/* The "exec" message. `image` is NULL for a process sandbox. Every way of running a command comes
 * through here, so all get the same environment. */
SbxMessage *sbx_command_build_request(const SbxCommand *command, const SbxRecord *record,
                                      const SbxImage *image, const GPtrArray *secrets,
                                      GError **error);

/* This is in agent.c. It returns the arguments that the command runs. */
GPtrArray *sbx_command_build_argv(const SbxCommand *command, const SbxRecord *record,
                                  const SbxImage *image, GError **error);
