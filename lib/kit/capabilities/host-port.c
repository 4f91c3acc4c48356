#include "kit/capabilities/all.h"

static gint64 get_inner_port(const SbxCapabilityRequest *request)
{
    gint64 port = sbx_json_get_int(request->config, "container", 0);
    return port ? port : sbx_json_get_int(request->config, "host", 0);
}

static const char *get_transport(const SbxCapabilityRequest *request)
{
    return sbx_json_get_string_or(request->config, "transport", "tcp");
}

static char *dup_mapping(const SbxCapabilityRequest *request)
{
    return g_strdup_printf("%ld->%ld/%s/%s", sbx_json_get_int(request->config, "host", 0),
                           get_inner_port(request), get_transport(request),
                           sbx_json_get_string_or(request->config, "family", "ipv4"));
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *mapping = dup_mapping(request);
    sbx_claim(claims, SBX_CLAIM_KEY, mapping, "the port %ld/%s", get_inner_port(request),
              get_transport(request));
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    g_autofree char *mapping = dup_mapping(request);
    sbx_json_add_to_set(surface, "hostPorts", "%s", mapping);
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    if (!g_str_equal(get_transport(request), "tcp"))
        return g_strdup("only TCP ports can be relayed");
    return sbx_network_policy_closes_host_port(
               host->network, (guint16)sbx_json_get_int(request->config, "host", 0))
               ? g_strdup("your network rules deny that port of localhost")
               : NULL;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    g_autofree char *inner = g_strdup_printf("%ld", get_inner_port(request));
    if (sbx_plan_find(plan->host_ports, inner))
        return;
    SbxHostPort port = {.inner = g_steal_pointer(&inner),
                        .host = sbx_json_get_int(request->config, "host", 0),
                        .family = g_strdup(sbx_json_get_string(request->config, "family"))};
    sbx_plan_append(plan->host_ports, port);
}

const SbxCapability sbx_host_port_1 = {"host-port@1", NULL, claim, NULL, describe, refuse, apply};
