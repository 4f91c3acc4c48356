#include "ipc/guest.h"
#include "kit/capabilities/all.h"

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, "", "dockerd@1");
    sbx_claim(claims, SBX_CLAIM_SHARED, "engine", "the folder " SBX_DOCKER_FOLDER);
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    sbx_privileged_1.describe(request, surface);
    sbx_json_add_to_set(surface, "storagePaths", SBX_DOCKER_FOLDER);
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    g_autofree char *source = sbx_request_dup_source(request);
    sbx_privileged_1.apply(request, host, plan);
    plan->docker = SBX_DOCKER_GRANTED;
    if (sbx_json_get_bool(request->config, "autoStart", TRUE) &&
        plan->steps[SBX_STAGE_SERVICES]->len == 0)
        sbx_plan_add_action(plan, SBX_STAGE_SERVICES, source, "dockerd", NULL);
}

const SbxCapability sbx_dockerd_1 = {"dockerd@1", NULL, claim, NULL, describe, NULL, apply};
