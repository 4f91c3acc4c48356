/* ls, inspect and stats */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "output/output.h"

static void mark_emulated(JsonArray *rows, guint index, JsonNode *row, void *unused)
{
    JsonObject *sandbox = json_node_get_object(row);
    if (g_str_equal(json_object_get_string_member_with_default(sandbox, "accelerator", ""), "tcg"))
        json_object_set_string_member(sandbox, "status", "running (emulated)");
}

static int ls(Call *call)
{
    static const char *const columns[] = {"SANDBOX",   "name",       "AGENT",  "agent",
                                          "ISOLATION", "isolation",  "STATUS", "status",
                                          "WORKSPACE", "workspaces", NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing =
        take_json(sbx_client_list(call->client, wants_json(call) ? 0 : SBX_LIST_BRIEF, &error));
    if (!listing)
        return failure(call, error);
    JsonArray *rows = json_node_get_array(listing);
    if (wants_json(call)) {
        print_json(listing);
    } else if (!has_option(call, "quiet")) {
        json_array_foreach_element(rows, mark_emulated, NULL);
        print_table(rows, columns);
    } else {
        for (guint i = 0; i < json_array_get_length(rows); i++)
            puts(json_object_get_string_member(json_array_get_object_element(rows, i), "name"));
    }
    return EXIT_OK;
}

static void print_details(JsonObject *sandbox)
{
    static const char *const fields[][3] = {
        {"Name", "name", ""},
        {"ID", "id", ""},
        {"Agent", "agent", ""},
        {"Isolation", "isolation", ""},
        {"Status", "status", ""},
        {"Error", "error", ""},
        {"Last stop", "stop_reason", ""},
        {"Supervisor", "pid", " (pid)"},
        {"Created", "created_at", ""},
        {"Last used", "last_used_at", ""},
        {"Image", "image", ""},
        {"Accelerator", "accelerator", ""},
        {"CPUs", "cpus", ""},
        {"Memory", "memory_mib", ""},
        {"Disk", "disk_mib", ""},
        {"Disk in use", "disk_allocated_bytes", " on the host"},
        {"Shared", "workspaces", ""},
        {"Guest folders", "guest_dirs", ""},
        {"Branch", "branch", ""},
        {"MCP servers", "mcp", ""},
        {"Variables", "env_names", ""},
        {"Home", "home", ""},
        {"Logs", "logs", ""},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        print_field(sandbox, fields[i][0], fields[i][1], fields[i][2]);
    JsonNode *kits = json_object_get_member(sandbox, "kits");
    print_field(kits ? json_node_get_object(kits) : NULL, "Kits", "order", "");
    JsonNode *ports = json_object_get_member(sandbox, "ports");
    for (guint i = 0; ports && i < json_array_get_length(json_node_get_array(ports)); i++) {
        JsonObject *port = json_array_get_object_element(json_node_get_array(ports), i);
        g_autofree char *address = format_member(port, "host_ip");
        printf(strchr(address, ':') ? "%-14s[%s]:%ld -> %ld\n" : "%-14s%s:%ld -> %ld\n", "Port",
               address, json_object_get_int_member(port, "host_port"),
               json_object_get_int_member(port, "sandbox_port"));
    }
    JsonNode *listed = json_object_get_member(sandbox, "rules");
    for (guint i = 0; listed && i < json_array_get_length(json_node_get_array(listed)); i++) {
        JsonObject *rule = json_array_get_object_element(json_node_get_array(listed), i);
        g_autofree char *kind = format_member(rule, "kind");
        g_autofree char *value = format_member(rule, "value");
        g_autofree char *mask = format_member(rule, "mask");
        printf("%-14s%s %s%s\n", "Rule", kind, value, *mask ? " (masked)" : "");
    }
    JsonNode *network = json_object_get_member(sandbox, "network");
    JsonObject *rules = network ? json_node_get_object(network) : NULL;
    print_field(rules, "Preset", "preset", "");
    print_field(rules, "Allowed", "allow", "");
    print_field(rules, "Denied", "deny", "");
}

static int inspect(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    g_autoptr(JsonNode) details = sandbox ? take_json(sbx_sandbox_describe(sandbox, &error)) : NULL;
    if (!details)
        return failure(call, error);
    if (wants_json(call)) {
        print_json(details);
    } else {
        mark_emulated(NULL, 0, details, NULL);
        print_details(json_node_get_object(details));
    }
    return EXIT_OK;
}

static int stats(Call *call)
{
    static const char *const columns[] = {"SANDBOX",   "name",         "PROCESSES",
                                          "processes", "CPU TIME",     "cpu_ms",
                                          "MEMORY",    "memory_bytes", NULL};
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_client_measure(call->client, &error);
    return print_listing(call, rows, columns, error);
}

static const Option ls_options[] = {
    {"quiet", 'q', NULL, "Print names only"},
    {0},
};

const Command ls_command = {
    .name = "ls",
    .heading = "Look after sandboxes",
    .alias = "list",
    .operands = "",
    .summary = "List sandboxes",
    .example = "sbx ls --json",
    .options = (const Option *const[]){ls_options, format_options, NULL},
    .run = ls,
};

const Command inspect_command = {
    .name = "inspect",
    .operands = "SANDBOX",
    .summary = "Show a sandbox's details",
    .example = "sbx inspect shell-myproject",
    .options = (const Option *const[]){format_options, NULL},
    .min_operands = 1,
    .max_operands = 1,
    .run = inspect,
};

const Command stats_command = {
    .name = "stats",
    .operands = "",
    .summary = "Show what running sandboxes take of the host",
    .example = "sbx stats --json",
    .options = (const Option *const[]){format_options, NULL},
    .run = stats,
};
