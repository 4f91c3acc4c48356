/* Registering MCP servers, and loading them into sandboxes. */
#include <sandbox/mcp.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "ipc/child.h"
#include "provision/loader.h"
#include "secret/secret.h"
#include "state/mcp-registry.h"
#include "workspace/mounts.h"

#define LISTS "mounts allow_network header_names env_names allow_tools deny_tools"

enum {
    LIST_MAX = 256,
    VALUES_MAX = 16 << 10,
};

struct SbxMcpServer {
    JsonObject *definition;
    JsonObject *values;
    SbxSpec *confinement; /* only to check and spell what it is given */
};

static SbxMcpServer *new_server(const char *name, const char *transport)
{
    SbxMcpServer server = {json_object_new(), json_object_new(),
                           sbx_spec_new_unchecked(SBX_SANDBOX_PROCESS, "shell")};
    g_auto(GStrv) lists = g_strsplit(LISTS, " ", -1);
    json_object_set_string_member(server.definition, "name", name);
    json_object_set_string_member(server.definition, "transport", transport);
    for (char **list = lists; *list; list++)
        sbx_json_add_array(server.definition, *list);
    return g_memdup2(&server, sizeof server);
}

SbxMcpServer *sbx_mcp_server_new_http(const char *name, const char *url, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_mcp_check_name(name, error))
        return NULL;
    if (!sbx_text_matches(url, "https?://[^/?#@\\s]+([/?][!-~]*)?") ||
        !g_utf8_validate(url, -1, NULL) || !g_uri_is_valid(url, G_URI_FLAGS_ENCODED, NULL)) {
        sbx_error_set(error, SBX_ERROR_INVALID,
                      "an MCP server's URL must be http or https, with no sign-in in it; give "
                      "credentials with --header");
        return NULL;
    }
    SbxMcpServer *server = new_server(name, "http");
    json_object_set_string_member(server->definition, "url", url);
    return server;
}

SbxMcpServer *sbx_mcp_server_new_stdio(const char *name, const char *const *argv, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *all = argv ? g_strjoinv("", (char **)argv) : NULL;
    if (!sbx_mcp_check_name(name, error))
        return NULL;
    if (!argv || !argv[0] || !*argv[0] || !g_utf8_validate(all, -1, NULL)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the server's command is empty or not UTF-8");
        return NULL;
    }
    SbxMcpServer *server = new_server(name, "stdio");
    g_autofree char *search_path =
        g_utf8_make_valid(g_getenv("PATH") ? g_getenv("PATH") : SBX_SYSTEM_PATH, -1);
    sbx_json_set_strings(server->definition, "command", argv);
    json_object_set_string_member(server->definition, "search_path", search_path);
    return server;
}

void sbx_mcp_server_free(SbxMcpServer *server)
{
    if (!server)
        return;
    json_object_unref(server->definition);
    json_object_unref(server->values);
    sbx_spec_free(server->confinement);
    g_free(server);
}

static gboolean check_transport(const SbxMcpServer *server, const char *key, const char *what,
                                GError **error)
{
    return sbx_json_get(server->definition, key) ||
           sbx_fail(error, SBX_ERROR_INVALID, "only a server with a %s takes %s", key, what);
}

static gboolean add_to_list(SbxMcpServer *server, const char *list, const char *text,
                            GError **error)
{
    if (sbx_json_count(server->definition, list) >= LIST_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d %s", LIST_MAX, list);
    sbx_json_add_to_set(server->definition, list, "%s", text);
    return TRUE;
}

static gboolean set_value(SbxMcpServer *server, const char *list, const char *name,
                          const char *value, GError **error)
{
    g_autofree char *others = sbx_json_print_line(server->values);
    if (!value || !g_utf8_validate(value, -1, NULL) || strlen(others) + strlen(value) > VALUES_MAX)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "%s needs a value in UTF-8, and all values together may have %d KiB", name,
                        VALUES_MAX >> 10);
    if (!add_to_list(server, list, name, error))
        return FALSE;
    json_object_set_string_member(server->values, name, value);
    return TRUE;
}

