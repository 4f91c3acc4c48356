/* The capabilities that we give, and what they share. */
#pragma once

#include "kit/capability.h"
#include "plan/plan.h"

extern const SbxCapability sbx_network_policy_1, sbx_network_policy_2, sbx_credential_1,
    sbx_ssh_agent_1, sbx_lifecycle_1, sbx_volume_1, sbx_host_mount_1, sbx_port_1, sbx_host_port_1,
    sbx_resources_1, sbx_privileged_1, sbx_dockerd_1, sbx_long_running_1, sbx_sbx_1,
    sbx_git_identity_1, sbx_agent_context_1, sbx_agent_context_2, sbx_agent_sessions_1,
    sbx_agent_sessions_2, sbx_agent_interactive_sessions_1, sbx_agent_skills_1, sbx_agent_skill_1;

gboolean sbx_requests_allow_domain(const GPtrArray *requests, SbxPhase phase, const char *domain);
char *sbx_refuse_mount_point(const SbxCapabilityRequest *request, const SbxKitHost *host);
gboolean sbx_sessions_check(const SbxCapabilityRequest *request, GError **error);
void sbx_sessions_apply(const SbxCapabilityRequest *request, SbxSessionCommands **commands);

/* `known` is what may be shown of the stored sign-in. */
char *sbx_credential_file_render(JsonObject *file, JsonObject *sign_in, JsonObject *known);

/* The two cannot be mixed, so it refuses the optional requests for one. That is @1 if every kit can
 * do without it. */
void sbx_agent_context_choose_version(const GPtrArray *requests);
#define SBX_OTHER_VERSION_CHOSEN "this sandbox uses the other version of agent-context"

/* Returns the step; or NULL if the plan has one, or `name` or `email` is NULL. */
SbxStep *sbx_plan_add_git_identity(SbxPlan *plan, const char *source, const char *name,
                                   const char *email);
