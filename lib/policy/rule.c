#include "policy/rule.h"

/* These are stored, and so are fixed. */
static const char *const kind_names[SBX_KIND_COUNT] = {
    [0] = "",
    [SBX_POLICY_ALLOW_WRITE] = "allowWrite",
    [SBX_POLICY_DENY_WRITE] = "denyWrite",
    [SBX_POLICY_DENY_READ] = "denyRead",
    [SBX_POLICY_ALLOW_READ] = "allowRead",
    [SBX_POLICY_UNPROTECT] = "unprotect",
    [SBX_POLICY_ALLOW_SOCKET] = "allowSocket",
    [SBX_POLICY_DENY_ENV] = "denyEnv",
    [SBX_POLICY_ALLOW_NETWORK] = "allowNetwork",
    [SBX_POLICY_DENY_NETWORK] = "denyNetwork",
    [SBX_POLICY_ALLOW_COMMAND] = "allowCommand",
    [SBX_POLICY_ASK_COMMAND] = "askCommand",
    [SBX_POLICY_DENY_COMMAND] = "denyCommand",
    [SBX_POLICY_EXCLUDE_COMMAND] = "excludeCommand",
    [SBX_POLICY_HOLD] = "hold",
    [SBX_SWITCH_AUTO_ALLOW] = "autoAllowBashIfSandboxed",
    [SBX_SWITCH_ALLOW_UNSANDBOXED] = "allowUnsandboxedCommands",
    [SBX_SWITCH_STRICT_ALLOWLIST] = "strictAllowlist",
    [SBX_SWITCH_LISTED_WRITES_ONLY] = "listedWritesOnly",
    [SBX_SWITCH_LISTED_HOSTS_ONLY] = "listedHostsOnly",
    [SBX_SWITCH_BLOCK_READS] = "blockReadsOutsideWorkingDirectories",
    [SBX_SWITCH_WRITE_ANYWHERE] = "writeAnywhere",
    [SBX_SWITCH_NO_FILE_RULES] = "filesystem.disabled",
    [SBX_SWITCH_ALLOW_GIT_CONFIG] = "allowGitConfig",
    [SBX_SWITCH_ALL_SOCKETS] = "allowAllUnixSockets",
    [SBX_SWITCH_MANAGED_DOMAINS_ONLY] = "allowManagedDomainsOnly",
    [SBX_SWITCH_MANAGED_READS_ONLY] = "allowManagedReadPathsOnly",
    [SBX_SWITCH_MANAGED_COMMANDS_ONLY] = "allowManagedPermissionRulesOnly",
    [SBX_SWITCH_MANAGED_EXCLUSIONS_ONLY] = "allowManagedExcludedCommandsOnly",
    [SBX_KIND_SETTING] = "setting",
    [SBX_KIND_AWS_PAIR] = "awsPair",
    [SBX_KIND_SIGV4_DENIAL] = "denySigv4",
};

static const char *const scope_names[] = {"built-in", "user",   "project",
                                          "local",    "caller", "managed"};

static void free_rule(void *data)
{
    SbxRule *rule = data;
    g_free(rule->value);
    g_free(rule->source);
    g_free(rule->note);
    g_clear_pointer(&rule->mask, json_object_unref);
    g_free(rule);
}

GPtrArray *sbx_rules_new(void)
{
    return g_ptr_array_new_with_free_func(free_rule);
}

SbxRule *sbx_rules_add(GPtrArray *rules, int kind, const char *value, const char *source,
                       SbxScope scope)
{
    return sbx_rules_add_copy(rules, &(SbxRule){kind, (char *)value, (char *)source, scope});
}

SbxRule *sbx_rules_add_copy(GPtrArray *rules, const SbxRule *rule)
{
    SbxRule *copy = g_memdup2(rule, sizeof *rule);
    copy->value = g_strdup(rule->value);
    copy->source = g_strdup(rule->source);
    copy->note = g_strdup(rule->note);
    copy->mask = rule->mask ? sbx_json_copy(rule->mask) : NULL;
    g_ptr_array_add(rules, copy);
    return copy;
}