bool sbx_mcp_server_set_header(SbxMcpServer *server, const char *name, const char *value,
                               SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *lower = g_ascii_strdown(name ? name : "", -1);
    if (!sbx_text_matches(lower, "(?!mcp-)[a-z0-9_-]{1,128}") ||
        sbx_text_is_one_of(lower, SBX_FRAMING_HEADERS " accept content-type"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "that header's name is malformed, or the gateway sets it itself");
    if (!sbx_text_matches(value, "[ -~]+"))
        return sbx_fail(error, SBX_ERROR_INVALID, "the header %s needs one line of plain text",
                        name);
    return check_transport(server, "url", "headers", error) &&
           set_value(server, "header_names", lower, value, error);
}

bool sbx_mcp_server_set_env(SbxMcpServer *server, const char *name, const char *value,
                            SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return check_transport(server, "command", "variables", error) &&
           sbx_text_check_variable_name(name, error) &&
           set_value(server, "env_names", name, value, error);
}

bool sbx_mcp_server_add_tool_rule(SbxMcpServer *server, SbxRuleEffect effect, const char *pattern,
                                  SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if ((effect != SBX_RULE_ALLOW && effect != SBX_RULE_DENY) ||
        !sbx_text_matches(pattern, "[A-Za-z0-9_./:*-]{1,128}"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is not a tool's name, or such a name with *", pattern ? pattern : "");
    g_autofree char *prefix =
        g_strconcat(sbx_json_get_string(server->definition, "name"), "__", NULL);
    /* The user may give the tool's name as the agent sees it, with the server's prefix. */
    pattern += g_str_has_prefix(pattern, prefix) ? strlen(prefix) : 0;
    return add_to_list(server, effect == SBX_RULE_ALLOW ? "allow_tools" : "deny_tools", pattern,
                       error);
}

bool sbx_mcp_server_parse_mount(SbxMcpServer *server, const char *text, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!check_transport(server, "command", "shared paths", error) ||
        !sbx_spec_parse_mount(server->confinement, text, out))
        return false;
    const SbxMount *mount =
        server->confinement->options->mounts->pdata[server->confinement->options->mounts->len - 1];
    g_autofree char *spelled = g_strconcat(mount->host, mount->read_only ? ":ro" : ":rw", NULL);
    json_array_add_string_element(sbx_json_ensure_array(server->definition, "mounts"), spelled);
    return true;
}

bool sbx_mcp_server_allow_network(SbxMcpServer *server, const char *patterns, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!check_transport(server, "command", "network rules", error) ||
        !sbx_spec_add_network_rules(server->confinement, SBX_RULE_ALLOW, patterns, out))
        return false;
    sbx_json_set_strings(server->definition, "allow_network",
                         sbx_strv(server->confinement->options->allow));
    return true;
}

static JsonObject *describe(const SbxPaths *paths, const char *name, const GPtrArray *records)
{
    g_autoptr(GError) problem = NULL;
    g_autoptr(JsonObject) server = sbx_mcp_read(paths, name, &problem);
    JsonObject *row = json_object_new();
    json_object_set_string_member(row, "name", name);
    sbx_json_copy_members(row, server, "transport url command sandboxed " LISTS);
    JsonArray *users = sbx_json_add_array(row, "loaded_in");
    for (guint i = 0; records && i < records->len; i++) {
        const SbxOptions *options = ((SbxRecord *)records->pdata[i])->options;
        if (g_strv_contains(sbx_strv(options->mcp_servers), name))
            json_array_add_string_element(users, options->name);
    }
    json_object_set_string_member(row, "problem", problem ? problem->message : NULL);
    return row;
}

char *sbx_mcp_list(SbxClient *client, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autofree char *folder = sbx_mcp_dup_folder(client->paths, NULL);
    g_auto(GStrv) names = sbx_dir_list(folder, error);
    g_autoptr(GPtrArray) records = sbx_records_load(client->paths->state, FALSE, NULL);
    g_autoptr(JsonArray) rows = json_array_new();
    for (char **name = names; name && *name; name++)
        if (sbx_mcp_check_registered(client->paths, *name, NULL))
            json_array_add_object_element(rows, describe(client->paths, *name, records));
    return names ? sbx_json_print_array(rows) : NULL;
}

static gboolean check_program(JsonObject *definition, GError **error)
{
    const char *program = sbx_json_string_at(definition, "command", 0);
    if (program && strstr(program, "://"))
        return sbx_fail(error, SBX_ERROR_INVALID, "%s is a URL, not a command; give it with --url",
                        program);
    /* A relative path starts in the server's folder. */
    if (!program || (*program != '/' && strchr(program, '/')))
        return TRUE;
    return sbx_is_on_path(program, *program == '/'
                                       ? "/"
                                       : sbx_json_get_string_or(definition, "search_path", "")) ||
           sbx_fail(error, SBX_ERROR_NOT_FOUND, "the server's program %s is not found", program);
}

static gboolean check_server(SbxClient *client, const SbxMcpServer *server, guint32 flags,
                             GError **error)
{
    const char *name = sbx_json_get_string(server->definition, "name");
    const char *url = sbx_json_get_string(server->definition, "url");
    g_autoptr(GError) unreadable = NULL;
    g_autoptr(JsonObject) old = sbx_mcp_read(client->paths, name, &unreadable);
    if (sbx_error_is(unreadable, SBX_ERROR_VERSION))
        return sbx_fail(error, SBX_ERROR_VERSION, "%s", unreadable->message);
    if (old && !(flags & SBX_MCP_REPLACE))
        return sbx_fail(error, SBX_ERROR_EXISTS,
                        "an MCP server named '%s' exists; --force replaces it", name);
    if (url && json_object_get_size(server->values) > 0 &&
        !sbx_text_matches(url, "https:.*|http://(localhost|127\\.0\\.0\\.1|\\[::1\\])([:/?].*)?"))
        return sbx_fail(error, SBX_ERROR_INVALID, "headers go only over https, or to this machine");
    if (flags & SBX_MCP_UNCONFINED && (url || server->confinement->options->allow->len > 0))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "only a command with no network rules can run without a sandbox");

    return check_program(server->definition, error) &&
           sbx_spec_check(server->confinement, client->paths, error);
}

