#include "base/text.h"
#include "kit/capabilities/all.h"

static gboolean is_unrestricted(const SbxCapabilityRequest *request)
{
    return sbx_json_get_bool(request->config, "unrestricted", TRUE);
}

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    gboolean has_bounds =
        sbx_json_get(request->config, "sign") || sbx_json_get(request->config, "authenticate");
    return has_bounds != is_unrestricted(request) ||
           sbx_request_fail(request, NULL, error,
                            "sign or authenticate goes with unrestricted: false");
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++)
        if (sbx_request_has_phase(request, phase))
            sbx_claim(claims, SBX_CLAIM_KEY, "", "the %s SSH agent", sbx_phase_get_name(phase));
}

static const char *const bounds[] = {"sign", "authenticate", NULL};

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    const char *name = NULL;
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++) {
        if (!sbx_request_has_phase(request, phase))
            continue;
        if (is_unrestricted(request))
            sbx_json_add_to_set(surface, "sshAgent", "%s", sbx_phase_get_name(phase));
        for (const char *const *bound = bounds; *bound; bound++)
            for (guint i = 0; (name = sbx_json_string_at(request->config, *bound, i)); i++)
                sbx_json_add_to_set(surface, "sshAgent", "%s %s %s", sbx_phase_get_name(phase),
                                    *bound, name);
    }
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    return g_strdup(host->ssh_refusal);
}

static void add_bounds(GPtrArray *list, const SbxCapabilityRequest *request, const char *key)
{
    const char *name = NULL;
    for (guint i = 0; (name = sbx_json_string_at(request->config, key, i)); i++)
        sbx_strings_add_sorted(list, name);
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++) {
        if (!sbx_request_has_phase(request, phase))
            continue;
        if (!plan->ssh_agent[phase]) {
            SbxSshGrant empty = {.logins = sbx_strings_new(), .namespaces = sbx_strings_new()};
            plan->ssh_agent[phase] = g_memdup2(&empty, sizeof empty);
        }
        SbxSshGrant *grant = plan->ssh_agent[phase];
        grant->is_unrestricted |= is_unrestricted(request);
        add_bounds(grant->logins, request, "authenticate");
        add_bounds(grant->namespaces, request, "sign");
    }
}

const SbxCapability sbx_ssh_agent_1 = {"ssh-agent@1", check, claim, NULL, describe, refuse, apply};
