/* The network rules that all sandboxes share: the user's global file and the administrator's. */
#pragma once

#include "base/paths.h"
#include "policy/network.h"

#define SBX_ADMIN_POLICY "/etc/libsandbox/policy.json"
#define SBX_ADMIN_FORBIDS SBX_ADMIN_POLICY " lets only the administrator allow hosts"

/* A rule set has one scope's rules, as text. */
typedef struct {
    char *preset; /* or NULL */
    GPtrArray *allow;
    GPtrArray *deny;
    gboolean forbids_local_allows;
} SbxRuleSet;

void sbx_rule_set_clear(SbxRuleSet *set);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SbxRuleSet, sbx_rule_set_clear)

/* `rules` is a list, as for sbx_network_rules_normalize(). */
gboolean sbx_rule_set_add(SbxRuleSet *set, SbxRuleEffect effect, const char *rules, GError **error);

char *sbx_global_policy_path(const SbxPaths *paths);

/* A missing file is an empty set. Clear the set whether or not this succeeds. */
gboolean sbx_rule_set_load(SbxRuleSet *set, const char *path, GError **error);
gboolean sbx_rule_set_save(const SbxRuleSet *set, const char *path, GError **error);

typedef enum {
    SBX_INHERIT_ALL,
    SBX_INHERIT_RULES,  /* but not the global preset */
    SBX_INHERIT_DENIES, /* and no allow */
} SbxInheritance;

/* All scopes together. `own` is a sandbox's, or NULL. */
SbxNetworkPolicy *sbx_network_policy_assemble(const SbxPaths *paths, const SbxRuleSet *own,
                                              SbxInheritance inheritance, GError **error);
