#include "policy/policy.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "policy/glob.h"
#include "policy/keys.h"
#include "policy/mask.h"
#include "policy/network-rule.h"

enum {
    COMMAND_RULE_MAX = 16384
};

SbxPolicy *sbx_policy_new(const char *folder, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxPolicy) policy = g_new(SbxPolicy, 1);
    *policy =
        (SbxPolicy){sbx_path_resolve(folder ? folder : "."), sbx_find_user_home(), sbx_rules_new()};
    if (g_utf8_validate(policy->folder, -1, NULL) && g_utf8_validate(policy->home, -1, NULL))
        return g_steal_pointer(&policy);
    sbx_error_set(error, SBX_ERROR_INVALID, "the path %s or %s is not UTF-8", policy->folder,
                  policy->home);
    return NULL;
}

void sbx_policy_free(SbxPolicy *policy)
{
    if (!policy)
        return;
    g_free(policy->folder);
    g_free(policy->home);
    g_ptr_array_unref(policy->rules);
    g_free(policy);
}

/* "git push:*" is the older way to write "git push *". */
static char *normalize_command(const char *value, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    gboolean valid = strlen(value) <= COMMAND_RULE_MAX && g_utf8_validate(value, -1, NULL);
    for (const char *next = value; valid && *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (!g_unichar_isspace(character))
            g_string_append_unichar(text, character);
        else if (text->len > 0 && text->str[text->len - 1] != ' ')
            g_string_append_c(text, ' ');
        valid = g_unichar_isspace(character) || g_unichar_isgraph(character);
    }
    gsize length = strlen(g_strchomp(text->str));
    if (!valid || length == 0) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "a command rule is empty, too long, or has an invisible character");
        return NULL;
    }
    if (length > 2 && g_str_has_suffix(text->str, ":*"))
        text->str[length - 2] = ' ';
    return g_strdup(text->str);
}

char *sbx_policy_normalize(const SbxPolicy *policy, int kind, const char *value, const char *base,
                           GError **error)
{
    g_auto(SbxNetworkRule) rule = {0};
    if (kind == SBX_POLICY_ALLOW_NETWORK || kind == SBX_POLICY_DENY_NETWORK)
        return sbx_network_rule_parse(&rule, value, error) ? g_strdup(rule.text) : NULL;
    if (kind == SBX_POLICY_DENY_ENV)
        return sbx_text_check_variable_name(value, error) ? g_strdup(value) : NULL;
    if (kind >= SBX_POLICY_ALLOW_COMMAND && kind != SBX_POLICY_HOLD)
        return normalize_command(value, error);
    char *glob = sbx_glob_normalize(value, base, policy->home, error);
    if (!glob)
        sbx_error_add_prefix(error, "the path '%s'", value);
    return glob;
}

gboolean sbx_policy_extend(SbxPolicy *policy, const GPtrArray *rules, GError **error)
{
    if (policy->rules->len + rules->len > SBX_RULES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d rules", SBX_RULES_MAX);
    for (guint i = 0; i < rules->len; i++)
        sbx_rules_add_copy(policy->rules, rules->pdata[i]);
    return TRUE;
}

bool sbx_policy_add(SbxPolicy *policy, SbxPolicyKind kind, const char *value, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (kind < SBX_POLICY_ALLOW_WRITE || kind > SBX_POLICY_HOLD)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown kind of rule %d", kind);
    g_autofree char *normal = sbx_check_given(value, "the rule", error)
                                  ? sbx_policy_normalize(policy, kind, value, policy->folder, error)
                                  : NULL;
    if (!normal)
        return false;
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    sbx_rules_add(rules, kind, normal, SBX_SOURCE_CALLER, SBX_SCOPE_CALLER);
    return sbx_policy_extend(policy, rules, error);
}

static gboolean check_mask_keys(JsonObject *options, GError **error)
{
    g_autoptr(GList) names = json_object_get_members(options);
    gboolean is_typo = FALSE;
    for (GList *name = names; name; name = name->next)
        if (!sbx_keys_find(sbx_keys_credential, name->data))
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "unknown option '%s' of a mask; the nearest known is '%s'",
                            (char *)name->data,
                            sbx_keys_find_nearest(sbx_keys_credential, name->data, &is_typo)->name);
    return TRUE;
}

bool sbx_policy_add_mask(SbxPolicy *policy, SbxMaskKind what, const char *value,
                         const char *options, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (what != SBX_MASK_FILE && what != SBX_MASK_ENV)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown kind of mask %d", what);
    int kind = what == SBX_MASK_FILE ? SBX_POLICY_DENY_READ : SBX_POLICY_DENY_ENV;
    g_autofree char *normal = sbx_check_given(value, "what to mask", error)
                                  ? sbx_policy_normalize(policy, kind, value, policy->folder, error)
                                  : NULL;
    g_autoptr(JsonObject) entry = normal ? sbx_json_parse(options ? options : "{}", error) : NULL;
    g_autoptr(GPtrArray) rules = sbx_rules_new();
    return entry && check_mask_keys(entry, error) &&
           sbx_rule_set_mask(
               sbx_rules_add(rules, kind, normal, SBX_SOURCE_CALLER, SBX_SCOPE_CALLER), entry,
               error) &&
           sbx_policy_extend(policy, rules, error);
}

void sbx_policy_set_auto_allow(SbxPolicy *policy, bool enabled)
{
    sbx_rules_add(policy->rules, SBX_SWITCH_AUTO_ALLOW, enabled ? "true" : "false",
                  SBX_SOURCE_CALLER, SBX_SCOPE_CALLER);
}
