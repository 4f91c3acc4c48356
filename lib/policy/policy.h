/* A policy is the list of rules that a caller has gathered, before they are merged. */
#pragma once

#include "policy/rule.h"

struct SbxPolicy {
    char *folder;
    char *home;
    GPtrArray *rules; /* as they were given */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxPolicy, sbx_policy_free)

/* Checks a value and returns its one spelling. A relative path starts at `base`. */
char *sbx_policy_normalize(const SbxPolicy *policy, int kind, const char *value, const char *base,
                           GError **error);

/* Copies all of `rules`, or none. */
gboolean sbx_policy_extend(SbxPolicy *policy, const GPtrArray *rules, GError **error);

/* This is in merge.c. It applies the scopes' merge and lock rules to a copy. The rules that lose
 * are marked as ignored, which leaves at most one rule for each switch. */
GPtrArray *sbx_policy_merge(const SbxPolicy *policy);
