#include "kit/capabilities/all.h"

/* A VM has whole CPUs and MiB, and never fewer than were asked for. */
static gint64 get_cpus(const SbxCapabilityRequest *request)
{
    JsonNode *cpu = sbx_json_get(request->config, "cpu");
    double asked = cpu ? json_node_get_double(cpu) : 0;
    return (gint64)asked + ((double)(gint64)asked < asked);
}

static gint64 get_memory_mib(const SbxCapabilityRequest *request)
{
    gint64 bytes = sbx_config_get_size(request->config, "memory");
    return bytes > 0 ? (bytes + (1 << 20) - 1) >> 20 : 0;
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *value = g_strdup_printf("%ld %ld", get_cpus(request), get_memory_mib(request));
    sbx_claim(claims, SBX_CLAIM_KEY, value, "the resources");
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    if (get_cpus(request) > host->cpus)
        return g_strdup_printf("it needs %ld CPUs, and can have %u", get_cpus(request), host->cpus);
    if ((guint64)get_memory_mib(request) > host->memory_mib)
        return g_strdup_printf("it needs %ld MiB of memory, and can have %lu",
                               get_memory_mib(request), host->memory_mib);
    return NULL;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    plan->cpus = get_cpus(request);
    plan->memory_mib = get_memory_mib(request);
}

const SbxCapability sbx_resources_1 = {"resources@1", NULL, claim, .refuse = refuse,
                                       .apply = apply};
