/* A spec's network rules, and how they join the shared ones. */
#include "base/error.h"
#include "base/text.h"
#include "state/spec.h"

bool sbx_spec_set_preset(SbxSpec *spec, const char *preset, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    char *name =
        sbx_check_given(preset, "the preset", error) ? sbx_preset_resolve(preset, error) : NULL;
    if (!name)
        return false;
    g_free(spec->preset);
    spec->preset = name;
    return true;
}

SbxRuleSet sbx_spec_get_rule_set(const SbxSpec *spec)
{
    return (SbxRuleSet){spec->preset, spec->allow, spec->deny};
}

bool sbx_spec_set_network_mode(SbxSpec *spec, SbxNetworkMode mode, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (mode != SBX_NETWORK_STRICT && mode != SBX_NETWORK_ASK)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown network mode %d", mode);
    spec->mode = mode;
    return true;
}

bool sbx_spec_add_network_rules(SbxSpec *spec, SbxRuleEffect effect, const char *patterns,
                                SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxRuleSet set = sbx_spec_get_rule_set(spec);
    return sbx_rule_set_add(&set, effect, patterns, error);
}

static gboolean is_on(const SbxSpec *spec, int kind)
{
    return sbx_rules_find(spec->rules, kind, "true") != NULL;
}

static gboolean is_strict(const SbxSpec *spec)
{
    return is_on(spec, SBX_SWITCH_STRICT_ALLOWLIST) || is_on(spec, SBX_SWITCH_MANAGED_DOMAINS_ONLY);
}

static SbxNetworkPolicy *assemble(const SbxSpec *spec, const SbxPaths *paths, GError **error)
{
    if (!spec)
        return sbx_network_policy_assemble(paths, NULL, SBX_INHERIT_ALL, error);
    SbxRuleSet own = sbx_spec_get_rule_set(spec);
    SbxInheritance inheritance = is_strict(spec) || is_on(spec, SBX_SWITCH_LISTED_HOSTS_ONLY)
                                     ? SBX_INHERIT_DENIES
                                 : spec->wraps && !spec->listen ? SBX_INHERIT_RULES
                                                                : SBX_INHERIT_ALL;
    return sbx_network_policy_assemble(paths, &own, inheritance, error);
}

/* Where the host has a closed list, a kit's wishes add nothing to it. */
static gboolean add_kit_rules(SbxNetworkPolicy *policy, const SbxSpec *spec, GError **error)
{
    JsonObject *lists = sbx_json_get_object(sbx_json_get_object(spec->plan, "network"),
                                            spec->is_installing ? "install" : "runtime");
    g_autoptr(GPtrArray) allow = sbx_json_dup_strings(lists, "allow");
    g_autoptr(GPtrArray) deny = sbx_json_dup_strings(lists, "deny");
    guint first = policy->rules->len;
    if (allow &&
        !sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_ALLOW, sbx_strv(allow), error))
        return FALSE;
    for (guint i = first; i < policy->rules->len; i++)
        g_array_index(policy->rules, SbxScopedRule, i).inactive =
            policy->admin_only || is_strict(spec);
    return !deny ||
           sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_DENY, sbx_strv(deny), error);
}

SbxNetworkPolicy *sbx_spec_build_network_policy(const SbxSpec *spec, const SbxPaths *paths,
                                                GError **error)
{
    SbxNetworkPolicy *policy = assemble(spec, paths, error);
    if (policy && spec && !add_kit_rules(policy, spec, error))
        g_clear_pointer(&policy, sbx_network_policy_free);
    g_autoptr(SbxSettings) settings = policy ? sbx_settings_load(paths, NULL) : NULL;
    if (policy && (!settings || sbx_spec_forwards_ssh_agent(spec, settings, policy)))
        sbx_network_policy_shield_agent(policy);
    return policy;
}

gboolean sbx_spec_asks(const SbxSpec *spec, const SbxSettings *settings)
{
    if (spec && is_strict(spec))
        return FALSE;
    return spec && spec->mode ? spec->mode == SBX_NETWORK_ASK
                              : sbx_settings_get_number(settings, SBX_SETTING_NETWORK_MODE) != 0;
}
