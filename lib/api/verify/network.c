/* The checks of network rules. Each goes through the sandbox's DNS and gateway to the proxy, which
 * answers with its decision and dials nobody. */
#include <string.h>

#include "api/verify/check.h"
#include "ipc/probe.h"
#include "policy/pattern.h"
#include "state/egress.h"

#define UNLISTED_HOST "unlisted.verify.invalid"

enum {
    USUAL_PORT = 443
};

static SbxRuleCheck *add_check(GPtrArray *checks, const char *kind, const char *value,
                               const char *source)
{
    g_autofree char *name = g_strconcat(kind, " ", value, NULL);
    SbxRuleCheck *check = sbx_rule_checks_add(checks, name, source);
    sbx_rule_check_control(check, SBX_PROBE_NETWORK, SBX_PROBE_CONTROL_HOST ":443",
                           g_strdup("the proxy answers for a control name"));
    return check;
}

static void choose_sample(const SbxPattern *pattern, SbxEndpoint *sample)
{
    guint16 port = pattern->endpoint.port ? pattern->endpoint.port : USUAL_PORT;
    *sample = pattern->endpoint;
    sample->port = port;
    if (pattern->kind == SBX_MATCH_NETWORK) {
        /* Nothing can be sent to the first address of 0.0.0.0/0. */
        gboolean all = sbx_address_is_ipv4(&sample->address) && sample->address.bytes[12] == 0 &&
                       pattern->bits == 96;
        if (all)
            sbx_endpoint_init(sample, "192.0.2.1", port, NULL);
    } else if (pattern->kind != SBX_MATCH_NAME) {
        g_autofree char *name = pattern->kind == SBX_MATCH_ANY
                                    ? g_strdup(UNLISTED_HOST)
                                    : g_strconcat("v.", sample->host, NULL);
        sbx_endpoint_init(sample, name, port, NULL);
    }
}

/* An address that a connection from inside never takes to the proxy. */
static gboolean stays_inside(const SbxEndpoint *sample)
{
    guint8 first = sample->address.bytes[12];
    return sample->is_address &&
           (!sbx_address_is_ipv4(&sample->address) || first == 0 || first == 127 || first >= 224);
}

static gboolean allows(const SbxNetworkPolicy *policy, const SbxEndpoint *sample,
                       const char *method, const char *target)
{
    g_auto(SbxUrlPath) path = {0};
    if (method)
        sbx_url_path_init(&path, target);
    SbxPolicyQuery question = {sample, sample->is_address ? sample : NULL, .method = method,
                               .path = method ? &path : NULL};
    return sbx_network_policy_decide(policy, &question).verdict == SBX_VERDICT_ALLOWED;
}

static void plan_rule(GPtrArray *checks, const SbxNetworkPolicy *policy, const SbxScopedRule *rule)
{
    const SbxNetworkRule *match = &rule->match;
    gboolean is_allow = rule->effect == SBX_RULE_ALLOW;
    SbxRuleCheck *check = add_check(checks, is_allow ? "allowNetwork" : "denyNetwork", match->text,
                                    sbx_origin_get_name(rule->origin));
    SbxEndpoint sample;
    choose_sample(&match->pattern, &sample);
    if (sbx_endpoint_is_host_alias(&sample))
        sbx_endpoint_init(&sample, "host.sbx.internal", sample.port, NULL);
    g_autofree char *destination = sbx_endpoint_print(&sample);
    if (stays_inside(&sample) || sample.port == 53) {
        sbx_rule_check_describe(check, "no connection from inside is addressed to %s", destination);
        return;
    }
    const char *method = !match->methods                                ? NULL
                         : g_str_equal(*match->methods, SBX_ANY_METHOD) ? "GET"
                                                                        : *match->methods;
    g_autofree char *path =
        method ? g_strdelimit(g_strdup(strrchr(match->text, ' ') + 1), "*", 'v') : NULL;
    g_autofree char *subject = g_strjoin(" ", destination, method, path, NULL);
    gboolean open = is_allow && allows(policy, &sample, method, path);
    sbx_rule_check_expect(check, SBX_PROBE_NETWORK, subject, open ? "yes" : "no");
    sbx_rule_check_describe(check, "%s is %s", subject,
                            open       ? "allowed"
                            : is_allow ? "refused, as a deny wins"
                                       : "refused");
}

gboolean sbx_rule_checks_plan_network(GPtrArray *checks, const SbxRecord *record,
                                      const SbxPaths *paths, GError **error)
{
    g_autoptr(SbxNetworkPolicy) policy =
        sbx_egress_build_policy(sbx_egress_of_record(record, SBX_PHASE_RUNTIME), paths, error);
    if (!policy)
        return FALSE;
    gboolean tried_preset = FALSE;
    for (guint i = 0; i < policy->rules->len; i++) {
        const SbxScopedRule *rule = &g_array_index(policy->rules, SbxScopedRule, i);
        /* One of a preset's many rules stands for all. */
        if (!rule->inactive && (rule->origin != SBX_ORIGIN_PRESET || !tried_preset))
            plan_rule(checks, policy, rule);
        tried_preset |= rule->origin == SBX_ORIGIN_PRESET;
    }
    SbxEndpoint other;
    sbx_endpoint_init(&other, UNLISTED_HOST, USUAL_PORT, NULL);
    if (allows(policy, &other, NULL, NULL))
        return TRUE;
    SbxRuleCheck *check = add_check(checks, "all other", "hosts", SBX_SOURCE_BUILT_IN);
    g_autofree char *destination = sbx_endpoint_print(&other);
    sbx_rule_check_expect(check, SBX_PROBE_NETWORK, destination, "no");
    sbx_rule_check_describe(check, "%s is refused", destination);
    return TRUE;
}
