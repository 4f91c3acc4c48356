/* The decision on a connection or a request. Pure: no lookups and no sockets. */
#pragma once

#include <sandbox/spec.h>

#include "policy/network-rule.h"
#include "policy/url-path.h"

typedef enum {
    SBX_ORIGIN_ADMINISTRATOR,
    SBX_ORIGIN_GLOBAL,
    SBX_ORIGIN_SANDBOX,
    SBX_ORIGIN_KIT,
    SBX_ORIGIN_PRESET,
} SbxOrigin;

const char *sbx_origin_get_name(SbxOrigin origin);

typedef struct {
    SbxNetworkRule match;
    SbxRuleEffect effect;
    SbxOrigin origin;
    gboolean web_only; /* it lets HTTP and TLS pass, and no other TCP */
    gboolean inactive; /* an allow that the administrator, or the sandbox's own list, sets aside */
} SbxScopedRule;

/* Short, and the same for the same rule in the same scope. */
char *sbx_scoped_rule_dup_id(const SbxScopedRule *rule);

typedef struct {
    GArray *rules;              /* of SbxScopedRule */
    char *preset;               /* or NULL */
    const char *preset_chooser; /* an origin's name, or "default" */
    gboolean admin_only;        /* nobody else may allow anything */
    gboolean shields_agent;     /* a rule on port 443 alone is for HTTPS, and lets no SSH pass */
    char *failure;              /* why the rules could not be read; nothing is then allowed */
} SbxNetworkPolicy;

SbxNetworkPolicy *sbx_network_policy_new(void);
void sbx_network_policy_free(SbxNetworkPolicy *policy);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxNetworkPolicy, sbx_network_policy_free)

gboolean sbx_network_policy_add(SbxNetworkPolicy *policy, SbxOrigin origin, SbxRuleEffect effect,
                                const char *const *rules, GError **error);
void sbx_network_policy_add_preset(SbxNetworkPolicy *policy, const char *preset);

void sbx_network_policy_shield_agent(SbxNetworkPolicy *policy);

/* The preset's own spelling of `name`, which may be an alias or in any case; for NULL, the default.
 */
char *sbx_preset_resolve(const char *name, GError **error);

/* What is known so far. It is asked before any lookup, again for each address that would be
 * dialled, and again for each request. */
typedef struct {
    const SbxEndpoint *destination;
    const SbxEndpoint *address; /* or NULL */
    SbxAddressRole role;
    gboolean approved;      /* the user said yes to this connection */
    gboolean is_opaque;     /* it has turned out to be neither HTTP nor TLS */
    const char *method;     /* or NULL */
    const SbxUrlPath *path; /* with a method */
} SbxPolicyQuery;

typedef enum {
    SBX_VERDICT_ALLOWED,
    SBX_VERDICT_DENIED,    /* by a deny rule */
    SBX_VERDICT_UNLISTED,  /* no rule allows it */
    SBX_VERDICT_INTERNAL,  /* a non-public address, which only a rule on the address opens */
    SBX_VERDICT_OPAQUE,    /* the rule needs HTTP or TLS */
    SBX_VERDICT_AMBIGUOUS, /* the rule is on a path, and this one could mean several things */
} SbxVerdict;

typedef struct {
    SbxVerdict verdict;
    const SbxScopedRule *rule; /* the deciding one, or NULL; borrowed from the policy */
    gboolean inspect;          /* each request must be asked about */
    gboolean web_only;
    gboolean by_path; /* the answer depends on the path, so the clean one must be sent on */
} SbxDecision;

SbxDecision sbx_network_policy_decide(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query);

/* Whether a kit's relay to that port of the host is overruled. */
gboolean sbx_network_policy_closes_host_port(const SbxNetworkPolicy *policy, guint16 port);

/* Whether the user may be asked about it. */
gboolean sbx_decision_is_open(const SbxNetworkPolicy *policy, SbxDecision decision);

/* A phrase such as "no rule allows it". */
char *sbx_decision_explain(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query,
                           SbxDecision decision);

/* The sbx arguments, from "policy" on, that would lift a refusal; NULL if nothing would. `sandbox`
 * is NULL for the global scope. */
char *sbx_decision_advise(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query,
                          SbxDecision decision, const char *sandbox);

/* The rule that such advice would add, as one text. */
char *sbx_decision_dup_needed_rule(const SbxPolicyQuery *query, SbxDecision decision);

gboolean sbx_address_is_public(const SbxAddress *address);
