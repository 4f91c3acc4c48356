/* One rule of a policy, with where it came from. */
#pragma once

#include <sandbox/policy.h>

#include "config/json.h"

/* Kinds beyond SbxPolicyKind. The value of a switch is "true" or "false". */
enum {
    SBX_SWITCH_AUTO_ALLOW = SBX_POLICY_HOLD + 1,
    SBX_SWITCH_ALLOW_UNSANDBOXED,
    SBX_SWITCH_STRICT_ALLOWLIST,
    SBX_SWITCH_LISTED_WRITES_ONLY, /* the workspace is not writable by default */
    SBX_SWITCH_LISTED_HOSTS_ONLY,  /* no global allow or preset adds to a file's list */
    SBX_SWITCH_BLOCK_READS,        /* of the host, only the system is shown */
    SBX_SWITCH_WRITE_ANYWHERE,
    SBX_SWITCH_NO_FILE_RULES,
    SBX_SWITCH_ALLOW_GIT_CONFIG,
    SBX_SWITCH_ALL_SOCKETS,
    SBX_SWITCH_MANAGED_DOMAINS_ONLY,
    SBX_SWITCH_MANAGED_READS_ONLY,
    SBX_SWITCH_MANAGED_COMMANDS_ONLY,
    SBX_SWITCH_MANAGED_EXCLUSIONS_ONLY,
    SBX_KIND_SETTING,      /* a key that has no effect here */
    SBX_KIND_AWS_PAIR,     /* the variables of a key's ID, its secret and a token, between spaces */
    SBX_KIND_SIGV4_DENIAL, /* "presigned" or "streaming" */
    SBX_KIND_COUNT,
};

/* Weakest first. */
typedef enum {
    SBX_SCOPE_BUILT_IN,
    SBX_SCOPE_USER,
    SBX_SCOPE_PROJECT,
    SBX_SCOPE_LOCAL,
    SBX_SCOPE_CALLER,
    SBX_SCOPE_MANAGED,
} SbxScope;

#define SBX_SOURCE_CALLER "caller"
#define SBX_SOURCE_BUILT_IN "built in"

typedef struct {
    int kind;
    char *value; /* in its one spelling */
    char *source;
    SbxScope scope;
    gboolean is_credential;
    gboolean ignored;
    char *note;       /* why it is ignored, or how it differs from what was asked */
    gboolean quiet;   /* the note is not worth a notice at each launch */
    JsonObject *mask; /* The options as they were written, or NULL. See mask.h. */
    /* The merge uses these fields. */
    gboolean closes;      /* no allowWrite reopens what it hides */
    gboolean needs_block; /* it counts only with SBX_SWITCH_BLOCK_READS */
} SbxRule;

enum {
    SBX_RULES_MAX = 10000
};

/* An array of SbxRule pointers. */
GPtrArray *sbx_rules_new(void);
SbxRule *sbx_rules_add(GPtrArray *rules, int kind, const char *value, const char *source,
                       SbxScope scope);
SbxRule *sbx_rules_add_copy(GPtrArray *rules, const SbxRule *rule);

/* Returns the first rule of that kind that is not ignored. A NULL `value` matches any. */
const SbxRule *sbx_rules_find(const GPtrArray *rules, int kind, const char *value);

void sbx_rule_ignore(SbxRule *rule, const char *why);

/* Whether a file in the project gave it, which anyone who can commit there may have written. */
gboolean sbx_rule_is_projects(const SbxRule *rule);
gboolean sbx_rule_is_on_path(const SbxRule *rule);

/* Whether it is fixed in a sandbox's record, as opposed to host and command rules. */
gboolean sbx_rule_is_stored(const SbxRule *rule);

const char *sbx_rule_get_kind_name(const SbxRule *rule);

/* "KIND VALUE", safe to print. */
char *sbx_rule_print(const SbxRule *rule);

void sbx_rules_store(const GPtrArray *rules, JsonArray *array);
gboolean sbx_rules_load(GPtrArray *rules, JsonObject *object, const char *name);
