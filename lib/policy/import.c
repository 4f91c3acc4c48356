#include "policy/import.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/glob.h"
#include "policy/mask.h"

static gboolean add_line(const SbxImport *import, JsonNode *node, GError **error)
{
    return sbx_fail_prefix(error, "line %u", sbx_document_get_line(import->document, node));
}

gboolean sbx_import_fail(const SbxImport *import, JsonNode *node, GError **error,
                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    sbx_error_set(error, SBX_ERROR_INVALID, "%s", cause);
    return add_line(import, node, error);
}

static SbxRule *add_as_is(SbxImport *import, JsonNode *node, int kind, const char *value)
{
    g_autofree char *source =
        g_strdup_printf("%s:%u", import->name, sbx_document_get_line(import->document, node));
    return sbx_rules_add(import->rules, kind, value, source, import->scope);
}

SbxRule *sbx_import_add(SbxImport *import, JsonNode *node, int kind, const char *value,
                        GError **error)
{
    g_autofree char *normal =
        sbx_policy_normalize(import->policy, kind, value, import->base, error);
    if (!normal)
        add_line(import, node, error);
    return normal ? add_as_is(import, node, kind, normal) : NULL;
}

gboolean sbx_import_domain(SbxImport *import, JsonNode *node, int kind, const char *domain,
                           GError **error)
{
    gboolean wild = domain[0] == '*' && domain[1] != '*';
    if (wild && import->is_srt && kind == SBX_POLICY_ALLOW_NETWORK &&
        strchr(domain, '.') == strrchr(domain, '.'))
        return sbx_import_fail(import, node, error, "'%s' is too broad for allowedDomains", domain);
    gboolean bare_ipv6 =
        domain[0] != '[' && strchr(domain, ':') && g_hostname_is_ip_address(domain);
    /* With a final :443 it could be an address, or an address and a port. */
    if (bare_ipv6 && kind == SBX_POLICY_DENY_NETWORK && !g_ascii_isdigit(strrchr(domain, ':')[1])) {
        g_autofree char *bracketed = g_strconcat("[", domain, "]", NULL);
        return sbx_import_add(import, node, kind, bracketed, error) != NULL;
    }
    g_autofree char *ours = g_strconcat(wild ? "*" : "", domain, NULL);
    return sbx_import_add(import, node, kind, ours, error) != NULL;
}

gboolean sbx_import_leave_out(SbxImport *import, JsonNode *node, const char *path, const char *why,
                              gboolean quiet)
{
    SbxRule *rule = add_as_is(import, node, SBX_KIND_SETTING, path);
    sbx_rule_ignore(rule, why);
    rule->quiet = quiet;
    return TRUE;
}

static gboolean asks_for_nothing(JsonNode *node)
{
    return JSON_NODE_HOLDS_NULL(node) ||
           (JSON_NODE_HOLDS_ARRAY(node) && json_array_get_length(json_node_get_array(node)) == 0) ||
           (json_node_get_value_type(node) == G_TYPE_BOOLEAN && !json_node_get_boolean(node));
}

static gboolean is_string(JsonNode *node)
{
    return json_node_get_value_type(node) == G_TYPE_STRING;
}

/* A string, or srt's {"path": ..., "literal": true}. */
static char *dup_path(JsonNode *node)
{
    if (!node || !JSON_NODE_HOLDS_OBJECT(node))
        return node && is_string(node) ? json_node_dup_string(node) : NULL;
    JsonObject *object = json_node_get_object(node);
    const char *path = sbx_json_get_string(object, "path");
    return path && sbx_json_get_bool(object, "literal", FALSE) ? sbx_glob_escape(path)
                                                               : g_strdup(path);
}

static gboolean read_credential(SbxImport *import, JsonNode *node, int kind, const char *path,
                                GError **error)
{
    const char *field = kind == SBX_POLICY_DENY_ENV ? "name" : "path";
    JsonObject *entry = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    if (entry && !sbx_import_section(import, node, sbx_keys_credential, path, error))
        return FALSE;
    const char *mode = sbx_json_get_string(entry, "mode");
    g_autofree char *value = entry ? dup_path(json_object_get_member(entry, field)) : NULL;
    gboolean masks = mode && g_ascii_strcasecmp(mode, "mask") == 0;
    if (!value || !mode || (!masks && g_ascii_strcasecmp(mode, "deny") != 0))
        return sbx_import_fail(import, node, error,
                               "each entry of %s needs a \"%s\", and a \"mode\" of deny or mask",
                               path, field);
    SbxRule *rule = sbx_import_add(import, node, kind, value, error);
    if (!rule)
        return FALSE;
    rule->is_credential = TRUE;
    return !masks || sbx_rule_set_mask(rule, entry, error) || add_line(import, node, error);
}

