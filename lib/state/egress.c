#include "state/egress.h"
#include "base/text.h"

SbxEgress sbx_egress_of_record(const SbxRecord *record, SbxPhase phase)
{
    return (SbxEgress){.options = record ? record->options : NULL,
                       .plan = record ? record->plan : NULL,
                       .phase = phase};
}

SbxEgress sbx_egress_of_options(const SbxOptions *options)
{
    return (SbxEgress){.options = options, .phase = SBX_PHASE_RUNTIME};
}

static gboolean is_on(const SbxOptions *options, int kind)
{
    return sbx_rules_find(options->rules, kind, "true") != NULL;
}

static gboolean is_strict(const SbxOptions *options)
{
    return is_on(options, SBX_SWITCH_STRICT_ALLOWLIST) ||
           is_on(options, SBX_SWITCH_MANAGED_DOMAINS_ONLY);
}

static SbxNetworkPolicy *assemble(const SbxOptions *options, const SbxPaths *paths, GError **error)
{
    if (!options)
        return sbx_network_policy_assemble(paths, NULL, SBX_INHERIT_ALL, error);
    SbxRuleSet own = sbx_options_get_rule_set(options);
    SbxInheritance inheritance = SBX_INHERIT_ALL;
    if (is_strict(options) || is_on(options, SBX_SWITCH_LISTED_HOSTS_ONLY))
        inheritance = SBX_INHERIT_DENIES;
    else if (options->kind == SBX_SANDBOX_WRAP)
        inheritance = SBX_INHERIT_RULES;
    return sbx_network_policy_assemble(paths, &own, inheritance, error);
}

/* Where the host has a closed list of allowed hosts, a kit adds nothing to it. */
static gboolean add_kit_rules(SbxNetworkPolicy *policy, SbxEgress egress, GError **error)
{
    const SbxNetworkGrant *grant = egress.plan ? egress.plan->network[egress.phase] : NULL;
    if (!grant)
        return TRUE;
    guint first = policy->rules->len;
    if (!sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_ALLOW, sbx_strv(grant->allow),
                                error))
        return FALSE;
    for (guint i = first; i < policy->rules->len; i++)
        g_array_index(policy->rules, SbxScopedRule, i).inactive =
            policy->admin_only || is_strict(egress.options);
    return sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_DENY, sbx_strv(grant->deny),
                                  error);
}

SbxNetworkPolicy *sbx_egress_build_policy(SbxEgress egress, const SbxPaths *paths, GError **error)
{
    g_autoptr(SbxNetworkPolicy) policy = assemble(egress.options, paths, error);
    if (!policy || !add_kit_rules(policy, egress, error))
        return NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(paths, NULL);
    if (!settings || sbx_egress_forwards_ssh_agent(egress, settings, policy))
        sbx_network_policy_shield_agent(policy);
    return g_steal_pointer(&policy);
}

gboolean sbx_egress_asks(SbxEgress egress, const SbxSettings *settings)
{
    const SbxOptions *options = egress.options;
    if (options && is_strict(options))
        return FALSE;
    if (options && options->mode)
        return options->mode == SBX_NETWORK_ASK;
    return sbx_settings_get_number(settings, SBX_SETTING_NETWORK_MODE) != 0;
}

static const SbxSshGrant *find_ssh_grant(SbxEgress egress)
{
    return egress.plan ? egress.plan->ssh_agent[egress.phase] : NULL;
}

gboolean sbx_egress_forwards_ssh_agent(SbxEgress egress, const SbxSettings *settings,
                                       const SbxNetworkPolicy *policy)
{
    const SbxOptions *options = egress.options;
    const SbxPlan *plan = egress.plan;
    gboolean is_default = sbx_settings_get_number(settings, SBX_SETTING_SSH_AGENT) != 0;
    if (options && options->ssh_agent == SBX_SSH_AGENT_OFF)
        return FALSE;
    if (egress.phase == SBX_PHASE_INSTALL)
        return find_ssh_grant(egress) != NULL;
    if (options && sbx_options_wants_ssh_agent(options))
        return TRUE;
    if (plan && (plan->is_restricted || plan->ssh_agent[SBX_PHASE_INSTALL] ||
                 plan->ssh_agent[SBX_PHASE_RUNTIME]))
        return is_default && find_ssh_grant(egress);
    if (options && sbx_options_is_throwaway(options))
        return FALSE;
    return is_default && !policy->failure && g_strcmp0(policy->preset, "locked-down") != 0;
}

SbxSshGrant sbx_egress_get_ssh_bounds(SbxEgress egress, const SbxSettings *settings)
{
    const SbxOptions *options = egress.options;
    const SbxSshGrant *grant = find_ssh_grant(egress);
    gboolean user_has_chosen = options->ssh_logins->len + options->ssh_namespaces->len > 0 ||
                               (options->ssh_agent && egress.phase == SBX_PHASE_RUNTIME);
    gboolean follows_kit = grant && !grant->is_unrestricted && !user_has_chosen;
    return (SbxSshGrant){
        .is_unrestricted = (grant && grant->is_unrestricted) ||
                           sbx_settings_get_number(settings, SBX_SETTING_SSH_UNRESTRICTED),
        .logins = follows_kit ? grant->logins : options->ssh_logins,
        .namespaces = follows_kit ? grant->namespaces : options->ssh_namespaces,
    };
}

char *sbx_find_ssh_agent(const SbxSettings *settings)
{
    const char *path = sbx_settings_get(settings, SBX_SETTING_SSH_AGENT_SOCKET);
    path = *path ? path : g_getenv("SSH_AUTH_SOCK");
    return path && g_path_is_absolute(path) && g_file_test(path, G_FILE_TEST_EXISTS)
               ? g_strdup(path)
               : NULL;
}
