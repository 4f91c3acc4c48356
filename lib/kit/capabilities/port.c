#include "base/text.h"
#include "kit/capabilities/all.h"

static char *dup_key(const SbxCapabilityRequest *request)
{
    return g_strdup_printf("%ld/%s", sbx_json_get_int(request->config, "container", 0),
                           sbx_json_get_string_or(request->config, "transport", "tcp"));
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    g_autofree char *key = dup_key(request);
    const char *family = sbx_json_get_string_or(request->config, "family", NULL);
    sbx_claim(claims, SBX_CLAIM_KEY, "published", "the port %s", key);
    if (family)
        sbx_claim(claims, SBX_CLAIM_SHARED, family, "the family of the port %s", key);
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    g_autofree char *key = dup_key(request);
    sbx_json_add_to_set(surface, "ports", "%s", key);
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    g_autofree char *key = dup_key(request);
    return g_str_has_suffix(key, "udp") ? g_strdup("only TCP ports can be published") : NULL;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    g_autofree char *key = dup_key(request);
    if (!sbx_plan_find(plan->ports, key)) {
        SbxPublishedPort first = {.key = g_strdup(key),
                                  .inner = sbx_json_get_int(request->config, "container", 0)};
        sbx_plan_append(plan->ports, first);
    }
    /* Several kits may publish one port, and each may say a part of how. */
    SbxPublishedPort *port = sbx_plan_find(plan->ports, key);
    if (sbx_json_get(request->config, "family"))
        sbx_text_replace(&port->family, sbx_json_get_string(request->config, "family"));
    if (sbx_json_get(request->config, "name"))
        sbx_text_replace(&port->name, sbx_json_get_string(request->config, "name"));
}

const SbxCapability sbx_port_1 = {"port@1", NULL, claim, NULL, describe, refuse, apply};
