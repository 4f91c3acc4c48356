/* cp and ports */
#include <string.h>

#include "args/options.h"
#include "output/output.h"

/* The length of the sandbox's name in NAME:PATH, or 0 for a path of the host. */
static gsize measure_name(const char *side)
{
    gsize length = strcspn(side, ":/");
    return side[length] == ':' && *side != '.' ? length : 0;
}

static int copy(Call *call)
{
    const char *source = operand(call, 0);
    const char *destination = operand(call, 1);
    gsize from = measure_name(source);
    gsize to = measure_name(destination);
    if (!from == !to)
        return usage_error(call, "one side must be SANDBOX:PATH, and the other a path of the host");
    if (g_str_equal(from ? destination : source, "-"))
        return usage_error(call, "cp does not take - for a stream; pipe tar through `sbx exec`, or "
                                 "write ./- for a file");
    g_autofree char *name = from ? g_strndup(source, from) : g_strndup(destination, to);
    const char *inner = from ? source + from + 1 : destination + to + 1;
    if (from && has_option(call, "in-place"))
        return usage_error(call, "--in-place works only when you copy a file into a sandbox");
    guint32 flags = (has_option(call, "follow-link") ? SBX_COPY_FOLLOW : 0) |
                    (has_option(call, "in-place") ? SBX_COPY_IN_PLACE : 0);
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, name, &error);
    if (sandbox && from)
        sbx_sandbox_copy_out(sandbox, *inner ? inner : ".", destination, flags, call->cancel,
                             &error);
    else if (sandbox)
        sbx_sandbox_copy_in(sandbox, source, *inner ? inner : ".", flags, call->cancel, &error);
    return error ? failure(call, error) : EXIT_OK;
}

static int change_port(const Call *call, SbxSandbox *sandbox, const char *verb, const char *port,
                       JsonArray *changes)
{
    gboolean publishes = g_str_equal(verb, "publish");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows = take_json(
        (publishes ? sbx_ports_publish : sbx_ports_unpublish)(sandbox, port, call->cancel, &error));
    for (guint i = 0; rows && i < json_array_get_length(json_node_get_array(rows)); i++) {
        JsonObject *row = json_array_get_object_element(json_node_get_array(rows), i);
        json_object_set_string_member(row, "action", publishes ? "published" : "unpublished");
        json_array_add_object_element(changes, json_object_ref(row));
    }
    return rows ? EXIT_OK : failure(call, error);
}

static int ports(Call *call)
{
    static const char *const columns[] = {
        "ACTION",       "action",       "HOST IP",  "host_ip",  "HOST PORT", "host_port",
        "SANDBOX PORT", "sandbox_port", "PROTOCOL", "protocol", NULL};
    const char *verb = operand(call, 1) ? operand(call, 0) : "ls";
    if (operand(call, 2) ? !g_str_equal(verb, "publish") && !g_str_equal(verb, "unpublish")
                         : !g_str_equal(verb, "ls"))
        return usage_error(call,
                           "expected SANDBOX, ls SANDBOX, or publish|unpublish SANDBOX PORT...");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox =
        sbx_sandbox_open(call->client, operand(call, operand(call, 1) ? 1 : 0), &error);
    if (!sandbox ||
        (!operand(call, 2) && !has_option(call, "publish") && !has_option(call, "unpublish"))) {
        char *rows = sandbox ? sbx_ports_list(sandbox, &error) : NULL;
        return print_listing(call, rows, columns + 2, error);
    }
    g_autoptr(JsonNode) changes = json_from_string("[]", NULL);
    int status = EXIT_OK;
    for (guint i = 2; status == EXIT_OK && operand(call, i); i++)
        status = change_port(call, sandbox, verb, operand(call, i), json_node_get_array(changes));
    for (guint i = 0; status == EXIT_OK && i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        if (g_str_has_suffix(given->option->name, "publish"))
            status = change_port(call, sandbox, given->option->name, given->value,
                                 json_node_get_array(changes));
    }
    if (json_array_get_length(json_node_get_array(changes)) > 0)
        print_rows(call, changes, columns);
    return status;
}

static const Option copy_options[] = {
    {"follow-link", 'L', NULL, "If the source is a symlink, copy what it leads to"},
    {"in-place", 0, NULL, "Write one file into the sandbox as > would, keeping its mode and links"},
    {0},
};

static const Option port_options[] = {
    {"publish", 'p', "PORT", "Publish [[HOST_IP:]HOST_PORT:]PORT"},
    {"unpublish", 0, "PORT", "End that"},
    {0},
};

const Command cp_command = {
    .name = "cp",
    .heading = "Files, ports and snapshots",
    .operands = "SOURCE DESTINATION",
    .summary = "Copy files into or out of a sandbox",
    .example = "sbx cp claude-myproject:/tmp/report ./",
    .options = (const Option *const[]){copy_options, NULL},
    .min_operands = 2,
    .max_operands = 2,
    .run = copy,
};

const Command ports_command = {
    .name = "ports",
    .alias = "port",
    .operands = "[ls|publish|unpublish] SANDBOX [PORT...]",
    .summary = "List or change the host's ports that lead into a sandbox",
    .example = "sbx ports claude-myproject --publish 8080:3000",
    .options = (const Option *const[]){port_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .run = ports,
};
