#include "programs/mcp/upstream.h"

#include <sandbox/base.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/environment.h"
#include "state/mcp-registry.h"

enum {
    SECRET_MIN = 8,
    NOTICE_TIMEOUT_MS = 2000,
};

JsonObject *sbx_rpc_new_answer(JsonObject *request, int code, const char *message)
{
    JsonObject *answer = json_object_new();
    json_object_set_string_member(answer, "jsonrpc", "2.0");
    json_object_set_null_member(answer, "id");
    sbx_json_copy_members(answer, request, "id");
    JsonObject *body = sbx_json_add_object(answer, code ? "error" : "result");
    if (code) {
        json_object_set_int_member(body, "code", code);
        json_object_set_string_member(body, "message", message);
    }
    return answer;
}

SbxMcpServerLink *sbx_server_link_new(const SbxMcpHost *host, JsonObject *server)
{
    SbxMcpServerLink *self = g_atomic_rc_box_new0(SbxMcpServerLink);
    *self = (SbxMcpServerLink){host, server,
                               sbx_json_get(server, "url") ? &sbx_mcp_http : &sbx_mcp_stdio,
                               .secrets = sbx_substitutions_new()};
    g_mutex_init(&self->opening);
    return self;
}

SbxMcpServerLink *sbx_server_link_ref(SbxMcpServerLink *self)
{
    return g_atomic_rc_box_acquire(self);
}

static void clear_upstream(void *data)
{
    SbxMcpServerLink *self = data;
    if (self->link)
        self->transport->free(self);
    json_object_unref(self->server);
    sbx_substitutions_free(self->secrets);
    g_free(self->version);
    g_mutex_clear(&self->opening);
}

void sbx_server_link_unref(SbxMcpServerLink *self)
{
    g_atomic_rc_box_release_full(self, clear_upstream);
}

void sbx_server_link_hang_up(SbxMcpServerLink *self)
{
    g_atomic_int_set(&self->is_broken, TRUE);
    if (g_atomic_pointer_get(&self->link))
        self->transport->hang_up(self);
}

JsonObject *sbx_server_link_take(SbxMcpServerLink *self, const char *text, char **reply)
{
    /* Printed anew first, so that no escape hides a secret. */
    g_autoptr(JsonObject) parsed = sbx_json_parse(text, NULL);
    g_autofree char *plain = parsed ? sbx_json_print_line(parsed) : NULL;
    g_autoptr(JsonObject) message = sbx_substitutions_apply(self->secrets, &plain)
                                        ? sbx_json_parse(plain, NULL)
                                        : g_steal_pointer(&parsed);
    const char *method = sbx_json_get_string(message, "method");
    if (!method)
        return g_steal_pointer(&message);
    if (g_str_equal(method, "notifications/tools/list_changed"))
        sbx_mcp_gateway_note_change();
    g_autoptr(JsonObject) answer =
        sbx_json_get(message, "id")
            ? sbx_rpc_new_answer(message, g_str_equal(method, "ping") ? 0 : SBX_RPC_NO_SUCH_METHOD,
                                 "the gateway passes on tools alone")
            : NULL;
    *reply = answer ? sbx_json_print_line(answer) : NULL;
    return NULL;
}

/* A message with an `id` of 0 is a notification. */
static JsonObject *send_message(SbxMcpServerLink *self, const char *method, JsonObject *parameters,
                                int id, SbxWait wait, GError **error)
{
    g_autoptr(JsonObject) message = json_object_new();
    json_object_set_string_member(message, "jsonrpc", "2.0");
    if (id)
        json_object_set_int_member(message, "id", id);
    json_object_set_string_member(message, "method", method);
    if (parameters)
        json_object_set_object_member(message, "params", json_object_ref(parameters));
    g_autofree char *text = sbx_json_print_line(message);
    return self->transport->send(self, text, id, wait, error);
}

