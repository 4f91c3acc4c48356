/* The variables that a command gets. */
#pragma once

#include "state/command.h"

/* `secrets` are those in force. `masked` gets the variables that the supervisor is to mask. */
GPtrArray *sbx_environment_build(const SbxCommand *command, const SbxRecord *record,
                                 const SbxImage *image, const GPtrArray *secrets,
                                 GPtrArray *masked);
/* Lists the variables that the rules mask, with their values from `given`, or else from the
 * caller's own environment. */
void sbx_environment_list_masked(const GPtrArray *rules, const GPtrArray *given, GPtrArray *masked);
void sbx_environment_add_secrets(GPtrArray *environment, const GPtrArray *secrets);

#define SBX_LOOPBACK_HOSTS "localhost,127.0.0.1,::1"

/* The variables that lead clients to the proxy at `address`, and to the roots in the file `bundle`.
 */
void sbx_environment_add_proxy(GPtrArray *environment, const char *address, const char *bypass,
                               const char *bundle);
