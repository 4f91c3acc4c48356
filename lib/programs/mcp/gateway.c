#include "programs/mcp/gateway.h"

#include <sandbox/base.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "programs/mcp/upstream.h"
#include "state/mcp-registry.h"

#define SEPARATOR "__"

enum {
    PAGES_MAX = 100
};

static const SbxMcpHost *host;
static GMutex lock;
static GHashTable *upstreams; /* by name */
static GHashTable *calls;     /* the SbxCancel of each, by its session and ID */
static gint generation;

int sbx_mcp_gateway_get_generation(void)
{
    return g_atomic_int_get(&generation);
}

void sbx_mcp_gateway_note_change(void)
{
    g_atomic_int_inc(&generation);
}

static void retire(void *upstream)
{
    sbx_server_link_hang_up(upstream);
    sbx_server_link_unref(upstream);
}

/* The files are read for each request, so a rule holds from the moment that it is stored. */
static SbxMcpServerLink *find_upstream(const char *name, GError **error)
{
    g_autoptr(GPtrArray) loaded = host->list_loaded();
    g_autoptr(JsonObject) server =
        g_strv_contains(sbx_strv(loaded), name) ||
                sbx_fail(error, SBX_ERROR_NOT_FOUND, "no such server is loaded")
            ? sbx_mcp_read(host->paths, name, error)
            : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    SbxMcpServerLink *upstream = g_hash_table_lookup(upstreams, name);
    if (!server) {
        g_hash_table_remove(upstreams, name);
        return NULL;
    }
    if (!upstream || g_atomic_int_get(&upstream->is_broken) ||
        g_strcmp0(sbx_json_get_string(server, "revision"),
                  sbx_json_get_string(upstream->server, "revision")) != 0) {
        upstream = sbx_server_link_new(host, g_steal_pointer(&server));
        g_hash_table_insert(upstreams, g_strdup(name), upstream);
    }
    return sbx_server_link_ref(upstream);
}

void sbx_mcp_gateway_review(void)
{
    static char *earlier;
    g_autoptr(GPtrArray) names = host->list_loaded();
    g_autoptr(GString) state = g_string_new(NULL);
    g_mutex_lock(&lock);
    g_autoptr(GList) running = g_hash_table_get_keys(upstreams);
    for (GList *name = running; name; name = name->next)
        sbx_strings_add_once(names, name->data);
    g_mutex_unlock(&lock);
    for (guint i = 0; i < names->len; i++) {
        g_autoptr(GError) ignored = NULL;
        g_autoptr(SbxMcpServerLink) upstream = find_upstream(names->pdata[i], &ignored);
        g_string_append(state,
                        sbx_json_get_string_or(upstream ? upstream->server : NULL, "revision", ""));
    }
    if (g_strcmp0(earlier, state->str) != 0)
        sbx_mcp_gateway_note_change();
    g_free(earlier);
    earlier = g_strdup(state->str);
}

void sbx_mcp_gateway_start(const SbxMcpHost *given)
{
    host = given;
    upstreams = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, retire);
    calls = g_hash_table_new(g_str_hash, g_str_equal);
    sbx_mcp_gateway_review();
}

void sbx_mcp_gateway_stop(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    g_hash_table_remove_all(upstreams);
}

/* Once more, if the server had forgotten us and so did nothing. `tool`, if given, must be allowed.
 */
static JsonObject *ask(const char *name, const char *method, JsonObject *parameters,
                       const char *tool, SbxWait wait, GError **error)
{
    for (int tries = 1;; tries++) {
        g_autoptr(SbxMcpServerLink) upstream = find_upstream(name, error);
        const char *refusal = !upstream ? (*error)->message
                              : tool    ? sbx_mcp_refuse_tool(upstream->server, tool)
                                        : NULL;
        if (tool && (tries == 1 || refusal))
            host->audit(name, tool, !refusal, refusal);
        if (upstream && refusal)
            sbx_error_set(error, SBX_ERROR_REFUSED, "%s", refusal);
        if (refusal)
            return NULL;
        JsonObject *answer = sbx_server_link_ask(upstream, method, parameters, wait, error);
        if (tries > 1 || !sbx_error_is(*error, SBX_ERROR_NOT_FOUND))
            return answer;
        g_clear_error(error);
    }
}

