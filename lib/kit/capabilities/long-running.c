#include "kit/capabilities/all.h"

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    plan->is_long_running = TRUE;
}

const SbxCapability sbx_long_running_1 = {"long-running@1", .apply = apply};
