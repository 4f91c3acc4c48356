#include "policy/network.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "config/data.h"

enum {
    ID_LENGTH = 8,
    HTTPS_PORT = 443,
};

const char *sbx_origin_get_name(SbxOrigin origin)
{
    return (const char *[]){"administrator", "global", "sandbox", "kit", "preset"}[origin];
}

char *sbx_scoped_rule_dup_id(const SbxScopedRule *rule)
{
    g_autofree char *whole = g_strdup_printf("%s %d %s", sbx_origin_get_name(rule->origin),
                                             rule->effect, rule->match.text);
    char *id = g_compute_checksum_for_string(G_CHECKSUM_SHA256, whole, -1);
    id[ID_LENGTH] = '\0';
    return id;
}

static void clear_rule(void *rule)
{
    sbx_network_rule_clear(&((SbxScopedRule *)rule)->match);
}

SbxNetworkPolicy *sbx_network_policy_new(void)
{
    SbxNetworkPolicy *policy = g_new0(SbxNetworkPolicy, 1);
    policy->rules = g_array_new(FALSE, FALSE, sizeof(SbxScopedRule));
    g_array_set_clear_func(policy->rules, clear_rule);
    return policy;
}

void sbx_network_policy_free(SbxNetworkPolicy *policy)
{
    g_array_unref(policy->rules);
    g_free(policy->preset);
    g_free(policy->failure);
    g_free(policy);
}

gboolean sbx_network_policy_add(SbxNetworkPolicy *policy, SbxOrigin origin, SbxRuleEffect effect,
                                const char *const *rules, GError **error)
{
    for (; *rules; rules++) {
        SbxScopedRule rule = {.effect = effect, .origin = origin};
        if (!sbx_network_rule_parse(&rule.match, *rules, error)) {
            clear_rule(&rule);
            return FALSE;
        }
        g_array_append_val(policy->rules, rule);
    }
    return TRUE;
}

char *sbx_preset_resolve(const char *name, GError **error)
{
    g_autoptr(JsonObject) presets = sbx_json_parse(sbx_data_get_text("presets.json"), NULL);
    g_autoptr(GList) names = json_object_get_members(presets);
    g_autofree char *lower = g_ascii_strdown(name ? name : "", -1);
    for (GList *each = names; each; each = each->next) {
        JsonObject *preset = sbx_json_get_object(presets, each->data);
        if (name ? g_str_equal(lower, each->data) ||
                       g_strcmp0(lower, sbx_json_get_string(preset, "alias")) == 0
                 : sbx_json_get_bool(preset, "default", FALSE))
            return g_strdup(each->data);
    }
    g_autofree char *known = sbx_json_join_names(presets);
    sbx_error_set(error, SBX_ERROR_INVALID, "unknown preset '%s' (known: %s)", lower, known);
    return NULL;
}

void sbx_network_policy_add_preset(SbxNetworkPolicy *policy, const char *name)
{
    g_autoptr(JsonObject) preset = sbx_data_find("presets.json", name, "preset", NULL);
    g_autoptr(GPtrArray) rules = sbx_json_dup_strings(preset, "allow");
    g_autoptr(GPtrArray) domains = sbx_json_dup_strings(preset, "allow_with_apex");
    for (guint i = 0; domains && i < domains->len; i++)
        sbx_strings_add(rules, domains->pdata[i], strchr(domains->pdata[i], '.') + 1, NULL);
    guint first = policy->rules->len;
    policy->preset = g_strdup(name);
    if (rules)
        sbx_network_policy_add(policy, SBX_ORIGIN_PRESET, SBX_RULE_ALLOW, sbx_strv(rules), NULL);
    for (guint i = first; i < policy->rules->len; i++)
        g_array_index(policy->rules, SbxScopedRule, i).web_only =
            sbx_json_get_bool(preset, "web_only", FALSE);
}

void sbx_network_policy_shield_agent(SbxNetworkPolicy *policy)
{
    policy->shields_agent = TRUE;
    for (guint i = 0; i < policy->rules->len; i++) {
        SbxScopedRule *rule = &g_array_index(policy->rules, SbxScopedRule, i);
        rule->web_only |=
            rule->effect == SBX_RULE_ALLOW && rule->match.pattern.endpoint.port == HTTPS_PORT;
    }
}

/* The best rule of each kind that bears on a question. */
typedef struct {
    const SbxScopedRule *deny;
    const SbxScopedRule *allow;
    const SbxScopedRule *allow_address;
    const SbxScopedRule *http_deny; /* on this host, whatever the request */
    const SbxScopedRule *http_allow;
    const SbxScopedRule *deny_by_path; /* on this host and method */
    const SbxScopedRule *allow_by_path;
    const SbxScopedRule *request_allow;
} Found;

/* Rules are ranked by their content and not by their place, so that their order never changes which
 * one is named. */
static void keep_best(const SbxScopedRule **best, const SbxScopedRule *rule)
{
    const SbxScopedRule *old = *best;
    int order = !old                              ? -1
                : rule->web_only != old->web_only ? rule->web_only - old->web_only
                : rule->origin != old->origin     ? (int)rule->origin - (int)old->origin
                                                  : strcmp(rule->match.text, old->match.text);
    if (order < 0)
        *best = rule;
}

/* Servers differ on case, so a deny takes any and an allow only its own. */
static gboolean has_method(const SbxScopedRule *rule, const char *method)
{
    for (char **each = rule->match.methods; *each; each++)
        if (g_str_equal(*each, SBX_ANY_METHOD) ||
            (rule->effect == SBX_RULE_DENY ? g_ascii_strcasecmp : strcmp)(*each, method) == 0)
            return TRUE;
    return FALSE;
}

