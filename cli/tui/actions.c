/* What the keys of the live view do. */
#include <string.h>

#include "output/output.h"
#include "tui/tui.h"

typedef struct Action Action;

struct Action {
    const Tui *tui;
    /* Returns what to tell the user, or NULL with the error. */
    char *(*perform)(const Action *action, SbxSandbox *sandbox, SbxError **error);
    char *sandbox; /* NULL for the global rules */
    char *host;
};

static char *allow(const Action *action, SbxSandbox *sandbox, SbxError **error)
{
    const Tui *tui = action->tui;
    /* A new rule also decides the connections that wait for it. */
    if (!sbx_network_add_rules(tui->client, sandbox, SBX_RULE_ALLOW, action->host, tui->cancel,
                               error))
        return NULL;
    g_autoptr(JsonNode) check =
        take_json(sbx_network_check(tui->client, sandbox, NULL, action->host, tui->cancel, NULL));
    JsonObject *verdict = check ? json_node_get_object(check) : NULL;
    g_autofree char *decision = format_member(verdict, "decision");
    g_autofree char *reason = format_member(verdict, "reason");
    return g_str_equal(decision, "deny")
               ? g_strdup_printf("Still blocked: %s", reason)
               : g_strdup_printf("Allowed %s for %s", action->host,
                                 sandbox ? action->sandbox : "every sandbox");
}

static char *start(const Action *action, SbxSandbox *sandbox, SbxError **error)
{
    return sbx_sandbox_start(sandbox, action->tui->cancel, error)
               ? g_strconcat("Started ", action->sandbox, NULL)
               : NULL;
}

static char *stop(const Action *action, SbxSandbox *sandbox, SbxError **error)
{
    return sbx_sandbox_stop(sandbox, 0, action->tui->cancel, error)
               ? g_strconcat("Stopped ", action->sandbox, NULL)
               : NULL;
}

static void *work(void *data)
{
    g_autofree Action *action = data;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox =
        action->sandbox ? sbx_sandbox_open(action->tui->client, action->sandbox, &error) : NULL;
    char *outcome = error ? NULL : action->perform(action, sandbox, &error);
    g_async_queue_push(action->tui->outcomes,
                       outcome ? outcome : g_strdup(sbx_error_get_message(error)));
    g_free(action->sandbox);
    g_free(action->host);
    return NULL;
}

static void begin(Tui *tui, Action action)
{
    g_ptr_array_add(tui->workers, g_thread_new("action", work, g_memdup2(&action, sizeof action)));
}

/* The sandbox chose this text, which must not read as a wildcard, a range or a list. */
static gboolean is_one_host(const char *host)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyz0123456789.-_:[]";
    return *host && !host[strspn(host, plain)];
}

void tui_allow_selected(Tui *tui, gboolean everywhere)
{
    const Traffic *traffic = tui->selected_traffic;
    g_autofree char *question = g_strdup_printf("Press A again to allow %s for every sandbox",
                                                traffic ? traffic->host : "");
    if (!traffic || traffic->state == TRAFFIC_ALLOWED)
        tui_set_message(tui, "Select a blocked host first, with the arrow keys");
    else if (!is_one_host(traffic->host))
        tui_set_message(tui, "'%s' is not one host", traffic->host);
    else if (everywhere && g_strcmp0(tui->message, question) != 0)
        tui_set_message(tui, "%s", question);
    else
        begin(tui, (Action){tui, allow, everywhere ? NULL : g_strdup(traffic->sandbox),
                            g_strdup(traffic->host)});
}

void tui_start_or_stop_selected(Tui *tui)
{
    int index = tui_find_selected(tui, FALSE);
    if (index < 0)
        return;
    JsonObject *row = json_array_get_object_element(json_node_get_array(tui->sandboxes), index);
    gboolean runs = g_str_equal(json_object_get_string_member(row, "status"), "running");
    /* A stop ends an agent's work, so one stray key is not enough. */
    g_autofree char *question = g_strdup_printf("Press s again to stop %s", tui->selected_sandbox);
    if (runs && g_strcmp0(tui->message, question) != 0) {
        tui_set_message(tui, "%s", question);
        return;
    }
    tui_set_message(tui, "%s %s", runs ? "Stopping" : "Starting", tui->selected_sandbox);
    begin(tui, (Action){tui, runs ? stop : start, g_strdup(tui->selected_sandbox)});
}
