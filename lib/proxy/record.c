/* Tells the audit log, the user and the client of each decision. */
#include <string.h>

#include "base/text.h"
#include "proxy/proxy-private.h"

enum {
    PATH_SHOWN_MAX = 1024
};

static void record(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                   const SbxScopedRule *rule, const char *handling, const char *reason)
{
    g_autofree char *host = sbx_endpoint_print(&pass->destination);
    const char *clean = question->path ? question->path->clean : NULL;
    /* A query often holds a token, and so may a path's parameters. */
    g_autofree char *path =
        clean ? g_strndup(clean, MIN(strcspn(clean, "?;"), PATH_SHOWN_MAX)) : NULL;
    sbx_audit_add(gate->owner.audit, question->method ? "request" : "connection", "decision",
                  reason ? "deny" : "allow", "host", host, "entry", pass->entry, "handling",
                  handling, "address", pass->has_address ? pass->address.host : NULL, "method",
                  question->method, "path", path, "rule", rule ? rule->match.text : NULL, "source",
                  rule                        ? sbx_origin_get_name(rule->origin)
                  : pass->approved && !reason ? "approval"
                                              : NULL,
                  "reason", reason, NULL);
}

void sbx_gate_record_allowed(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                             SbxDecision decision, const char *handling)
{
    record(gate, pass, question, decision.rule, handling, NULL);
}

static char *announce(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                      const char *explanation)
{
    g_autofree char *host = sbx_endpoint_print(&pass->destination);
    g_autofree char *path = question->path ? sbx_text_line(question->path->decoded, 200) : NULL;
    g_autofree char *subject = question->method
                                   ? g_strdup_printf("%.20s %s%s", question->method, host, path)
                                   : g_strdup(host);
    g_autofree char *text = g_strdup_printf("blocked %s: %s", subject, explanation);
    gate->owner.denied(subject, text);
    return g_strdup_printf("Blocked by network policy: %s: %s\n", subject, explanation);
}

char *sbx_gate_record_refused(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                              const char *reason)
{
    record(gate, pass, question, NULL, NULL, reason);
    return announce(gate, pass, question, reason);
}

/* A throwaway sandbox is gone by the time that its advice is read. */
static char *advise(const SbxGate *gate, const SbxQuestion *question, SbxDecision decision)
{
    static const char allow[] = "policy allow network ";
    g_autofree char *advice =
        sbx_decision_advise(gate->policy, question, decision, gate->owner.advice_scope);
    if (!advice)
        return g_strdup("");
    gboolean allows = g_str_has_prefix(advice, allow);
    g_autofree char *rule =
        allows && gate->owner.made_by ? sbx_decision_dup_needed_rule(question, decision) : NULL;
    if (rule)
        return g_strdup_printf(". To allow it, run on the host: sbx %s --allow-network '%s' ...",
                               gate->owner.made_by, rule);
    return g_strdup_printf(". To %s, run on the host: sbx %s",
                           allows ? "allow it" : "lift that rule", advice);
}

char *sbx_gate_record_denied(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                             SbxDecision decision)
{
    /* A request that its host's rules refuse is told of as that host. */
    SbxQuestion told = *question;
    if (!decision.inspect && !(decision.rule && decision.rule->match.methods))
        told = (SbxQuestion){question->destination};
    g_autofree char *cause = sbx_decision_explain(gate->policy, question, decision);
    gboolean unanswered = pass->asked && decision.verdict == SBX_VERDICT_UNLISTED;
    g_autofree char *reason =
        g_strconcat(cause, unanswered ? ", and it was not approved" : "", NULL);
    g_autofree char *advice = advise(gate, question, decision);
    g_autofree char *explanation = g_strconcat(reason, advice, NULL);
    record(gate, pass, question, decision.rule, NULL, reason);
    return announce(gate, pass, &told, explanation);
}

char *sbx_gate_record_failure(SbxGate *gate, const SbxPass *pass, const char *problem)
{
    g_autofree char *host = sbx_endpoint_print(&pass->destination);
    sbx_audit_add(gate->owner.audit, "failure", "host", host, "reason", problem, NULL);
    return g_strdup_printf("Network policy allows %s, but the host cannot reach it: %s\n", host,
                           problem);
}