const SbxRule *sbx_rules_find(const GPtrArray *rules, int kind, const char *value)
{
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        if (rule->kind == kind && !rule->ignored && (!value || g_str_equal(rule->value, value)))
            return rule;
    }
    return NULL;
}

void sbx_rule_ignore(SbxRule *rule, const char *why)
{
    g_free(rule->note);
    rule->note = g_strdup(why);
    rule->ignored = TRUE;
}

gboolean sbx_rule_is_projects(const SbxRule *rule)
{
    return rule->scope == SBX_SCOPE_PROJECT || rule->scope == SBX_SCOPE_LOCAL;
}

gboolean sbx_rule_is_on_path(const SbxRule *rule)
{
    return rule->kind <= SBX_POLICY_ALLOW_SOCKET || rule->kind == SBX_POLICY_HOLD;
}

gboolean sbx_rule_is_stored(const SbxRule *rule)
{
    gboolean lasting_switch =
        (rule->kind >= SBX_SWITCH_STRICT_ALLOWLIST && rule->kind <= SBX_SWITCH_BLOCK_READS) ||
        rule->kind == SBX_SWITCH_MANAGED_DOMAINS_ONLY;
    return !rule->ignored && (rule->kind <= SBX_POLICY_DENY_ENV || rule->kind == SBX_POLICY_HOLD ||
                              rule->kind > SBX_KIND_SETTING || lasting_switch);
}

const char *sbx_rule_get_kind_name(const SbxRule *rule)
{
    return !rule->mask                 ? kind_names[rule->kind]
           : sbx_rule_is_on_path(rule) ? "maskFile"
                                       : "maskEnv";
}

char *sbx_rule_print(const SbxRule *rule)
{
    g_autofree char *value = sbx_escape(rule->value);
    return g_strconcat(sbx_rule_get_kind_name(rule), " ", value, NULL);
}

void sbx_rules_store(const GPtrArray *rules, JsonArray *array)
{
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        if (!sbx_rule_is_stored(rule))
            continue;
        JsonObject *entry = sbx_json_append_object(array);
        json_object_set_string_member(entry, "kind", kind_names[rule->kind]);
        json_object_set_string_member(entry, "value", rule->value);
        json_object_set_string_member(entry, "source", rule->source);
        json_object_set_string_member(entry, "scope", scope_names[rule->scope]);
        if (rule->mask)
            json_object_set_object_member(entry, "mask", sbx_json_copy(rule->mask));
    }
}

static int find_name(const char *const *names, int count, const char *name)
{
    while (--count >= 0 && g_strcmp0(names[count], name) != 0) {
    }
    return count;
}

gboolean sbx_rules_load(GPtrArray *rules, JsonObject *object, const char *name)
{
    g_autoptr(GPtrArray) entries = sbx_json_dup_objects(object, name);
    for (guint i = 0; entries && i < entries->len; i++) {
        JsonObject *entry = entries->pdata[i];
        int kind = find_name(kind_names, SBX_KIND_COUNT, sbx_json_get_string(entry, "kind"));
        int scope =
            find_name(scope_names, G_N_ELEMENTS(scope_names), sbx_json_get_string(entry, "scope"));
        const char *value = sbx_json_get_string(entry, "value");
        const char *source = sbx_json_get_string(entry, "source");
        if (kind <= 0 || scope < 0 || !value || !source)
            return FALSE;
        SbxRule *rule = sbx_rules_add(rules, kind, value, source, scope);
        JsonObject *mask = sbx_json_get_object(entry, "mask");
        rule->mask = mask ? sbx_json_copy(mask) : NULL;
        if (sbx_rule_is_on_path(rule) && *value != '/')
            return FALSE;
    }
    return entries != NULL;
}