static void tell_failure(const char *name, const GError *error)
{
    g_autofree char *text = g_strdup_printf("the MCP server '%s' failed: %s", name, error->message);
    host->notify(text);
}

typedef struct {
    const char *name;
    JsonArray *tools;
    GThread *thread;
} Listing;

static void *list_tools_of(void *data)
{
    Listing *listing = data;
    g_autoptr(GError) error = NULL;
    g_autoptr(JsonObject) parameters = json_object_new();
    g_autoptr(JsonObject) server = sbx_mcp_read(host->paths, listing->name, &error);
    SbxWait wait = sbx_settings_wait(host->settings, SBX_SETTING_TIMEOUT_BOOT, NULL);
    for (guint page = 0; server && page < PAGES_MAX; page++) {
        g_autoptr(JsonObject) answer =
            ask(listing->name, "tools/list", parameters, NULL, wait, &error);
        JsonObject *result = sbx_json_get_object(answer, "result");
        for (guint i = 0; i < sbx_json_count(result, "tools"); i++) {
            JsonObject *tool = sbx_json_object_at(result, "tools", i);
            const char *own_name = sbx_json_get_string_or(tool, "name", "");
            g_autofree char *name = g_strconcat(listing->name, SEPARATOR, own_name, NULL);
            if (sbx_mcp_refuse_tool(server, own_name))
                continue;
            json_object_set_string_member(tool, "name", name);
            json_array_add_object_element(listing->tools, json_object_ref(tool));
        }
        if (!sbx_json_get_string(result, "nextCursor"))
            break;
        json_object_set_string_member(parameters, "cursor",
                                      sbx_json_get_string(result, "nextCursor"));
    }
    if (error)
        tell_failure(listing->name, error);
    return NULL;
}

/* Servers start side by side, and one that fails costs only its own tools. */
static JsonObject *list_tools(JsonObject *request)
{
    JsonObject *answer = sbx_rpc_new_answer(request, 0, NULL);
    JsonArray *tools = sbx_json_add_array(sbx_json_get_object(answer, "result"), "tools");
    g_autoptr(GPtrArray) names = host->list_loaded();
    g_autofree Listing *listings = g_new(Listing, names->len + 1);
    for (guint i = 0; i < names->len; i++) {
        listings[i] = (Listing){names->pdata[i], json_array_new()};
        listings[i].thread = g_thread_new("list", list_tools_of, &listings[i]);
    }
    for (guint i = 0; i < names->len; i++) {
        g_thread_join(listings[i].thread);
        for (guint j = 0; j < json_array_get_length(listings[i].tools); j++)
            json_array_add_element(tools, json_array_dup_element(listings[i].tools, j));
        json_array_unref(listings[i].tools);
    }
    return answer;
}

static char *dup_call_key(const char *session, JsonNode *id)
{
    g_autofree char *text = id ? sbx_json_print_node(id, FALSE) : NULL;
    return g_strconcat(session, " ", text, NULL);
}

/* A failure is given as a tool's result, so that the model reads its cause. */
static JsonObject *describe_failure(JsonObject *request, const char *name, const GError *error)
{
    JsonObject *answer = sbx_rpc_new_answer(request, 0, NULL);
    JsonObject *result = sbx_json_get_object(answer, "result");
    JsonObject *content = sbx_json_append_object(sbx_json_add_array(result, "content"));
    /* A server's log is for the user. */
    g_autofree char *text = g_strdup_printf("libsandbox: %s: %.*s", name,
                                            (int)strcspn(error->message, "\n"), error->message);
    json_object_set_string_member(content, "type", "text");
    json_object_set_string_member(content, "text", text);
    json_object_set_boolean_member(result, "isError", TRUE);
    return answer;
}

