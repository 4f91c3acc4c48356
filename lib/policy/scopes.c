#include "policy/scopes.h"

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/document.h"
#include "config/json.h"
#include "policy/rule.h"

#define FILE_MAX ((gsize)8 << 20)

enum {
    FORMAT_VERSION = 1
};

void sbx_rule_set_clear(SbxRuleSet *set)
{
    g_free(set->preset);
    g_clear_pointer(&set->allow, g_ptr_array_unref);
    g_clear_pointer(&set->deny, g_ptr_array_unref);
}

gboolean sbx_rule_set_add(SbxRuleSet *set, SbxRuleEffect effect, const char *rules, GError **error)
{
    if (effect != SBX_RULE_ALLOW && effect != SBX_RULE_DENY)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown rule effect %d", effect);
    g_autoptr(GPtrArray) texts = sbx_check_given(rules, "the list of rules", error)
                                     ? sbx_network_rules_normalize(rules, error)
                                     : NULL;
    if (!texts)
        return FALSE;
    if (set->allow->len + set->deny->len + texts->len > SBX_RULES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d network rules",
                        SBX_RULES_MAX);
    for (guint i = 0; i < texts->len; i++)
        sbx_strings_add_once(effect == SBX_RULE_ALLOW ? set->allow : set->deny, texts->pdata[i]);
    return TRUE;
}

char *sbx_global_policy_path(const SbxPaths *paths)
{
    return g_build_filename(paths->config, "policy.json", NULL);
}

static gboolean read_list(JsonObject *file, const char *key, GPtrArray *into, GError **error)
{
    g_autoptr(GPtrArray) given = sbx_json_dup_strings(file, key);
    for (guint i = 0; given && i < given->len; i++) {
        g_autoptr(GPtrArray) rules = sbx_network_rules_normalize(given->pdata[i], error);
        if (!rules)
            return FALSE;
        sbx_strings_add_all(into, sbx_strv(rules));
        if (into->len > SBX_RULES_MAX)
            return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d network rules",
                            SBX_RULES_MAX);
    }
    return given || sbx_fail(error, SBX_ERROR_INVALID, "'%s' must be a list of strings", key);
}

static gboolean read_member(SbxRuleSet *set, JsonObject *file, const char *key, GError **error)
{
    JsonNode *node = json_object_get_member(file, key);
    if (g_str_equal(key, "allow") || g_str_equal(key, "deny"))
        return read_list(file, key, *key == 'a' ? set->allow : set->deny, error);
    if (g_str_equal(key, "preset") && sbx_json_get_string(file, key))
        return (set->preset = sbx_preset_resolve(json_node_get_string(node), error)) != NULL;
    if (g_str_equal(key, "local_allows") && json_node_get_value_type(node) == G_TYPE_BOOLEAN) {
        set->forbids_local_allows = !json_node_get_boolean(node);
        return TRUE;
    }
    return g_str_equal(key, "version") ||
           sbx_fail(
               error, SBX_ERROR_INVALID,
               "the key '%s' is unknown, or has the wrong type (known: version, preset, allow, "
               "deny, local_allows)",
               key);
}

static gboolean read_document(SbxRuleSet *set, const SbxDocument *document, GError **error)
{
    if (!JSON_NODE_HOLDS_OBJECT(document->root))
        return sbx_fail(error, SBX_ERROR_INVALID, "not a JSON object");
    JsonObject *file = json_node_get_object(document->root);
    JsonNode *version = json_object_get_member(file, "version");
    if (version && (json_node_get_value_type(version) != G_TYPE_DOUBLE ||
                    json_node_get_double(version) != FORMAT_VERSION))
        return sbx_fail(error, SBX_ERROR_VERSION,
                        "its \"version\" is not %d; a newer libsandbox may have written it",
                        FORMAT_VERSION);
    g_autoptr(GList) keys = json_object_get_members(file);
    for (GList *key = keys; key; key = key->next)
        if (!read_member(set, file, key->data, error))
            return sbx_fail_prefix(
                error, "line %u",
                sbx_document_get_line(document, json_object_get_member(file, key->data)));
    return TRUE;
}

