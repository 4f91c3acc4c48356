/* The resolved rules of a spec, each with its source. */
#include <string.h>

#include "base/error.h"
#include "client/handle.h"
#include "policy/environment.h"
#include "policy/glob.h"
#include "state/egress.h"

static void add_row(JsonArray *rows, const SbxRule *rule, const char *value, const char *status,
                    const char *note)
{
    JsonObject *row = sbx_json_append_object(rows);
    g_autofree char *text = g_utf8_make_valid(value, -1);
    json_object_set_string_member(row, "kind", sbx_rule_get_kind_name(rule));
    json_object_set_string_member(row, "value", text);
    json_object_set_string_member(row, "source", rule->source);
    json_object_set_string_member(row, "status", status);
    json_object_set_string_member(row, "note", note);
}

static void add_match(JsonArray *rows, const SbxScan *scan, const SbxMatch *match,
                      GHashTable *listed)
{
    const SbxRule *rule = match->rule;
    g_autoptr(GPtrArray) paths = sbx_match_list_paths(match);
    g_autofree char *note = sbx_scan_explain_unused(scan, match);
    const char *status = note ? "unused" : "enforced";
    if (rule->scope != SBX_SCOPE_BUILT_IN) {
        if (!note && sbx_glob_is_wild(rule->value))
            note = g_strdup_printf("it matches %u now", paths->len);
        add_row(rows, rule, rule->value, status, rule->note ? rule->note : note);
        return;
    }
    g_autoptr(GPtrArray) covered = sbx_scan_list_protected(scan, match, listed);
    for (guint i = 0; i < covered->len; i++)
        add_row(rows, rule, covered->pdata[i], "enforced", NULL);
}

static void add_secret_variables(JsonArray *rows, const SbxOptions *options)
{
    static const SbxRule rule = {SBX_POLICY_DENY_ENV, .source = (char *)SBX_SOURCE_BUILT_IN};
    g_autoptr(SbxEnvironmentFilter) filter = sbx_environment_filter_new();
    g_auto(GStrv) own = g_get_environ();
    for (char **entry = own; *entry; entry++) {
        g_autofree char *name = g_strndup(*entry, strcspn(*entry, "="));
        if (sbx_environment_classify(filter, *entry) == SBX_VARIABLE_SECRET &&
            !g_environ_getenv((char **)options->variables->pdata, name) &&
            !sbx_rules_find(options->rules, SBX_POLICY_DENY_ENV, name))
            add_row(rows, &rule, name, "enforced", "it looks secret");
    }
}

static void add_own_hosts(JsonArray *rows, const SbxOptions *options, int kind,
                          const GPtrArray *patterns)
{
    SbxRule rule = {kind, .source = (char *)SBX_SOURCE_CALLER};
    for (guint i = 0; i < patterns->len; i++)
        if (!sbx_rules_find(options->rules, kind, patterns->pdata[i]))
            add_row(rows, &rule, patterns->pdata[i], "enforced", NULL);
}

static void add_other_rules(JsonArray *rows, const SbxOptions *options)
{
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        const char *status = rule->ignored                           ? "ignored"
                             : rule->kind <= SBX_POLICY_DENY_NETWORK ? "enforced"
                                                                     : "set";
        if (rule->ignored || !sbx_rule_is_on_path(rule) || rule->kind == SBX_POLICY_UNPROTECT)
            add_row(rows, rule, rule->value, status, rule->note);
    }
    add_own_hosts(rows, options, SBX_POLICY_ALLOW_NETWORK, options->allow);
    add_own_hosts(rows, options, SBX_POLICY_DENY_NETWORK, options->deny);
    if (options->preset)
        add_row(rows, &(SbxRule){SBX_KIND_SETTING, .source = (char *)SBX_SOURCE_CALLER},
                options->preset, "enforced", "the network preset");
}

static void add_shared_hosts(JsonArray *rows, const SbxNetworkPolicy *policy)
{
    for (guint i = 0; i < policy->rules->len; i++) {
        const SbxScopedRule *shared = &g_array_index(policy->rules, SbxScopedRule, i);
        SbxRule rule = {shared->effect == SBX_RULE_ALLOW ? SBX_POLICY_ALLOW_NETWORK
                                                         : SBX_POLICY_DENY_NETWORK,
                        .source = (char *)sbx_origin_get_name(shared->origin)};
        if (shared->origin < SBX_ORIGIN_SANDBOX)
            add_row(rows, &rule, shared->match.text, shared->inactive ? "ignored" : "enforced",
                    NULL);
    }
    if (policy->admin_only)
        add_row(rows, &(SbxRule){SBX_KIND_SETTING, .source = (char *)SBX_ADMIN_POLICY},
                "local_allows", "enforced", "only the administrator's allows count");
}

char *sbx_client_explain(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSettings) settings =
        sbx_spec_check(spec, client->paths, error) ? sbx_settings_load(client->paths, error) : NULL;
    g_autoptr(SbxNetworkPolicy) network =
        settings
            ? sbx_egress_build_policy(sbx_egress_of_options(spec->options), client->paths, error)
            : NULL;
    if (!network)
        return NULL;
    SbxFilePolicy policy = sbx_options_get_file_policy(spec->options, client->paths);
    g_autoptr(SbxScan) scan =
        sbx_scan_new(&policy, SBX_SCAN_TO_SHOW,
                     sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BOOT, cancel), error);
    if (!scan)
        return NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    g_autoptr(GHashTable) listed = g_hash_table_new(g_str_hash, g_str_equal);
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    for (guint i = 0; i < matches->len; i++)
        add_match(rows, scan, matches->pdata[i], listed);
    if (sbx_options_is_throwaway(spec->options))
        add_secret_variables(rows, spec->options);
    add_other_rules(rows, spec->options);
    add_shared_hosts(rows, network);
    return sbx_json_print_array(rows);
}
