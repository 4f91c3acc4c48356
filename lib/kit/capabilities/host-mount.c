#include "kit/capabilities/all.h"

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim_storage(request, claims, NULL);
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    sbx_json_add_to_set(surface, "hostMountPaths", "%s",
                        sbx_json_get_string(request->config, "path"));
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    SbxHostMount mount = {.path = g_strdup(sbx_json_get_string(request->config, "path")),
                          .mode = sbx_config_get_mode(request->config),
                          .owner = g_strdup(request->kit->identity)};
    sbx_plan_append(plan->host_mounts, mount);
}

const SbxCapability sbx_host_mount_1 = {"host-mount@1",         NULL, claim, NULL, describe,
                                        sbx_refuse_mount_point, apply};
