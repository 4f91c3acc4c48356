#include "kit/capabilities/all.h"

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    return !sbx_kit_is(request->kit, "mixin") ||
           sbx_request_fail(request, NULL, error, "only a workload can ask for sbx@1");
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    return host->home ? NULL : g_strdup("the image must have a USER that its /etc/passwd lists");
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    plan->is_under_bash = TRUE;
}

const SbxCapability sbx_sbx_1 = {"sbx@1", check, .refuse = refuse, .apply = apply};
