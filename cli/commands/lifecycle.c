/* start, stop, rm and prune */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "output/output.h"

typedef bool (*Action)(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **error);

static bool start_one(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **error)
{
    return sbx_sandbox_start(sandbox, cancel, error);
}

static int act_on(const Call *call, const char *name, Action action, const char *done,
                  JsonObject *row)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, name, &error);
    g_autoptr(JsonNode) details = sandbox ? take_json(sbx_sandbox_describe(sandbox, NULL)) : NULL;
    if (sandbox)
        action(sandbox, has_option(call, "force") ? SBX_FORCE : 0, call->cancel, &error);
    g_autofree char *shown = g_utf8_make_valid(name, -1);
    g_autofree char *id = format_member(details ? json_node_get_object(details) : NULL, "id");
    json_object_set_string_member(row, "action", error ? "failed" : done);
    json_object_set_string_member(row, "resource", "sandbox");
    json_object_set_string_member(row, "name", shown);
    if (*id)
        json_object_set_string_member(row, "id", id);
    if (error) {
        json_object_set_string_member(row, "error", sbx_error_get_message(error));
        return failure(call, error);
    }
    end_progress();
    if (!wants_json(call))
        puts(name);
    return EXIT_OK;
}

/* One that fails does not spare the rest. */
static int act_on_each(const Call *call, const GPtrArray *names, Action action, const char *done)
{
    g_autoptr(JsonNode) report = json_node_new(JSON_NODE_ARRAY);
    json_node_take_array(report, json_array_new());
    int worst = EXIT_OK;
    for (guint i = 0; i < names->len && worst <= EXIT_USAGE; i++) {
        JsonObject *row = json_object_new();
        json_array_add_object_element(json_node_get_array(report), row);
        int status = act_on(call, names->pdata[i], action, done, row);
        worst = MAX(worst, status);
    }
    if (wants_json(call))
        print_json(report);
    return worst;
}

static int start(Call *call)
{
    return act_on_each(call, call->operands, start_one, "started");
}

static int stop(Call *call)
{
    return act_on_each(call, call->operands, sbx_sandbox_stop, "stopped");
}

static GPtrArray *names_in(JsonNode *listing)
{
    JsonArray *rows = json_node_get_array(listing);
    GPtrArray *names = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    for (guint i = 0; i < json_array_get_length(rows); i++)
        g_ptr_array_add(names, format_member(json_array_get_object_element(rows, i), "name"));
    return names;
}

static gboolean confirm_removal(const Call *call, const GPtrArray *names)
{
    if (names->len == 0)
        return TRUE;
    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);
    g_autofree char *question =
        g_strdup_printf("Remove %s, with everything inside? Shared folders stay.", list);
    if (confirm(call, question))
        return TRUE;
    say("nothing was removed");
    return FALSE;
}

static int rm(Call *call)
{
    gboolean all = has_option(call, "all");
    if (all == (call->operands->len > 0))
        return usage_error(call, "expected either sandboxes or --all");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing =
        all ? take_json(sbx_client_list(call->client, SBX_LIST_BRIEF, &error)) : NULL;
    if (error)
        return failure(call, error);
    g_autoptr(GPtrArray) names = all ? names_in(listing) : g_ptr_array_ref(call->operands);
    return confirm_removal(call, names) ? act_on_each(call, names, sbx_sandbox_remove, "removed")
                                        : EXIT_FAILED;
}

static int print_pruned(const Call *call, JsonNode *report)
{
    JsonArray *rows = json_node_get_array(report);
    int status = EXIT_OK;
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (json_object_has_member(row, "error")) {
            say("%s", json_object_get_string_member(row, "error"));
            status = EXIT_FAILED;
        } else if (!wants_json(call)) {
            puts(json_object_get_string_member(row, "name"));
        }
    }
    if (wants_json(call))
        print_json(report);
    return status;
}

static int prune(Call *call)
{
    const char *filter = option_value(call, "filter");
    if (filter && !g_str_has_prefix(filter, "until="))
        return usage_error(call, "the filter is until=DURATION, not '%s'", filter);
    g_autoptr(SbxError) error = NULL;
    guint64 unused_ms = 0;
    if (filter && !sbx_parse_duration_ms(strchr(filter, '=') + 1, &unused_ms, &error))
        return failure(call, error);
    if (may_ask(call) || has_option(call, "dry-run")) {
        gint64 planned_at = g_get_monotonic_time();
        g_autoptr(JsonNode) plan = take_json(
            sbx_client_prune(call->client, unused_ms, SBX_PRUNE_DRY_RUN, call->cancel, &error));
        if (!plan || has_option(call, "dry-run"))
            return plan ? print_pruned(call, plan) : failure(call, error);
        g_autoptr(GPtrArray) names = names_in(plan);
        if (!confirm_removal(call, names))
            return EXIT_FAILED;
        /* What has stopped since the plan was not in the question. */
        unused_ms += (guint64)(g_get_monotonic_time() - planned_at) / 1000;
    }
    g_autoptr(JsonNode) report =
        take_json(sbx_client_prune(call->client, unused_ms, 0, call->cancel, &error));
    return report ? print_pruned(call, report) : failure(call, error);
}

static const Option stop_options[] = {
    {"force", 'f', NULL, "Cut the power; works on a stuck sandbox"},
    {0},
};

static const Option rm_options[] = {
    {"force", 'f', NULL, "Do not ask, and remove it even if it is in use or stuck"},
    {"all", 0, NULL, "Remove every sandbox"},
    {0},
};

static const Option prune_options[] = {
    {"force", 'f', NULL, "Do not ask"},
    {"dry-run", 0, NULL, "Only print what would be removed"},
    {"filter", 0, "until=DURATION", "Only those unused for this long"},
    {0},
};

const Command start_command = {
    .name = "start",
    .operands = "SANDBOX...",
    .summary = "Boot stopped sandboxes",
    .example = "sbx start shell-myproject",
    .options = (const Option *const[]){format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .run = start,
};

const Command stop_command = {
    .name = "stop",
    .operands = "SANDBOX...",
    .summary = "Shut sandboxes down, keeping everything inside",
    .example = "sbx stop shell-myproject",
    .options = (const Option *const[]){stop_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .run = stop,
};

const Command rm_command = {
    .name = "rm",
    .alias = "remove",
    .operands = "SANDBOX...",
    .summary = "Remove sandboxes and their disks",
    .example = "sbx rm -f shell-myproject",
    .options = (const Option *const[]){rm_options, format_options, NULL},
    .max_operands = G_MAXUINT,
    .run = rm,
};

const Command prune_command = {
    .name = "prune",
    .operands = "",
    .summary = "Remove stopped sandboxes",
    .example = "sbx prune --filter until=168h",
    .options = (const Option *const[]){prune_options, format_options, NULL},
    .run = prune,
};
