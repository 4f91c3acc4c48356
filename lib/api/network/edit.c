/* Changes to the network rules of one sandbox, or to the global ones. */
#include "api/network/edit.h"
#include "api/store/builder.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "client/control.h"
#include "provision/loader.h"
#include "state/egress.h"
#include "state/options-check.h"

enum {
    LOCK_TIMEOUT_MS = 10000,
    OVERRULED_SOUGHT_MAX = 100,
};

typedef struct Change Change;
struct Change {
    gboolean (*apply)(const Change *change, SbxRuleSet *set, GError **error);
    const char *text;
    SbxRuleEffect effect;
    gboolean widens;
    const SbxSandbox *scope;
};

static gboolean add(const Change *change, SbxRuleSet *set, GError **error)
{
    return sbx_rule_set_add(set, change->effect, change->text, error);
}

static gboolean fail_missing(const Change *change, const char *rule, GError **error)
{
    if (change->scope)
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' has no rule '%s'",
                        change->scope->name, rule);
    return sbx_fail(error, SBX_ERROR_NOT_FOUND,
                    "there is no global rule '%s'; for a sandbox's rule give --sandbox, and to "
                    "override a preset's rule add a deny",
                    rule);
}

static gboolean take_out(GPtrArray *rules, const char *text)
{
    guint before = rules->len;
    for (guint index = 0; g_ptr_array_find_with_equal_func(rules, text, g_str_equal, &index);)
        g_ptr_array_remove_index(rules, index);
    return rules->len < before;
}

static gboolean remove_by_text(const Change *change, SbxRuleSet *set, GError **error)
{
    g_autoptr(GPtrArray) rules = sbx_network_rules_normalize(change->text, error);
    for (guint i = 0; rules && i < rules->len; i++) {
        gboolean was_allowed = take_out(set->allow, rules->pdata[i]);
        if (!take_out(set->deny, rules->pdata[i]) && !was_allowed)
            return fail_missing(change, rules->pdata[i], error);
    }
    return rules != NULL;
}

static gboolean remove_by_id(const Change *change, SbxRuleSet *set, GError **error)
{
    for (SbxRuleEffect effect = SBX_RULE_ALLOW; effect <= SBX_RULE_DENY; effect++) {
        GPtrArray *rules = effect == SBX_RULE_ALLOW ? set->allow : set->deny;
        for (guint i = 0; i < rules->len; i++) {
            g_autofree char *text = g_strdup(rules->pdata[i]);
            g_autofree char *id = sbx_scoped_rule_dup_id(&(SbxScopedRule){
                {.text = text}, effect, change->scope ? SBX_ORIGIN_SANDBOX : SBX_ORIGIN_GLOBAL});
            if (g_ascii_strcasecmp(id, change->text) == 0)
                return take_out(rules, text);
        }
    }
    return fail_missing(change, change->text, error);
}

static gboolean set_preset(const Change *change, SbxRuleSet *set, GError **error)
{
    g_free(set->preset);
    set->preset = g_strdup(change->text);
    return TRUE;
}

static gboolean reset(const Change *change, SbxRuleSet *set, GError **error)
{
    g_clear_pointer(&set->preset, g_free);
    g_ptr_array_set_size(set->allow, 0);
    g_ptr_array_set_size(set->deny, 0);
    return TRUE;
}

static gboolean edit_spec(SbxRecord *record, const void *data, gboolean *changed, GError **error)
{
    const Change *change = data;
    SbxRuleSet set = sbx_options_get_rule_set(record->options);
    *changed =
        (!change->widens || sbx_options_check_may_allow(record->options, change->text, error)) &&
        change->apply(change, &set, error);
    record->options->preset = set.preset;
    return *changed;
}

static gboolean edit_global_file(const SbxPaths *paths, const Change *change, SbxCancel *cancel,
                                 GError **error)
{
    g_autofree char *path = sbx_global_policy_path(paths);
    sbx_autofd int lock =
        sbx_dir_make(paths->config, 0700, error)
            ? sbx_lock_take(paths->config, sbx_wait_for(cancel, LOCK_TIMEOUT_MS), error)
            : -1;
    g_auto(SbxRuleSet) set = {0};
    if (lock < 0)
        return FALSE;
    /* A reset is the way out of a damaged file. */
    if (!sbx_rule_set_load(&set, path, error) && change->apply == reset &&
        sbx_error_is(*error, SBX_ERROR_INVALID))
        g_clear_error(error);
    return !*error && change->apply(change, &set, error) && sbx_rule_set_save(&set, path, error);
}

