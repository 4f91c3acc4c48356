/* The connections that wait for the user's answer. */
#include <string.h>

#include "api/network/edit.h"
#include "base/error.h"
#include "client/control.h"
#include "net/fetch.h"

static JsonArray *gather(SbxClient *client, const SbxSandbox *scope, SbxCancel *cancel,
                         GError **error)
{
    g_autoptr(GPtrArray) sandboxes = sbx_sandboxes_open(client, scope, error);
    g_autoptr(GPtrArray) answers =
        sandboxes ? sbx_control_ask_each(sandboxes, SBX_MSG_APPROVALS, "is left out", cancel)
                  : NULL;
    if (!answers || !sbx_wait_check(sbx_wait_unlimited(cancel), error))
        return NULL;
    JsonArray *rows = json_array_new();
    for (guint i = 0; i < answers->len; i++) {
        g_autoptr(JsonObject) listing =
            sbx_json_parse(sbx_message_get_text(answers->pdata[i], SBX_KEY_JSON), NULL);
        g_autoptr(GPtrArray) questions = sbx_json_dup_objects(listing, "questions");
        for (guint j = 0; questions && j < questions->len; j++)
            json_array_add_object_element(rows, json_object_ref(questions->pdata[j]));
    }
    return rows;
}

char *sbx_network_list_approvals(SbxClient *client, SbxSandbox *scope, SbxCancel *cancel,
                                 SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(JsonArray) rows = gather(client, scope, cancel, error);
    return rows ? sbx_json_print_array(rows) : NULL;
}

static char *find_host(SbxSandbox *sandbox, const char *id, SbxCancel *cancel, GError **error)
{
    g_autoptr(JsonArray) rows =
        sandbox ? gather(sandbox->client, sandbox, cancel, error) : json_array_new();
    for (guint i = 0; rows && i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (g_strcmp0(sbx_json_get_string(row, "id"), id) == 0)
            return g_strdup(sbx_json_get_string(row, "host"));
    }
    if (rows)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      "no question '%s' is open; `sbx policy approval ls` lists them", id);
    return NULL;
}

static gboolean release(const SbxSandbox *sandbox, const char *id, gboolean approved,
                        SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return FALSE;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autoptr(SbxChannel) channel = NULL;
    if (!sbx_control_connect(sandbox, wait, &channel, error))
        return FALSE;
    if (!channel)
        return sbx_fail(error, SBX_ERROR_NOT_FOUND, "the question '%s' is no longer open", id);
    SbxMessage *request = sbx_message_new(SBX_MSG_ANSWER);
    sbx_message_set_text(request, SBX_KEY_ID, id);
    sbx_message_set_number(request, SBX_KEY_APPROVED, approved);
    g_autoptr(SbxMessage) done = sbx_control_ask(sandbox, channel, request, NULL, wait, error);
    return done != NULL;
}

bool sbx_network_answer(SbxClient *client, const char *id, SbxAnswer answer, SbxCancel *cancel,
                        SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(id, "the question's id", error))
        return false;
    if (answer < SBX_ANSWER_DISMISS || answer > SBX_ANSWER_ALWAYS)
        return sbx_fail(error, SBX_ERROR_INVALID, "unknown answer %d", answer);
    g_autofree char *name = g_strndup(id, strcspn(id, ":"));
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, name, NULL);
    g_autofree char *host = find_host(sandbox, id, cancel, error);
    if (!host || !sandbox)
        return false;
    if (answer <= SBX_ANSWER_ONCE)
        return release(sandbox, id, answer == SBX_ANSWER_ONCE, cancel, error);
    /* The new rule releases what waits. A sandbox with a list of its own takes no global allow. */
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    gboolean is_global = answer == SBX_ANSWER_ALWAYS;
    return record &&
           (!is_global || sbx_scope_add_rules(client, NULL, SBX_RULE_ALLOW, host, cancel, error)) &&
           ((is_global &&
             !sbx_rules_find(record->options->rules, SBX_SWITCH_LISTED_HOSTS_ONLY, "true")) ||
            sbx_scope_add_rules(client, sandbox, SBX_RULE_ALLOW, host, cancel, error));
}