static gboolean read_aws_pair(SbxImport *import, JsonNode *node, const char *path, GError **error)
{
    JsonObject *entry = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    const char *names[] = {sbx_json_get_string(entry, "accessKeyIdVar"),
                           sbx_json_get_string(entry, "secretAccessKeyVar"),
                           sbx_json_get_string(entry, "sessionTokenVar"), NULL};
    if (!names[0] || !names[1])
        return sbx_import_fail(import, node, error,
                               "each entry of %s needs accessKeyIdVar and secretAccessKeyVar",
                               path);
    for (const char **name = names; *name; name++)
        if (!sbx_text_check_variable_name(*name, error))
            return add_line(import, node, error);
    g_autofree char *joined = g_strjoinv(" ", (char **)names);
    return add_as_is(import, node, SBX_KIND_AWS_PAIR, joined) != NULL;
}

static gboolean read_block_path(SbxImport *import, JsonNode *node, int kind, const char *path,
                                GError **error)
{
    const char *text = is_string(node) ? json_node_get_string(node) : "";
    if (import->scope != SBX_SCOPE_CALLER || text[0] != '/' || !text[1])
        return sbx_import_leave_out(
            import, node, path, "it counts only with an absolute path, in a caller's file", FALSE);
    g_autofree char *pattern = sbx_glob_escape(text);
    SbxRule *rule = sbx_import_add(import, node, kind, pattern, error);
    if (rule)
        rule->needs_block = TRUE;
    return rule != NULL;
}

static gboolean read_entry(SbxImport *import, JsonNode *node, const SbxKey *key, const char *path,
                           GError **error)
{
    if (key->use == SBX_ENTRY_IS_CREDENTIALS)
        return read_credential(import, node, key->kind, path, error);
    if (key->use == SBX_ENTRY_IS_AWS_PAIRS)
        return read_aws_pair(import, node, path, error);
    if (key->use == SBX_ENTRY_IS_FILE_RULES || key->use == SBX_ENTRY_IS_HOST_RULES)
        return sbx_import_access_rule(import, node, key, path, error);
    if (key->use == SBX_ENTRY_IS_BLOCK_PATHS)
        return read_block_path(import, node, key->kind, path, error);
    gboolean on_path = key->kind <= SBX_POLICY_ALLOW_SOCKET;
    g_autofree char *value = on_path || is_string(node) ? dup_path(node) : NULL;
    if (!value)
        return sbx_import_fail(import, node, error, "each entry of %s must be a string", path);
    if (key->use == SBX_ENTRY_IS_PERMISSIONS)
        return sbx_import_permission(import, node, key->kind, error);
    if (key->use == SBX_ENTRY_IS_DOMAINS)
        return sbx_import_domain(import, node, key->kind, value, error);
    return sbx_import_add(import, node, key->kind, value, error) != NULL;
}

static gboolean read_list(SbxImport *import, JsonNode *node, const SbxKey *key, const char *path,
                          GError **error)
{
    if (!JSON_NODE_HOLDS_ARRAY(node))
        return sbx_import_fail(import, node, error, "%s must be a list", path);
    JsonArray *entries = json_node_get_array(node);
    if (import->rules->len + json_array_get_length(entries) > SBX_RULES_MAX)
        return sbx_import_fail(import, node, error, "over the limit of %d rules", SBX_RULES_MAX);
    if (import->is_srt && key->kind == SBX_POLICY_ALLOW_WRITE)
        add_as_is(import, node, SBX_SWITCH_LISTED_WRITES_ONLY, "true");
    if (key->kind == SBX_POLICY_ALLOW_NETWORK)
        add_as_is(import, node, SBX_SWITCH_LISTED_HOSTS_ONLY, "true");
    for (guint i = 0; i < json_array_get_length(entries); i++)
        if (!read_entry(import, json_array_get_element(entries, i), key, path, error))
            return FALSE;
    return TRUE;
}

static gboolean read_key(SbxImport *import, JsonNode *node, const SbxKey *key, const char *path,
                         GError **error)
{
    const char *text = is_string(node) ? json_node_get_string(node) : "";
    switch (key->use) {
    case SBX_ENTRY_IS_SECTION:
        return sbx_import_section(import, node, key->members, path, error);
    case SBX_ENTRY_IS_SWITCH:
        if (json_node_get_value_type(node) != G_TYPE_BOOLEAN)
            return sbx_import_fail(import, node, error, "%s must be true or false", path);
        /* No scope can lift another's block. */
        if (key->kind != SBX_SWITCH_BLOCK_READS || json_node_get_boolean(node))
            add_as_is(import, node, key->kind, json_node_get_boolean(node) ? "true" : "false");
        return TRUE;
    case SBX_ENTRY_IS_WRITE_DEFAULT:
        if (!g_str_equal(text, "allow") && !g_str_equal(text, "deny"))
            return sbx_import_fail(import, node, error, "%s must be allow or deny", path);
        add_as_is(import, node, SBX_SWITCH_WRITE_ANYWHERE, *text == 'a' ? "true" : "false");
        return TRUE;
    case SBX_ENTRY_IS_SIGV4:
        if (g_ascii_strcasecmp(text, "deny") == 0)
            return add_as_is(import, node, SBX_KIND_SIGV4_DENIAL, key->name) != NULL;
        return g_ascii_strcasecmp(text, "passthrough") == 0 ||
               sbx_import_fail(import, node, error, "%s must be deny or passthrough", path);
    case SBX_ENTRY_IS_INERT:
        return TRUE;
    case SBX_ENTRY_IS_PROGRAM:
        return sbx_import_leave_out(import, node, path,
                                    "a settings file may not choose a program of the host", FALSE);
    case SBX_ENTRY_IS_UNSUPPORTED:
        return sbx_import_leave_out(import, node, path, "it is not supported",
                                    asks_for_nothing(node));
    case SBX_ENTRY_IS_UNENFORCEABLE:
        return asks_for_nothing(node) ||
               sbx_import_fail(import, node, error,
                               "%s restricts the sandbox, and libsandbox cannot enforce it", path);
    default:
        return read_list(import, node, key, path, error);
    }
}

