/* How a credential is masked, in Claude Code's words. Its rule is one that hides, so wherever the
 * mask is not applied the credential is hidden. */
#pragma once

#include "policy/rule.h"

enum {
    SBX_MASKED_MAX = 256, /* values in one sandbox */
    SBX_MASKED_FILE_MAX = 8 << 20,
};

typedef enum {
    SBX_NO_MATCH_WARN,
    SBX_NO_MATCH_DENY,
    SBX_NO_MATCH_ERROR,
} SbxNoMatch;

typedef struct {
    gboolean is_on_file;
    GPtrArray *hosts; /* in our spelling; NULL for those that the sandbox itself allows */
    char *extract;    /* or NULL */
    SbxNoMatch on_no_match;
    gboolean masks_duplicates;
    gboolean decodes_jwt;
    GPtrArray *claims; /* or NULL */
} SbxMask;

void sbx_mask_free(SbxMask *mask);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxMask, sbx_mask_free)

/* Checks the entry, and gives the rule its mask, or a note on why it only hides. */
gboolean sbx_rule_set_mask(SbxRule *rule, JsonObject *entry, GError **error);
/* Returns NULL if the rule has no mask. */
SbxMask *sbx_rule_dup_mask(const SbxRule *rule);
/* The rule that masks a variable, unless another hides it. */
const SbxRule *sbx_rules_find_variable_mask(const GPtrArray *rules, const char *name);