char *sbx_mcp_add(SbxClient *client, const SbxMcpServer *server, uint32_t flags, SbxCancel *cancel,
                  SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(server, "the server", error) || !server ||
        !sbx_check_flags(flags, SBX_MCP_REPLACE | SBX_MCP_UNCONFINED, error) ||
        !check_server(client, server, flags, error))
        return NULL;
    g_autoptr(JsonObject) definition = sbx_json_copy(server->definition);
    if (sbx_json_get(definition, "command"))
        json_object_set_boolean_member(definition, "sandboxed", !(flags & SBX_MCP_UNCONFINED));
    if (!sbx_mcp_write(client->paths, definition, server->values, cancel, error))
        return NULL;
    g_autoptr(GPtrArray) records = sbx_records_load(client->paths->state, FALSE, NULL);
    g_autoptr(JsonObject) row =
        describe(client->paths, sbx_json_get_string(definition, "name"), records);
    g_autoptr(GPtrArray) sandboxes =
        sbx_json_count(row, "loaded_in") > 0 ? sbx_sandboxes_open(client, NULL, NULL) : NULL;
    if (sandboxes)
        g_ptr_array_unref(
            sbx_control_ask_each(sandboxes, SBX_MSG_RELOAD, "will follow when it goes on", cancel));
    return sbx_json_print_object(row);
}

static gboolean add_to_options(SbxOptions *options, const char *name, gboolean *changed,
                               GError **error)
{
    if (sbx_options_is_throwaway(options))
        return sbx_fail(error, SBX_ERROR_INVALID, "a wrap or a proxy has no MCP gateway");
    *changed = sbx_mcp_check_name(name, error) && sbx_strings_add_once(options->mcp_servers, name);
    return !*error;
}

static gboolean load(SbxRecord *record, const void *name, gboolean *changed, GError **error)
{
    return add_to_options(record->options, name, changed, error);
}

static gboolean unload(SbxRecord *record, const void *name, gboolean *changed, GError **error)
{
    guint index = 0;
    if ((*changed = g_ptr_array_find_with_equal_func(record->options->mcp_servers, name,
                                                     g_str_equal, &index)))
        g_ptr_array_remove_index(record->options->mcp_servers, index);
    return *changed || sbx_fail(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' has not loaded '%s'",
                                record->options->name, (const char *)name);
}

bool sbx_spec_load_mcp(SbxSpec *spec, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return add_to_options(spec->options, name, &(gboolean){FALSE}, error);
}

bool sbx_mcp_load(SbxSandbox *sandbox, const char *name, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_mcp_check_registered(sandbox->client->paths, name, error) &&
           sbx_sandbox_edit(sandbox, load, name, &(gboolean){FALSE}, cancel, error);
}

bool sbx_mcp_unload(SbxSandbox *sandbox, const char *name, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_mcp_check_name(name, error) &&
           sbx_sandbox_edit(sandbox, unload, name, &(gboolean){FALSE}, cancel, error);
}

bool sbx_mcp_remove(SbxClient *client, const char *name, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(GPtrArray) sandboxes = sbx_mcp_check_registered(client->paths, name, error) &&
                                             sbx_mcp_delete(client->paths, name, error)
                                         ? sbx_sandboxes_open(client, NULL, error)
                                         : NULL;
    /* The server is unloaded everywhere, or a later server of that name would be loaded unasked. */
    for (guint i = 0; sandboxes && i < sandboxes->len; i++) {
        g_autoptr(GError) ignored = NULL;
        sbx_sandbox_edit(sandboxes->pdata[i], unload, name, &(gboolean){FALSE}, cancel, &ignored);
    }
    return sandboxes != NULL;
}