static gboolean check_administrator(const Change *change, GError **error)
{
    g_auto(SbxRuleSet) admin = {0};
    return !change->widens || (sbx_rule_set_load(&admin, SBX_ADMIN_POLICY, error) &&
                               (!admin.forbids_local_allows ||
                                sbx_fail(error, SBX_ERROR_FAILED,
                                         "cannot allow '%s': " SBX_ADMIN_FORBIDS, change->text)));
}

static gboolean make_change(SbxClient *client, SbxSandbox *scope, Change change, SbxCancel *cancel,
                            GError **error)
{
    change.scope = scope;
    if (!sbx_check_given(change.text, "the rule or preset", error) ||
        !check_administrator(&change, error))
        return FALSE;
    if (scope)
        return sbx_sandbox_edit(scope, edit_spec, &change, &(gboolean){FALSE}, cancel, error);
    g_autoptr(GPtrArray) sandboxes = edit_global_file(client->paths, &change, cancel, error)
                                         ? sbx_sandboxes_open(client, NULL, error)
                                         : NULL;
    SbxSandbox *builder = sandboxes ? sbx_builder_open(client) : NULL;
    if (builder)
        g_ptr_array_add(sandboxes, builder);
    if (sandboxes)
        g_ptr_array_unref(
            sbx_control_ask_each(sandboxes, SBX_MSG_RELOAD, "will obey when it goes on", cancel));
    return sandboxes != NULL;
}

static void tell_if_denied(SbxClient *client, const SbxNetworkPolicy *policy, const char *text)
{
    g_auto(SbxNetworkRule) rule = {0};
    if (!sbx_network_rule_parse(&rule, text, NULL) || rule.pattern.kind != SBX_MATCH_NAME)
        return;
    SbxPolicyQuery question = {&rule.pattern.endpoint};
    SbxDecision decision = sbx_network_policy_decide(policy, &question);
    if (decision.verdict != SBX_VERDICT_DENIED)
        return;
    g_autofree char *cause = sbx_decision_explain(policy, &question, decision);
    g_autofree char *notice = g_strdup_printf("%s stays blocked: %s", text, cause);
    sbx_report_notice(&client->reporter, notice);
}

static void tell_overruled(SbxClient *client, const SbxSandbox *scope, const char *list)
{
    g_autoptr(SbxRecord) record = scope ? sbx_sandbox_load_record(scope, NULL) : NULL;
    g_autoptr(SbxNetworkPolicy) policy = sbx_egress_build_policy(
        sbx_egress_of_record(record, SBX_PHASE_RUNTIME), client->paths, NULL);
    g_autoptr(GPtrArray) rules = policy ? sbx_network_rules_normalize(list, NULL) : NULL;
    for (guint i = 0; rules && i < MIN(rules->len, OVERRULED_SOUGHT_MAX); i++)
        tell_if_denied(client, policy, rules->pdata[i]);
}

gboolean sbx_scope_add_rules(SbxClient *client, SbxSandbox *scope, SbxRuleEffect effect,
                             const char *rules, SbxCancel *cancel, GError **error)
{
    if (!make_change(client, scope, (Change){add, rules, effect, effect == SBX_RULE_ALLOW}, cancel,
                     error))
        return FALSE;
    if (effect == SBX_RULE_ALLOW)
        tell_overruled(client, scope, rules);
    return TRUE;
}

bool sbx_network_add_rules(SbxClient *client, SbxSandbox *scope, SbxRuleEffect effect,
                           const char *rules, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_scope_add_rules(client, scope, effect, rules, cancel, error);
}

bool sbx_network_remove_rules(SbxClient *client, SbxSandbox *scope, const char *rules,
                              SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return make_change(client, scope, (Change){remove_by_text, rules}, cancel, error);
}

bool sbx_network_remove_rule_by_id(SbxClient *client, SbxSandbox *scope, const char *id,
                                   SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return make_change(client, scope, (Change){remove_by_id, id}, cancel, error);
}

bool sbx_network_set_preset(SbxClient *client, SbxSandbox *scope, const char *preset,
                            SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *name =
        sbx_check_given(preset, "the preset", error) ? sbx_preset_resolve(preset, error) : NULL;
    return name &&
           make_change(client, scope,
                       (Change){set_preset, name, .widens = !g_str_equal(name, "locked-down")},
                       cancel, error);
}

bool sbx_network_reset(SbxClient *client, SbxSandbox *scope, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return make_change(client, scope, (Change){reset, ""}, cancel, error);
}