/* Outside the sandbox settings most keys are not ours, so only a near miss counts there. */
static gboolean read_unknown(SbxImport *import, JsonNode *node, const SbxKey *table,
                             const char *name, const char *path, GError **error)
{
    gboolean is_ours = import->is_srt || g_str_has_prefix(path, "sandbox.");
    gboolean is_typo = FALSE;
    const SbxKey *meant = NULL;
    const char *section = sbx_keys_find_section(name, &meant);
    const SbxKey *nearest = sbx_keys_find_nearest(table, name, &is_typo);
    g_assert(nearest);
    if (!meant && is_typo)
        meant = nearest;
    gboolean restricts = (is_ours || meant) && sbx_key_may_restrict(name, meant);
    if (!is_ours && !restricts && !g_str_has_prefix(path, "permissions."))
        return TRUE;
    g_autofree char *advice =
        section ? g_strdup_printf("it belongs in %s", *section         ? section
                                                      : import->is_srt ? "the outermost object"
                                                                       : "sandbox")
                : g_strdup_printf("the nearest known key is '%s'", nearest->name);
    if (restricts)
        return sbx_import_fail(import, node, error,
                               "unknown key '%s', which seems to restrict the sandbox; %s", path,
                               advice);
    g_autofree char *why = g_strconcat("the key is unknown; ", advice, NULL);
    return sbx_import_leave_out(import, node, path, why, FALSE);
}

gboolean sbx_import_section(SbxImport *import, JsonNode *node, const SbxKey *table,
                            const char *path, GError **error)
{
    if (!JSON_NODE_HOLDS_OBJECT(node))
        return sbx_import_fail(import, node, error, "%s must be an object",
                               *path ? path : "the file");
    JsonObject *object = json_node_get_object(node);
    g_autoptr(GList) names = json_object_get_members(object);
    for (GList *name = names; name; name = name->next) {
        JsonNode *member = json_object_get_member(object, name->data);
        const SbxKey *key = sbx_keys_find(table, name->data);
        g_autofree char *full = g_strconcat(path, *path ? "." : "", name->data, NULL);
        if (import->rules->len > SBX_RULES_MAX)
            return sbx_import_fail(import, member, error, "over the limit of %d rules",
                                   SBX_RULES_MAX);
        if (!(key ? JSON_NODE_HOLDS_NULL(member) || read_key(import, member, key, full, error)
                  : read_unknown(import, member, table, name->data, full, error)))
            return FALSE;
    }
    return TRUE;
}

static gboolean has_section(JsonNode *root, const SbxKey *table)
{
    g_autoptr(GList) names =
        JSON_NODE_HOLDS_OBJECT(root) ? json_object_get_members(json_node_get_object(root)) : NULL;
    for (GList *name = names; name; name = name->next) {
        gboolean is_close = FALSE;
        if (sbx_keys_find_nearest(table, name->data, &is_close)->members && is_close)
            return TRUE;
    }
    return FALSE;
}

void sbx_import_claude_defaults(GPtrArray *rules)
{
    sbx_rules_add(rules, SBX_SWITCH_AUTO_ALLOW, "false", "Claude Code's default",
                  SBX_SCOPE_BUILT_IN);
}

gboolean sbx_import_settings(SbxImport *import, const char *text, GError **error)
{
    g_autoptr(SbxDocument) document = sbx_document_parse(text, error);
    if (!document)
        return sbx_fail_prefix(error, "%s", import->name);
    import->document = document;
    import->is_srt = has_section(document->root, sbx_keys_sandbox) &&
                     !has_section(document->root, sbx_keys_claude);
    if (import->is_srt)
        import->base = import->policy->folder;
    else
        sbx_import_claude_defaults(import->rules);
    return sbx_import_section(import, document->root,
                              import->is_srt ? sbx_keys_sandbox : sbx_keys_claude, "", error) ||
           sbx_fail_prefix(error, "%s", import->name);
}