/* A header's scheme is no secret, but what follows it is. Of variables, not all are. */
static void note_secrets(SbxMcpServerLink *self, JsonObject *values)
{
    g_autoptr(GList) names = json_object_get_members(values);
    g_autoptr(SbxEnvironmentFilter) filter = sbx_environment_filter_new();
    for (GList *name = names; name; name = name->next) {
        const char *value = sbx_json_get_string_or(values, name->data, "");
        g_autofree char *entry = g_strconcat(name->data, "=", value, NULL);
        gboolean is_header = self->transport == &sbx_mcp_http;
        value = is_header && strchr(value, ' ') ? strchr(value, ' ') + 1 : value;
        if (strlen(value) >= SECRET_MIN &&
            (is_header || sbx_environment_classify(filter, entry) == SBX_VARIABLE_SECRET))
            sbx_substitutions_add_reflected(self->secrets, value, "proxy-managed", 0);
    }
}

static gboolean greet(SbxMcpServerLink *self, SbxWait wait, GError **error)
{
    g_autoptr(JsonObject) values =
        sbx_mcp_read_values(self->host->paths, self->server, wait.cancel, error);
    if (!values)
        return FALSE;
    note_secrets(self, values);
    g_autoptr(JsonObject) parameters = json_object_new();
    json_object_set_string_member(parameters, "protocolVersion", SBX_MCP_VERSION);
    sbx_json_add_object(parameters, "capabilities");
    JsonObject *client = sbx_json_add_object(parameters, "clientInfo");
    json_object_set_string_member(client, "name", "libsandbox");
    json_object_set_string_member(client, "version", sbx_version());
    g_autoptr(JsonObject) answer =
        self->transport->open(self, values, wait, error)
            ? send_message(self, "initialize", parameters, g_atomic_int_add(&self->last_id, 1) + 1,
                           wait, error)
            : NULL;
    const char *version =
        sbx_json_get_string(sbx_json_get_object(answer, "result"), "protocolVersion");
    if (!answer)
        return FALSE;
    if (!sbx_text_matches(version, "[0-9-]{10}"))
        return sbx_fail(error, SBX_ERROR_PROTOCOL, "it refused to begin: %s",
                        sbx_json_get_string_or(sbx_json_get_object(answer, "error"), "message",
                                               "no reason given"));
    self->version = g_strdup(version);
    g_autoptr(JsonObject) sent =
        send_message(self, "notifications/initialized", NULL, 0, wait, error);
    return sent != NULL;
}

static gboolean ensure_open(SbxMcpServerLink *self, SbxCancel *cancel, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->opening);
    if (g_atomic_int_get(&self->is_broken))
        return sbx_fail(error, SBX_ERROR_STOPPED, "it has ended");
    self->is_open =
        self->is_open ||
        greet(self, sbx_settings_wait(self->host->settings, SBX_SETTING_TIMEOUT_BOOT, cancel),
              error);
    if (!self->is_open)
        sbx_server_link_hang_up(self);
    return self->is_open;
}

JsonObject *sbx_server_link_ask(SbxMcpServerLink *self, const char *method, JsonObject *parameters,
                                SbxWait wait, GError **error)
{
    if (!ensure_open(self, wait.cancel, error))
        return NULL;
    int id = g_atomic_int_add(&self->last_id, 1) + 1;
    JsonObject *answer = send_message(self, method, parameters, id, wait, error);
    if (!sbx_error_is(*error, SBX_ERROR_CANCELLED) && !sbx_error_is(*error, SBX_ERROR_TIMEOUT))
        return answer;
    g_autoptr(JsonObject) notice = json_object_new();
    g_autoptr(GError) ignored = NULL;
    json_object_set_int_member(notice, "requestId", id);
    g_autoptr(JsonObject) sent = send_message(self, "notifications/cancelled", notice, 0,
                                              sbx_wait_for(NULL, NOTICE_TIMEOUT_MS), &ignored);
    return NULL;
}
