#include "kit/capabilities/all.h"

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    json_object_set_boolean_member(surface, "privileged", TRUE);
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    plan->is_privileged = TRUE;
}

const SbxCapability sbx_privileged_1 = {"privileged@1", .describe = describe, .apply = apply};