static JsonObject *call_tool(const char *session, JsonObject *request)
{
    JsonObject *given = sbx_json_get_object(request, "params");
    const char *name = sbx_json_get_string_or(given, "name", "");
    g_auto(GStrv) parts = g_strsplit(name, SEPARATOR, 2);
    if (g_strv_length(parts) != 2 || strlen(name) > NAME_MAX)
        return sbx_rpc_new_answer(request, SBX_RPC_INVALID_PARAMETERS,
                                  "a tool's name is SERVER" SEPARATOR "TOOL");
    /* Built anew, so that the server reads no other name than the one that was judged. */
    g_autoptr(JsonObject) parameters = json_object_new();
    json_object_set_string_member(parameters, "name", parts[1]);
    sbx_json_copy_members(parameters, given, "arguments");
    g_autofree char *key = dup_call_key(session, sbx_json_get(request, "id"));
    SbxCancel *cancel = sbx_cancel_new(NULL);
    g_mutex_lock(&lock);
    g_hash_table_replace(calls, key, cancel);
    g_mutex_unlock(&lock);
    g_autoptr(GError) error = NULL;
    g_autoptr(JsonObject) answer =
        ask(parts[0], "tools/call", parameters, parts[1],
            sbx_settings_wait(host->settings, SBX_SETTING_TIMEOUT_IDLE, cancel), &error);
    g_mutex_lock(&lock);
    if (g_hash_table_lookup(calls, key) == cancel)
        g_hash_table_remove(calls, key);
    g_mutex_unlock(&lock);
    sbx_cancel_free(cancel);
    if (sbx_error_is(error, SBX_ERROR_STOPPED) || sbx_error_is(error, SBX_ERROR_PROTOCOL))
        tell_failure(parts[0], error);
    if (!answer)
        return describe_failure(request, name, error);
    sbx_json_copy_members(answer, request, "id");
    return g_steal_pointer(&answer);
}

static void cancel_call(const char *session, JsonObject *notice)
{
    g_autofree char *key =
        dup_call_key(session, sbx_json_get(sbx_json_get_object(notice, "params"), "requestId"));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (g_hash_table_lookup(calls, key))
        sbx_cancel_trigger(g_hash_table_lookup(calls, key));
}

static JsonObject *greet(JsonObject *request)
{
    const char *version =
        sbx_json_get_string_or(sbx_json_get_object(request, "params"), "protocolVersion", "none");
    JsonObject *answer = sbx_rpc_new_answer(request, 0, NULL);
    JsonObject *result = sbx_json_get_object(answer, "result");
    json_object_set_string_member(
        result, "protocolVersion",
        sbx_text_is_one_of(version, SBX_MCP_KNOWN_VERSIONS) ? version : SBX_MCP_VERSION);
    json_object_set_boolean_member(
        sbx_json_add_object(sbx_json_add_object(result, "capabilities"), "tools"), "listChanged",
        TRUE);
    JsonObject *server = sbx_json_add_object(result, "serverInfo");
    json_object_set_string_member(server, "name", "libsandbox");
    json_object_set_string_member(server, "version", sbx_version());
    return answer;
}

JsonObject *sbx_mcp_gateway_serve(const char *session, JsonObject *message)
{
    const char *method = sbx_json_get_string(message, "method");
    if (g_strcmp0(method, "notifications/cancelled") == 0)
        cancel_call(session, message);
    if (!method || !sbx_json_get(message, "id"))
        return NULL;
    if (g_str_equal(method, "initialize"))
        return greet(message);
    if (g_str_equal(method, "tools/list"))
        return list_tools(message);
    if (g_str_equal(method, "tools/call"))
        return call_tool(session, message);
    return sbx_rpc_new_answer(message, g_str_equal(method, "ping") ? 0 : SBX_RPC_NO_SUCH_METHOD,
                              "the gateway has tools alone");
}
