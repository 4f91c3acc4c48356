#include "kit/capabilities/all.h"

static gboolean check_among(const SbxCapabilityRequest *request, const GPtrArray *requests,
                            GError **error)
{
    JsonNode *own = sbx_json_get(request->config, "newSession");
    for (guint i = 0; own && i < requests->len; i++) {
        const SbxCapabilityRequest *other = requests->pdata[i];
        JsonNode *tail =
            sbx_request_is(other, "lifecycle@") ? sbx_json_get(other->config, "interactive") : NULL;
        if (tail && !json_node_equal(own, tail))
            return sbx_request_fail(request, "newSession", error,
                                    "it must equal lifecycle's interactive");
    }
    return TRUE;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    sbx_sessions_apply(request, &plan->interactive_sessions);
}

const SbxCapability sbx_agent_interactive_sessions_1 = {"agent-interactive-sessions@1",
                                                        sbx_sessions_check, sbx_claim_config,
                                                        check_among, .apply = apply};