static void consider_http(Found *found, const SbxScopedRule *rule, const SbxPolicyQuery *query)
{
    gboolean denies = rule->effect == SBX_RULE_DENY;
    keep_best(denies ? &found->http_deny : &found->http_allow, rule);
    if (!query->method || !has_method(rule, query->method))
        return;
    gboolean any_path = g_str_equal(rule->match.path, SBX_ANY_PATH);
    if (!any_path)
        keep_best(denies ? &found->deny_by_path : &found->allow_by_path, rule);
    if (any_path || ((denies || !query->path->ambiguity) &&
                     sbx_url_path_matches(rule->match.path, query->path->decoded, denies)))
        keep_best(denies ? &found->deny : &found->request_allow, rule);
}

static void consider(Found *found, const SbxScopedRule *rule, const SbxPolicyQuery *query,
                     const SbxEndpoint *destination, gboolean is_alias)
{
    const SbxPattern *pattern = &rule->match.pattern;
    gboolean denies = rule->effect == SBX_RULE_DENY;
    /* A kit cannot open the host, or the network around it. */
    gboolean is_kits_wish = !denies && rule->origin == SBX_ORIGIN_KIT;
    if (is_kits_wish && is_alias)
        return;
    if (!is_kits_wish && query->address && pattern->kind == SBX_MATCH_NETWORK &&
        sbx_pattern_matches(pattern, query->address))
        keep_best(denies ? &found->deny : &found->allow_address, rule);
    /* No wildcard opens the host's own ports. */
    if (!sbx_pattern_matches(pattern, destination) ||
        (is_alias && !denies && pattern->kind != SBX_MATCH_NAME))
        return;
    if (rule->match.methods)
        consider_http(found, rule, query);
    else
        keep_best(denies ? &found->deny : &found->allow, rule);
}

static gboolean is_internal(const SbxPolicyQuery *query, gboolean is_alias)
{
    if (!query->address || query->role == SBX_ADDRESS_ROUTED || is_alias)
        return FALSE;
    return query->role == SBX_ADDRESS_OF_HOST || !sbx_address_is_public(&query->address->address);
}

SbxDecision sbx_network_policy_decide(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query)
{
    SbxEndpoint destination = *query->destination;
    gboolean is_alias = sbx_endpoint_is_host_alias(&destination);
    if (is_alias)
        g_strlcpy(destination.host, "localhost", sizeof destination.host);
    Found found = {0};
    for (guint i = 0; i < policy->rules->len; i++) {
        const SbxScopedRule *rule = &g_array_index(policy->rules, SbxScopedRule, i);
        if (!rule->inactive && !(policy->admin_only && rule->effect == SBX_RULE_ALLOW &&
                                 rule->origin != SBX_ORIGIN_ADMINISTRATOR))
            consider(&found, rule, query, &destination, is_alias);
    }
    gboolean approved = query->approved && !policy->admin_only;
    gboolean whole_host = found.allow || approved;
    if (found.deny)
        return (SbxDecision){SBX_VERDICT_DENIED, found.deny};
    if (policy->failure || (!whole_host && !found.http_allow))
        return (SbxDecision){SBX_VERDICT_UNLISTED};
    if (is_internal(query, is_alias) && !found.allow_address)
        return (SbxDecision){SBX_VERDICT_INTERNAL};

    const SbxScopedRule *path_rule = found.deny_by_path ? found.deny_by_path
                                     : whole_host       ? NULL
                                                        : found.allow_by_path;
    SbxDecision decision = {SBX_VERDICT_ALLOWED, whole_host ? found.allow : found.http_allow,
                            .inspect = found.http_deny || !whole_host,
                            .by_path = path_rule != NULL};
    gboolean opens_any_tcp =
        (found.allow && !found.allow->web_only) ||
        (approved && !(policy->shields_agent && destination.port == HTTPS_PORT));
    decision.web_only = decision.inspect || !opens_any_tcp;
    if (query->is_opaque && decision.web_only)
        return (SbxDecision){SBX_VERDICT_OPAQUE, found.http_deny ? found.http_deny : decision.rule};
    if (path_rule && query->path && query->path->ambiguity &&
        (found.deny_by_path || !found.request_allow))
        return (SbxDecision){SBX_VERDICT_AMBIGUOUS, path_rule};
    if (query->method && !whole_host) {
        decision.verdict = found.request_allow ? SBX_VERDICT_ALLOWED : SBX_VERDICT_UNLISTED;
        decision.rule = found.request_allow;
    }
    return decision;
}

gboolean sbx_decision_is_open(const SbxNetworkPolicy *policy, SbxDecision decision)
{
    return decision.verdict == SBX_VERDICT_UNLISTED && !decision.inspect && !policy->admin_only &&
           !policy->failure;
}

gboolean sbx_network_policy_closes_host_port(const SbxNetworkPolicy *policy, guint16 port)
{
    SbxEndpoint name;
    SbxEndpoint address;
    sbx_endpoint_init(&name, "host.sbx.internal", port, NULL);
    sbx_endpoint_init(&address, "127.0.0.1", port, NULL);
    SbxPolicyQuery query = {&name, &address, .approved = TRUE, .is_opaque = TRUE};
    SbxDecision decision = sbx_network_policy_decide(policy, &query);
    return decision.verdict != SBX_VERDICT_ALLOWED &&
           (decision.verdict != SBX_VERDICT_OPAQUE || decision.rule);
}
