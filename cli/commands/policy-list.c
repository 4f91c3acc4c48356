/* policy ls, inspect and log */
#include <stdio.h>

#include "args/options.h"
#include "commands/policy.h"
#include "output/output.h"

static const char *member(JsonObject *object, const char *name)
{
    return json_object_get_string_member_with_default(object, name, "");
}

static const struct {
    const char *option;
    const char *member;
    const char *values;
} filters[] = {{"type", "resource_type", "network|http|all"},
               {"source", "origin", "administrator|global|sandbox|kit|preset"},
               {"decision", "decision", "allow|deny"}};

/* Returns 0, or the exit status after saying what is wrong. */
static int check_filters(const Call *call)
{
    for (gsize i = 0; i < G_N_ELEMENTS(filters); i++) {
        const char *wanted = option_value(call, filters[i].option);
        g_auto(GStrv) values = g_strsplit(filters[i].values, "|", -1);
        if (wanted && !g_strv_contains((const char *const *)values, wanted))
            return usage_error(call, "--%s is %s, not '%s'", filters[i].option, filters[i].values,
                               wanted);
    }
    return 0;
}

static gboolean is_shown(const Call *call, JsonObject *rule)
{
    for (gsize i = 0; i < G_N_ELEMENTS(filters); i++) {
        const char *wanted = option_value(call, filters[i].option);
        /* An HTTP rule is a network rule too. */
        if (wanted && !g_str_equal(wanted, "all") && !g_str_equal(wanted, "network") &&
            !g_str_equal(wanted, member(rule, filters[i].member)))
            return FALSE;
    }
    return has_option(call, "include-inactive") || g_str_equal(member(rule, "status"), "active");
}

/* One row stands for each preset's rules. */
static JsonArray *fold_presets(JsonArray *rules)
{
    JsonArray *rows = json_array_new();
    JsonObject *folded = NULL;
    for (guint i = 0, count = 0; i < json_array_get_length(rules); i++) {
        JsonObject *rule = json_array_get_object_element(rules, i);
        gboolean is_preset = g_str_equal(member(rule, "origin"), "preset");
        if (!is_preset || !folded ||
            !g_str_equal(member(folded, "applies_to"), member(rule, "applies_to"))) {
            json_array_add_object_element(rows, json_object_ref(rule));
            folded = is_preset ? rule : NULL;
            count = 1;
            continue;
        }
        g_autofree char *text =
            g_strdup_printf("%s: %u rules, which --wide lists", member(rule, "policy_id"), ++count);
        json_object_set_string_member(folded, "name", text);
        json_object_set_string_member(folded, "id", "-");
    }
    return rows;
}

int policy_ls(const Call *call, SbxSandbox *scope)
{
    static const char *const columns[] = {
        "ID",     "id",       "SOURCE",   "origin", "APPLIES TO", "applies_to", "STATUS",
        "status", "DECISION", "decision", "RULE",   "name",       NULL};
    int status = check_filters(call);
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing =
        status ? NULL : take_json(sbx_network_list_rules(call->client, scope, &error));
    if (!listing)
        return status ? status : failure(call, error);
    JsonObject *fields = json_node_get_object(listing);
    JsonArray *all = json_object_get_array_member(fields, "rules");
    JsonArray *shown = json_array_new();
    for (guint i = 0; i < json_array_get_length(all); i++)
        if (is_shown(call, json_array_get_object_element(all, i)))
            json_array_add_element(shown, json_array_dup_element(all, i));
    json_object_set_array_member(fields, "rules", shown);
    if (wants_json(call)) {
        print_json(listing);
        return EXIT_OK;
    }
    g_autoptr(JsonArray) rows =
        has_option(call, "wide") ? json_array_ref(shown) : fold_presets(shown);
    print_table(rows, columns);
    if (!json_object_get_boolean_member(fields, "local_allows"))
        say("only the administrator's allows count; --include-inactive lists the others");
    return EXIT_OK;
}

int policy_inspect(const Call *call, SbxSandbox *scope)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing = take_json(sbx_network_list_rules(call->client, scope, &error));
    if (!listing)
        return failure(call, error);
    if (print_row(call, json_object_get_array_member(json_node_get_object(listing), "rules"), "id",
                  operand(call, 1)))
        return EXIT_OK;
    say("no rule has the id '%.100s'; `sbx policy ls` lists them", operand(call, 1));
    return EXIT_FAILED;
}

int policy_log(const Call *call, SbxSandbox *scope)
{
    const char *given = option_value(call, "limit");
    guint64 limit = G_MAXUINT;
    if (given && !g_ascii_string_to_unsigned(given, 10, 1, G_MAXUINT, &limit, NULL))
        return usage_error(call, "--limit takes a number above 0, not '%s'", given);
    int status = check_filters(call);
    const char *name = operand(call, 1) ? operand(call, 1) : option_value(call, "sandbox");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) summary =
        status ? NULL : take_json(sbx_audit_summarize(call->client, name, &error));
    if (!summary)
        return status ? status : failure(call, error);
    for (int allowed = 0; allowed < 2; allowed++) {
        JsonArray *rows = json_object_get_array_member(json_node_get_object(summary),
                                                       allowed ? "allowed" : "blocked");
        while (json_array_get_length(rows) > limit)
            json_array_remove_element(rows, json_array_get_length(rows) - 1);
        if (wants_json(call))
            continue;
        puts(allowed ? "\nAllowed:" : "Blocked:");
        print_table(rows, (const char *[]){"SANDBOX", "sandbox_id", "HOST", "host", "PROXY",
                                           "proxy_type", "COUNT", "count", "LAST SEEN", "last_seen",
                                           allowed ? "RULE" : "REASON", allowed ? "rule" : "reason",
                                           NULL});
    }
    if (wants_json(call))
        print_json(summary);
    return EXIT_OK;
}
