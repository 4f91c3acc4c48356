/* Lists are joined, and for a switch the strongest scope wins. Locks, and the distrust of a
 * project's own files, take rules out of that. */
#include "base/file.h"
#include "policy/glob.h"
#include "policy/policy.h"

static gboolean is_switch(const SbxRule *rule)
{
    return rule->kind >= SBX_SWITCH_AUTO_ALLOW && rule->kind < SBX_KIND_SETTING;
}

static gboolean is_on(const SbxRule *rule)
{
    return g_str_equal(rule->value, "true");
}

static gboolean takes_a_wall_away(int kind)
{
    return kind >= SBX_SWITCH_WRITE_ANYWHERE && kind <= SBX_SWITCH_ALL_SOCKETS;
}

static gboolean loosens(const SbxRule *rule)
{
    switch (rule->kind) {
    case SBX_POLICY_DENY_WRITE:
    case SBX_POLICY_DENY_READ:
    case SBX_POLICY_DENY_ENV:
    case SBX_POLICY_DENY_NETWORK:
    case SBX_POLICY_ASK_COMMAND:
    case SBX_POLICY_DENY_COMMAND:
    case SBX_POLICY_HOLD:
    case SBX_KIND_SETTING:
    case SBX_KIND_SIGV4_DENIAL:
        return FALSE;
    case SBX_SWITCH_AUTO_ALLOW:
    case SBX_SWITCH_ALLOW_UNSANDBOXED:
        return is_on(rule);
    default:
        return !is_switch(rule) || is_on(rule) == takes_a_wall_away(rule->kind);
    }
}

static const char *find_misplacement(const SbxRule *rule)
{
    if (rule->kind >= SBX_SWITCH_MANAGED_DOMAINS_ONLY && is_switch(rule) &&
        rule->scope != SBX_SCOPE_MANAGED)
        return "it counts in managed settings only";
    if (sbx_rule_is_projects(rule) && rule->kind == SBX_KIND_AWS_PAIR)
        return "a project's own settings cannot mask";
    if (sbx_rule_is_projects(rule) && takes_a_wall_away(rule->kind) && loosens(rule))
        return "a project's own settings cannot turn a protection off";
    return NULL;
}

static void ignore_quietly(SbxRule *rule, const char *why)
{
    sbx_rule_ignore(rule, why);
    rule->quiet = TRUE;
}

static void settle_switch(GPtrArray *rules, int kind)
{
    gboolean user_is_strict = FALSE;
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        user_is_strict |= rule->kind == kind && rule->scope == SBX_SCOPE_USER && !loosens(rule);
    }
    SbxRule *winner = NULL;
    for (guint i = 0; i < rules->len; i++) {
        SbxRule *rule = rules->pdata[i];
        if (rule->kind != kind || rule->ignored)
            continue;
        if (user_is_strict && sbx_rule_is_projects(rule) && loosens(rule)) {
            sbx_rule_ignore(rule, "a project's own settings cannot loosen the user's");
            continue;
        }
        SbxRule *loser = winner && winner->scope > rule->scope ? rule : winner;
        winner = loser == rule ? winner : rule;
        if (loser)
            ignore_quietly(loser, "a stronger scope sets it");
    }
}

typedef struct {
    gboolean domains;
    gboolean reads;
    gboolean commands;
    gboolean exclusions;
    gboolean project;
    gboolean managed_file_rules;
} Locks;

static Locks find_locks(const GPtrArray *rules)
{
    Locks locks = {sbx_rules_find(rules, SBX_SWITCH_MANAGED_DOMAINS_ONLY, "true") != NULL,
                   sbx_rules_find(rules, SBX_SWITCH_MANAGED_READS_ONLY, "true") != NULL,
                   sbx_rules_find(rules, SBX_SWITCH_MANAGED_COMMANDS_ONLY, "true") != NULL,
                   sbx_rules_find(rules, SBX_SWITCH_MANAGED_EXCLUSIONS_ONLY, "true") != NULL};
    const SbxRule *no_escape = sbx_rules_find(rules, SBX_SWITCH_ALLOW_UNSANDBOXED, "false");
    locks.project = locks.domains || (no_escape && no_escape->scope >= SBX_SCOPE_CALLER);
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        locks.managed_file_rules |= rule->scope == SBX_SCOPE_MANAGED && sbx_rule_is_on_path(rule);
    }
    return locks;
}

static const char *find_lock(const Locks *locks, const SbxRule *rule)
{
    if (rule->scope == SBX_SCOPE_MANAGED || !loosens(rule))
        return NULL;
    if (locks->domains && rule->kind == SBX_POLICY_ALLOW_NETWORK)
        return "managed settings have allowManagedDomainsOnly";
    if (locks->reads && rule->kind == SBX_POLICY_ALLOW_READ)
        return "managed settings have allowManagedReadPathsOnly";
    if (locks->commands && rule->kind == SBX_POLICY_ALLOW_COMMAND)
        return "managed settings have allowManagedPermissionRulesOnly";
    if (locks->exclusions && rule->kind == SBX_POLICY_EXCLUDE_COMMAND)
        return "managed settings have allowManagedExcludedCommandsOnly";
    if (locks->managed_file_rules && rule->kind == SBX_SWITCH_NO_FILE_RULES)
        return "managed settings have file rules";
    if (locks->project && sbx_rule_is_projects(rule))
        return "stronger settings forbid a project's own settings to loosen anything";
    return NULL;
}

