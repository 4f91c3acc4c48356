/* sbx mcp and its verbs. */
#include <string.h>

#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxMcpServer, sbx_mcp_server_free)

static gboolean put_in_variable(const GMatchInfo *match, GString *result, void *missing)
{
    g_autofree char *name = g_match_info_fetch(match, 1);
    if (g_getenv(name))
        g_string_append(result, g_getenv(name));
    else if (!*(char **)missing)
        *(char **)missing = g_steal_pointer(&name);
    return FALSE;
}

/* Returns 0, or the exit status after saying what is wrong. */
static int add_value(const Call *call, SbxMcpServer *server, gboolean is_header, const char *given)
{
    g_auto(GStrv) sides = g_strsplit(given, is_header ? ":" : "=", 2);
    if (!sides[0] || (is_header && !sides[1]))
        return usage_error(call, is_header ? "--header is 'NAME: VALUE'" : "--env is NAME[=VALUE]");
    g_autofree char *text = sides[1] ? g_strdup(sides[1]) : g_strdup_printf("${%s}", sides[0]);
    g_autoptr(GRegex) reference = g_regex_new("\\$\\{(\\w+)\\}", G_REGEX_RAW, 0, NULL);
    g_autofree char *missing = NULL;
    g_autofree char *value =
        g_regex_replace_eval(reference, text, -1, 0, 0, put_in_variable, &missing, NULL);
    if (missing)
        return usage_error(call, "the variable %s is not set", missing);
    g_autoptr(SbxError) error = NULL;
    return (is_header
                ? sbx_mcp_server_set_header(server, g_strstrip(sides[0]), g_strstrip(value), &error)
                : sbx_mcp_server_set_env(server, sides[0], value, &error))
               ? 0
               : failure(call, error);
}

static int apply_option(const Call *call, SbxMcpServer *server, const char *name, const char *value)
{
    g_autoptr(SbxError) error = NULL;
    g_auto(GStrv) tools =
        g_str_has_suffix(name, "-tool") ? g_strsplit(*value ? value : " ", ",", -1) : NULL;
    for (char **tool = tools; tool && *tool && !error; tool++)
        sbx_mcp_server_add_tool_rule(server, *name == 'a' ? SBX_RULE_ALLOW : SBX_RULE_DENY,
                                     g_strstrip(*tool), &error);
    if (g_str_equal(name, "header") || g_str_equal(name, "env"))
        return add_value(call, server, *name == 'h', value);
    if (g_str_equal(name, "mount"))
        sbx_mcp_server_parse_mount(server, value, &error);
    if (g_str_equal(name, "allow-network"))
        sbx_mcp_server_allow_network(server, value, &error);
    return error ? failure(call, error) : 0;
}

static GPtrArray *list_words(const Call *call)
{
    GPtrArray *words = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    if (has_option(call, "command"))
        g_ptr_array_add(words, g_strdup(option_value(call, "command")));
    for (guint i = 0; i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        g_auto(GStrv) parts =
            g_str_equal(given->option->name, "args") ? g_strsplit(given->value, ",", -1) : NULL;
        for (char **part = parts; part && *part; part++)
            g_ptr_array_add(words, g_strdup(*part));
    }
    for (guint i = 2; operand(call, i); i++)
        g_ptr_array_add(words, g_strdup(operand(call, i)));
    return words;
}

static int add(const Call *call, SbxSandbox *unused)
{
    g_autoptr(GPtrArray) words = list_words(call);
    const char *url = option_value(call, "url");
    if (!url == (words->len == 0))
        return usage_error(call, "expected either --url or a command");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxMcpServer) server =
        url ? sbx_mcp_server_new_http(operand(call, 1), url, &error)
            : sbx_mcp_server_new_stdio(operand(call, 1), (const char *const *)words->pdata, &error);
    if (!server || (has_option(call, "dir") &&
                    !sbx_mcp_server_parse_mount(server, option_value(call, "dir"), &error)))
        return failure(call, error);
    for (guint i = 0; i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        int status = apply_option(call, server, given->option->name, given->value);
        if (status != 0)
            return status;
    }
    guint32 flags = (has_option(call, "force") ? SBX_MCP_REPLACE : 0) |
                    (has_option(call, "no-sandbox") ? SBX_MCP_UNCONFINED : 0);
    g_autoptr(JsonNode) row =
        take_json(sbx_mcp_add(call->client, server, flags, call->cancel, &error));
    return row ? print_outcome(call, row, "name") : failure(call, error);
}