gboolean sbx_rule_set_load(SbxRuleSet *set, const char *path, GError **error)
{
    *set = (SbxRuleSet){NULL, sbx_strings_new(), sbx_strings_new()};
    g_autoptr(GError) cause = NULL;
    g_autofree char *text = sbx_file_read_text(path, FILE_MAX, &cause);
    if (sbx_error_is(cause, SBX_ERROR_NOT_FOUND))
        return TRUE;
    if (!text) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    g_autoptr(SbxDocument) document = sbx_document_parse(text, error);
    gboolean is_read =
        document && read_document(set, document, error) &&
        (!set->forbids_local_allows || g_str_equal(path, SBX_ADMIN_POLICY) ||
         sbx_fail(error, SBX_ERROR_INVALID, "local_allows belongs in " SBX_ADMIN_POLICY));
    return is_read || sbx_fail_prefix(error, "%s", path);
}

gboolean sbx_rule_set_save(const SbxRuleSet *set, const char *path, GError **error)
{
    g_autoptr(JsonObject) file = json_object_new();
    json_object_set_int_member(file, "version", FORMAT_VERSION);
    if (set->preset)
        json_object_set_string_member(file, "preset", set->preset);
    sbx_json_set_strings(file, "allow", sbx_strv(set->allow));
    sbx_json_set_strings(file, "deny", sbx_strv(set->deny));
    /* The file may be a link into the user's dotfiles. */
    g_autofree char *real_path = sbx_path_resolve(path);
    return sbx_json_write(real_path, file, 0600, error);
}

static gboolean add_set(SbxNetworkPolicy *policy, SbxOrigin origin, const SbxRuleSet *set,
                        GError **error)
{
    return sbx_network_policy_add(policy, origin, SBX_RULE_DENY, sbx_strv(set->deny), error) &&
           sbx_network_policy_add(policy, origin, SBX_RULE_ALLOW, sbx_strv(set->allow), error);
}

/* `choices` are by origin, and the narrowest scope's counts. */
static void add_preset(SbxNetworkPolicy *policy, const char *const *choices,
                       SbxInheritance inheritance)
{
    SbxOrigin chooser = SBX_ORIGIN_SANDBOX;
    while (inheritance == SBX_INHERIT_ALL && !choices[chooser] && chooser > 0)
        chooser--;
    if (!choices[chooser] && inheritance != SBX_INHERIT_ALL)
        return;
    g_autofree char *preset = sbx_preset_resolve(choices[chooser], NULL);
    policy->preset_chooser = choices[chooser] ? sbx_origin_get_name(chooser) : "default";
    if (preset)
        sbx_network_policy_add_preset(policy, preset);
}

SbxNetworkPolicy *sbx_network_policy_assemble(const SbxPaths *paths, const SbxRuleSet *own,
                                              SbxInheritance inheritance, GError **error)
{
    g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
    g_autofree char *path = sbx_global_policy_path(paths);
    g_auto(SbxRuleSet) admin = {0};
    g_auto(SbxRuleSet) global = {0};
    if (!sbx_rule_set_load(&admin, SBX_ADMIN_POLICY, error) ||
        !sbx_rule_set_load(&global, path, error) ||
        !add_set(policy, SBX_ORIGIN_ADMINISTRATOR, &admin, error) ||
        !add_set(policy, SBX_ORIGIN_GLOBAL, &global, error) ||
        (own && !add_set(policy, SBX_ORIGIN_SANDBOX, own, error)))
        return NULL;
    policy->admin_only = admin.forbids_local_allows;
    const char *choices[] = {admin.preset, global.preset, own ? own->preset : NULL};
    add_preset(policy, choices, inheritance);
    for (guint i = 0; i < policy->rules->len; i++) {
        SbxScopedRule *rule = &g_array_index(policy->rules, SbxScopedRule, i);
        rule->inactive = rule->effect == SBX_RULE_ALLOW &&
                         ((policy->admin_only && rule->origin != SBX_ORIGIN_ADMINISTRATOR) ||
                          (inheritance == SBX_INHERIT_DENIES && rule->origin < SBX_ORIGIN_SANDBOX &&
                           !policy->admin_only));
    }
    return g_steal_pointer(&policy);
}