static void drop_file_lists(GPtrArray *rules)
{
    for (guint i = 0; i < rules->len; i++) {
        SbxRule *rule = rules->pdata[i];
        if (rule->kind <= SBX_POLICY_ALLOW_READ && !rule->is_credential &&
            !g_str_equal(rule->source, SBX_SOURCE_CALLER))
            ignore_quietly(rule, "filesystem.disabled is set");
    }
}

static gboolean covers(void *pattern, void *value, void *path)
{
    return sbx_glob_covers(pattern, path);
}

static void keep_closed(GPtrArray *rules)
{
    g_autoptr(GHashTable) plain = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) wild = g_hash_table_new(g_str_hash, g_str_equal);
    gboolean blocks = sbx_rules_find(rules, SBX_SWITCH_BLOCK_READS, NULL) != NULL;
    for (guint i = 0; i < rules->len; i++) {
        SbxRule *rule = rules->pdata[i];
        if (rule->needs_block && !blocks)
            ignore_quietly(rule, "blockReadsOutsideWorkingDirectories is not set");
        if (rule->closes && !rule->ignored)
            g_hash_table_add(sbx_glob_is_wild(rule->value) ? wild : plain, rule->value);
    }
    for (guint i = 0; i < rules->len; i++) {
        SbxRule *rule = rules->pdata[i];
        if (rule->kind == SBX_POLICY_ALLOW_WRITE && !rule->ignored &&
            (sbx_path_find_above(plain, rule->value) ||
             g_hash_table_find(wild, covers, rule->value)))
            sbx_rule_ignore(rule, "filesystem.deny or filesystem.ask covers it");
    }
}

static void expand_switches(GPtrArray *rules)
{
    static const struct {
        int when;
        int kind;
        const char *value;
    } meanings[] = {
        {SBX_SWITCH_WRITE_ANYWHERE, SBX_POLICY_ALLOW_WRITE, "/"},
        {SBX_SWITCH_NO_FILE_RULES, SBX_POLICY_ALLOW_WRITE, "/"},
        {SBX_SWITCH_NO_FILE_RULES, SBX_POLICY_UNPROTECT, "/"},
        {SBX_SWITCH_ALLOW_GIT_CONFIG, SBX_POLICY_UNPROTECT, "/**/.git/**/config"},
        {SBX_SWITCH_ALL_SOCKETS, SBX_POLICY_ALLOW_SOCKET, "/"},
        {SBX_SWITCH_ALL_SOCKETS, SBX_POLICY_ALLOW_SOCKET, "/run"},
    };
    if (sbx_rules_find(rules, SBX_SWITCH_NO_FILE_RULES, "true"))
        drop_file_lists(rules);
    for (gsize i = 0; i < G_N_ELEMENTS(meanings); i++) {
        const SbxRule *cause = sbx_rules_find(rules, meanings[i].when, "true");
        if (cause)
            sbx_rules_add(rules, meanings[i].kind, meanings[i].value, cause->source, cause->scope);
    }
}

GPtrArray *sbx_policy_merge(const SbxPolicy *policy)
{
    GPtrArray *rules = sbx_rules_new();
    for (guint i = 0; i < policy->rules->len; i++) {
        /* Each file implies these, and none overrules another. */
        const SbxRule *given = policy->rules->pdata[i];
        gboolean is_default =
            given->kind == SBX_SWITCH_AUTO_ALLOW && given->scope == SBX_SCOPE_BUILT_IN;
        if ((given->kind == SBX_SWITCH_LISTED_HOSTS_ONLY || is_default) &&
            sbx_rules_find(rules, given->kind, is_default ? "false" : NULL))
            continue;
        SbxRule *rule = sbx_rules_add_copy(rules, policy->rules->pdata[i]);
        const char *why = find_misplacement(rule);
        if (why)
            sbx_rule_ignore(rule, why);
    }
    /* The locks come first, so that what they take out beats nothing. */
    settle_switch(rules, SBX_SWITCH_ALLOW_UNSANDBOXED);
    for (int kind = SBX_SWITCH_MANAGED_DOMAINS_ONLY; kind < SBX_KIND_SETTING; kind++)
        settle_switch(rules, kind);
    Locks locks = find_locks(rules);
    for (guint i = 0; i < rules->len; i++) {
        SbxRule *rule = rules->pdata[i];
        const char *why = rule->ignored ? NULL : find_lock(&locks, rule);
        if (why)
            sbx_rule_ignore(rule, why);
    }
    for (int kind = SBX_SWITCH_AUTO_ALLOW; kind < SBX_KIND_SETTING; kind++)
        settle_switch(rules, kind);
    expand_switches(rules);
    keep_closed(rules);
    return rules;
}