static int list(const Call *call, SbxSandbox *unused)
{
    static const char *const columns[] = {"SERVER",    "name",      "TRANSPORT", "transport",
                                          "SANDBOXED", "sandboxed", "LOADED IN", "loaded_in",
                                          "PROBLEM",   "problem",   NULL};
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_mcp_list(call->client, &error);
    return print_listing(call, rows, columns, error);
}

static int inspect(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows = take_json(sbx_mcp_list(call->client, &error));
    if (!rows)
        return failure(call, error);
    if (print_row(call, json_node_get_array(rows), "name", operand(call, 1)))
        return EXIT_OK;
    say("no MCP server is named '%s'; `sbx mcp ls` lists them", operand(call, 1));
    return EXIT_FAILED;
}

static int remove_server(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    return sbx_mcp_remove(call->client, operand(call, 1), call->cancel, &error)
               ? EXIT_OK
               : failure(call, error);
}

static int load_or_unload(const Call *call, SbxSandbox *unused)
{
    if (!has_option(call, "sandbox"))
        return usage_error(call, "expected --sandbox SANDBOX");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox =
        sbx_sandbox_open(call->client, option_value(call, "sandbox"), &error);
    return sandbox && (g_str_equal(operand(call, 0), "load") ? sbx_mcp_load : sbx_mcp_unload)(
                          sandbox, operand(call, 1), call->cancel, &error)
               ? EXIT_OK
               : failure(call, error);
}

static const Verb verbs[] = {
    {"add", "NAME (--url URL | -- COMMAND...)", 1, G_MAXUINT,
     "url header command args dir mount env allow-network no-sandbox allow-tool deny-tool "
     "force",
     add},
    {"ls", "", 0, 0, "", list},
    {"inspect", "NAME", 1, 1, "", inspect},
    {"rm", "NAME", 1, 1, "force", remove_server},
    {"load", "NAME", 1, 1, "sandbox", load_or_unload},
    {"unload", "NAME", 1, 1, "sandbox", load_or_unload},
    {0},
};

static const Option mcp_options[] = {
    {"url", 0, "URL", "A server that speaks streamable HTTP"},
    {"header", 0, "'NAME: VALUE'", "Sent to it; ${NAME} is one of your variables"},
    {"command", 0, "PROGRAM", "A server that speaks on its standard streams"},
    {"args", 0, "A,B", "Its arguments; or give them after --"},
    {"dir", 0, "DIR[:ro]", "Where it starts, and may write"},
    {"mount", 0, "PATH[:ro]", "Share one more path with it"},
    {"env", 'e', "NAME[=VALUE]", "Give it a variable"},
    {"allow-network", 0, "HOSTS", "Let it reach these"},
    {"no-sandbox", 0, NULL, "Run it with all your powers"},
    {"allow-tool", 0, "NAMES", "Offer only these tools; * stands for any text"},
    {"deny-tool", 0, "NAMES", "Never offer these"},
    {"force", 'f', NULL, "Replace a server of that name"},
    {"sandbox", 0, "SANDBOX", "For load and unload"},
    {0},
};

const Command mcp_command = {
    .name = "mcp",
    .operands = "VERB",
    .summary = "Give sandboxes the tools of MCP servers",
    .verb_help = "  add NAME (--url URL | -- COMMAND...)  Register a server\n"
                 "  ls, inspect NAME                      Show them, or one\n"
                 "  rm NAME                               Forget one\n"
                 "  load|unload NAME --sandbox SANDBOX    Give its tools, or take them away\n",
    .example = "sbx mcp add docs --url https://mcp.example.com/mcp --deny-tool 'delete*'",
    .options = (const Option *const[]){mcp_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = run_verb,
};
