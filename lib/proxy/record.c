/* Tells the audit log, the user and the client of each decision. */
#include <string.h>

#include "base/text.h"
#include "proxy/proxy-private.h"

enum {
    PATH_SHOWN_MAX = 1024
};

static void record(SbxProxyServer *proxy, const SbxTarget *target, const SbxPolicyQuery *query,
                   const SbxScopedRule *rule, const char *handling, const char *reason)
{
    g_autofree char *host = sbx_endpoint_print(&target->destination);
    const char *clean = query->path ? query->path->clean : NULL;
    /* A query often holds a token, and so may a path's parameters. */
    g_autofree char *path =
        clean ? g_strndup(clean, MIN(strcspn(clean, "?;"), PATH_SHOWN_MAX)) : NULL;
    sbx_audit_add(proxy->owner.audit, query->method ? "request" : "connection", "decision",
                  reason ? "deny" : "allow", "host", host, "entry", target->entry, "handling",
                  handling, "address", target->has_address ? target->address.host : NULL, "method",
                  query->method, "path", path, "rule", rule ? rule->match.text : NULL, "source",
                  rule                          ? sbx_origin_get_name(rule->origin)
                  : target->approved && !reason ? "approval"
                                                : NULL,
                  "reason", reason, NULL);
}

void sbx_proxy_server_record_allowed(SbxProxyServer *proxy, const SbxTarget *target,
                                     const SbxPolicyQuery *query, SbxDecision decision,
                                     const char *handling)
{
    record(proxy, target, query, decision.rule, handling, NULL);
}

static char *announce(SbxProxyServer *proxy, const SbxTarget *target, const SbxPolicyQuery *query,
                      const char *explanation)
{
    g_autofree char *host = sbx_endpoint_print(&target->destination);
    g_autofree char *path = query->path ? sbx_text_line(query->path->decoded, 200) : NULL;
    g_autofree char *subject =
        query->method ? g_strdup_printf("%.20s %s%s", query->method, host, path) : g_strdup(host);
    g_autofree char *text = g_strdup_printf("blocked %s: %s", subject, explanation);
    proxy->owner.denied(subject, text);
    return g_strdup_printf("Blocked by network policy: %s: %s\n", subject, explanation);
}

char *sbx_proxy_server_record_refused(SbxProxyServer *proxy, const SbxTarget *target,
                                      const SbxPolicyQuery *query, const char *reason)
{
    record(proxy, target, query, NULL, NULL, reason);
    return announce(proxy, target, query, reason);
}

/* A throwaway sandbox is gone by the time that its advice is read. */
static char *advise(const SbxProxyServer *proxy, const SbxPolicyQuery *query, SbxDecision decision)
{
    static const char allow[] = "policy allow network ";
    g_autofree char *advice =
        sbx_decision_advise(proxy->policy, query, decision, proxy->owner.advice_scope);
    if (!advice)
        return g_strdup("");
    gboolean allows = g_str_has_prefix(advice, allow);
    g_autofree char *rule =
        allows && proxy->owner.made_by ? sbx_decision_dup_needed_rule(query, decision) : NULL;
    if (rule)
        return g_strdup_printf(". To allow it, run on the host: sbx %s --allow-network '%s' ...",
                               proxy->owner.made_by, rule);
    return g_strdup_printf(". To %s, run on the host: sbx %s",
                           allows ? "allow it" : "lift that rule", advice);
}

char *sbx_proxy_server_record_denied(SbxProxyServer *proxy, const SbxTarget *target,
                                     const SbxPolicyQuery *query, SbxDecision decision)
{
    /* A request that its host's rules refuse is told of as that host. */
    SbxPolicyQuery told = *query;
    if (!decision.inspect && !(decision.rule && decision.rule->match.methods))
        told = (SbxPolicyQuery){query->destination};
    g_autofree char *cause = sbx_decision_explain(proxy->policy, query, decision);
    gboolean unanswered = target->asked && decision.verdict == SBX_VERDICT_UNLISTED;
    g_autofree char *reason =
        g_strconcat(cause, unanswered ? ", and it was not approved" : "", NULL);
    g_autofree char *advice = advise(proxy, query, decision);
    g_autofree char *explanation = g_strconcat(reason, advice, NULL);
    record(proxy, target, query, decision.rule, NULL, reason);
    return announce(proxy, target, &told, explanation);
}

char *sbx_proxy_server_record_failure(SbxProxyServer *proxy, const SbxTarget *target,
                                      const char *problem)
{
    g_autofree char *host = sbx_endpoint_print(&target->destination);
    sbx_audit_add(proxy->owner.audit, "failure", "host", host, "reason", problem, NULL);
    return g_strdup_printf("Network policy allows %s, but the host cannot reach it: %s\n", host,
                           problem);
}
