/* What may leave a sandbox: the hosts that it reaches, and what it may do with the SSH agent. The
 * answers come from its options, its kits' grants for the phase, the shared rules and the settings.
 * The supervisor that enforces them and the calls that explain them all ask here. */
#pragma once

#include <glib.h>

#include "base/paths.h"
#include "config/settings.h"
#include "plan/plan.h"
#include "policy/network.h"
#include "state/options.h"
#include "state/record.h"

/* All is borrowed. Without options it stands for the shared rules alone. */
typedef struct {
    const SbxOptions *options; /* or NULL */
    const SbxPlan *plan;       /* or NULL, before the sandbox exists */
    SbxPhase phase;
} SbxEgress;

/* `record` may be NULL. */
SbxEgress sbx_egress_of_record(const SbxRecord *record, SbxPhase phase);
SbxEgress sbx_egress_of_options(const SbxOptions *options);

SbxNetworkPolicy *sbx_egress_build_policy(SbxEgress egress, const SbxPaths *paths, GError **error);
/* Whether a host that no rule names is put to the user, and not refused. */
gboolean sbx_egress_asks(SbxEgress egress, const SbxSettings *settings);

gboolean sbx_egress_forwards_ssh_agent(SbxEgress egress, const SbxSettings *settings,
                                       const SbxNetworkPolicy *policy);
/* The logins and signatures that the agent serves. With neither, `is_unrestricted` chooses between
 * everything and the safe defaults. The lists are borrowed. */
SbxSshGrant sbx_egress_get_ssh_bounds(SbxEgress egress, const SbxSettings *settings);

/* Returns the socket of the caller's SSH agent, or NULL. */
char *sbx_find_ssh_agent(const SbxSettings *settings);
