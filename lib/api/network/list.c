/* The network rules in force, in the shape that Docker's sbx gives them. */
#include <sandbox/network.h>
#include <string.h>

#include "base/error.h"
#include "client/handle.h"
#include "state/egress.h"

static void add_row(JsonArray *rows, const SbxNetworkPolicy *policy, const SbxScopedRule *rule,
                    const char *sandbox)
{
    const SbxNetworkRule *match = &rule->match;
    gboolean is_preset = rule->origin == SBX_ORIGIN_PRESET;
    const char *origin = sbx_origin_get_name(rule->origin);
    const char *scope = is_preset ? policy->preset_chooser : origin;
    g_autofree char *id = sbx_scoped_rule_dup_id(rule);
    g_autofree char *host = sbx_pattern_print(&match->pattern);
    JsonObject *row = sbx_json_append_object(rows);
    json_object_set_string_member(row, "id", id);
    json_object_set_string_member(row, "name", match->text);
    json_object_set_string_member(row, "policy_id", is_preset ? policy->preset : origin);
    json_object_set_string_member(row, "scope", scope);
    json_object_set_string_member(row, "applies_to",
                                  g_str_equal(scope, "sandbox") ? sandbox : "all");
    json_object_set_string_member(row, "resource_type", match->methods ? "http" : "network");
    json_object_set_string_member(row, "decision",
                                  rule->effect == SBX_RULE_ALLOW ? "allow" : "deny");
    sbx_json_set_strings(row, "resources", (const char *[]){host, NULL});
    if (match->methods) {
        sbx_json_set_strings(row, "methods", (const char *const *)match->methods);
        json_object_set_string_member(row, "path", strrchr(match->text, ' ') + 1);
    }
    json_object_set_boolean_member(row, "web_only", rule->web_only || match->methods);
    json_object_set_string_member(row, "origin", origin);
    json_object_set_string_member(row, "status", rule->inactive ? "inactive" : "active");
    json_object_set_boolean_member(
        row, "editable", rule->origin == SBX_ORIGIN_GLOBAL || rule->origin == SBX_ORIGIN_SANDBOX);
}

static gboolean add_own_rows(JsonArray *rows, SbxClient *client, GError **error)
{
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, NULL, error);
    for (guint i = 0; sandboxes && i < sandboxes->len; i++) {
        g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandboxes->pdata[i], NULL);
        const SbxOptions *options = record ? record->options : NULL;
        gboolean has_own =
            options && (options->preset || options->allow->len > 0 || options->deny->len > 0);
        g_autoptr(SbxNetworkPolicy) policy =
            has_own ? sbx_egress_build_policy(sbx_egress_of_record(record, SBX_PHASE_RUNTIME),
                                              client->paths, NULL)
                    : NULL;
        for (guint j = 0; policy && j < policy->rules->len; j++) {
            const SbxScopedRule *rule = &g_array_index(policy->rules, SbxScopedRule, j);
            if (rule->origin == SBX_ORIGIN_PRESET ? options->preset != NULL
                                                  : rule->origin >= SBX_ORIGIN_SANDBOX)
                add_row(rows, policy, rule, options->name);
        }
    }
    return sandboxes != NULL;
}

char *sbx_network_list_rules(SbxClient *client, SbxSandbox *scope, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = scope ? sbx_sandbox_load_record(scope, error) : NULL;
    g_autoptr(SbxNetworkPolicy) policy =
        !scope || record ? sbx_egress_build_policy(sbx_egress_of_record(record, SBX_PHASE_RUNTIME),
                                                   client->paths, error)
                         : NULL;
    if (!policy)
        return NULL;
    g_autoptr(JsonObject) listing = json_object_new();
    json_object_set_string_member(listing, "preset", policy->preset);
    json_object_set_string_member(listing, "preset_source", policy->preset_chooser);
    json_object_set_boolean_member(listing, "local_allows", !policy->admin_only);
    JsonArray *rows = sbx_json_add_array(listing, "rules");
    for (guint i = 0; i < policy->rules->len; i++)
        add_row(rows, policy, &g_array_index(policy->rules, SbxScopedRule, i),
                scope ? scope->name : NULL);
    return scope || add_own_rows(rows, client, error) ? sbx_json_print_object(listing) : NULL;
}
