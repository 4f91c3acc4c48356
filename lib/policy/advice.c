/* Puts a decision into words. */
#include <string.h>

#include "policy/network.h"

enum {
    METHOD_SHOWN_MAX = 20,
    PATH_SHOWN_MAX = 300,
};

char *sbx_decision_explain(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query,
                           SbxDecision decision)
{
    const SbxScopedRule *rule = decision.rule;
    g_autofree char *named =
        rule ? g_strdup_printf("the %s rule '%s' (%s)",
                               rule->effect == SBX_RULE_DENY ? "deny" : "allow", rule->match.text,
                               sbx_origin_get_name(rule->origin))
             : NULL;
    switch (decision.verdict) {
    case SBX_VERDICT_ALLOWED:
        return named ? g_strconcat(named, " matches it", NULL) : g_strdup("it was approved");
    case SBX_VERDICT_DENIED:
        return g_strconcat(named, " matches it", NULL);
    case SBX_VERDICT_INTERNAL:
        return g_strdup("its address is private or the host's own, and no rule names that address");
    case SBX_VERDICT_OPAQUE:
        return g_strconcat("it is neither HTTP nor TLS, which ", named ? named : "its approval",
                           " needs", NULL);
    case SBX_VERDICT_AMBIGUOUS:
        return g_strdup_printf("its path has %s, so it cannot be checked against %s",
                               query->path->ambiguity, named);
    default:
        if (policy->failure)
            return g_strconcat("the rules cannot be read: ", policy->failure, NULL);
        return g_strdup(policy->admin_only ? "no rule of the administrator's allows it, and the "
                                             "administrator has turned other allow rules off"
                                           : "no rule allows it");
    }
}

/* The parts of the rule that would allow it: a host, or a method, a host and a path. */
static char **find_needed(const SbxPolicyQuery *query, SbxDecision decision)
{
    SbxEndpoint needed =
        decision.verdict == SBX_VERDICT_INTERNAL ? *query->address : *query->destination;
    if (sbx_endpoint_is_host_alias(&needed))
        g_strlcpy(needed.host, "localhost", sizeof needed.host);
    /* While the SSH agent is forwarded, a rule on that port alone lets only HTTP and TLS pass. */
    if (decision.verdict == SBX_VERDICT_OPAQUE && needed.port == 443)
        needed.port = 0;
    g_autofree char *host = sbx_endpoint_print(&needed);
    if (!decision.inspect || !query->method || query->path->ambiguity)
        return g_strdupv((char *[]){host, NULL});
    /* Both come from the sandbox, and the advice may be pasted into a shell. */
    g_autofree char *method = g_uri_escape_string(query->method, NULL, FALSE);
    g_autofree char *path = g_uri_escape_string(query->path->decoded, "/@:,+=", FALSE);
    method[strnlen(method, METHOD_SHOWN_MAX)] = '\0';
    path[strnlen(path, PATH_SHOWN_MAX)] = '\0';
    return g_strdupv((char *[]){method, host, path, NULL});
}

char *sbx_decision_dup_needed_rule(const SbxPolicyQuery *query, SbxDecision decision)
{
    g_auto(GStrv) needed = find_needed(query, decision);
    return g_strjoinv(" ", needed);
}

char *sbx_decision_advise(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query,
                          SbxDecision decision, const char *sandbox)
{
    const SbxScopedRule *rule = decision.rule;
    g_autofree char *scope = sandbox ? g_strconcat(" --sandbox ", sandbox, NULL) : g_strdup("");
    if (decision.verdict == SBX_VERDICT_ALLOWED || policy->failure)
        return NULL;
    if (rule && rule->effect == SBX_RULE_DENY) {
        g_autofree char *id = sbx_scoped_rule_dup_id(rule);
        gboolean is_global = rule->origin == SBX_ORIGIN_GLOBAL;
        return is_global || (rule->origin == SBX_ORIGIN_SANDBOX && sandbox)
                   ? g_strdup_printf("policy rm network%s --id %s", is_global ? "" : scope, id)
                   : NULL;
    }
    if (policy->admin_only)
        return NULL;
    g_auto(GStrv) needed = find_needed(query, decision);
    return needed[1] ? g_strdup_printf("policy allow network%s '%s' --method %s --path '%s'", scope,
                                       needed[1], needed[0], needed[2])
                     : g_strdup_printf("policy allow network%s '%s'", scope, needed[0]);
}
