/* What the keys of the live view do. */
#include <string.h>

#include "commands/history.h"
#include "output/output.h"
#include "tui/tui.h"

typedef struct Action Action;

typedef struct {
    int key;
    gboolean takes_file;
    const char *verb;
    const char *past;
    HistoryFunc function;
} Settlement;

struct Action {
    const Tui *tui;
    /* Returns what to tell the user, or NULL with the error. */
    char *(*perform)(const Action *action, SbxSandbox *sandbox, SbxError **error);
    char *sandbox; /* NULL for the global rules */
    char *host;
    const Settlement *settlement;
    char *path;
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

static char *settle(const Action *action, SbxSandbox *sandbox, SbxError **error)
{
    const Settlement *how = action->settlement;
    g_autoptr(SbxSelection) selection = sbx_selection_new_for_sandbox(sandbox, error);
    if (!selection || (action->path && !sbx_selection_add_path(selection, action->path, error)))
        return NULL;
    g_autoptr(SbxChanges) changes = how->function(
        action->tui->client, selection, SBX_HISTORY_SUMMARIZE, action->tui->cancel, error);
    const SbxChange *change = NULL;
    gsize count = 0;
    if (!changes)
        return NULL;
    while ((change = sbx_changes_get(changes, count++)))
        if (change->flags & (SBX_CHANGE_IS_LEFT | SBX_CHANGE_IS_UNKEPT))
            return g_strdup_printf("Left %s: %s", change->path, change->note);
    return --count ? g_strdup_printf("%s %zu change%s", how->past, count, count == 1 ? "" : "s")
                   : g_strconcat("There is nothing to ", how->verb, NULL);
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
    g_free(action->path);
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

void tui_settle_changes(Tui *tui, int key)
{
    static const Settlement settlements[] = {
        {'p', TRUE, "apply", "Applied", sbx_history_apply},
        {'d', TRUE, "discard", "Discarded", sbx_history_discard},
        {'u', FALSE, "undo", "Took back", sbx_history_undo},
        {'r', FALSE, "redo", "Redid", sbx_history_redo},
    };
    const Settlement *how = settlements;
    while (how->key != key)
        how++;
    Review *review = &tui->review;
    int index = tui_find_selected_change(review);
    const SbxChange *change = index < 0 ? NULL : sbx_changes_get(review->changes, (gsize)index);
    if (!review->sandbox || (how->takes_file && !(change && change->flags & SBX_CHANGE_IS_HELD))) {
        tui_set_message(tui, "Select a held file first, with the arrow keys");
        return;
    }
    g_autofree char *asked = g_steal_pointer(&tui->message);
    tui_set_message(tui, "Press %c again to %s %s%s", key, how->verb,
                    how->takes_file ? "" : "the latest run of ",
                    how->takes_file ? change->path : review->sandbox);
    if (g_strcmp0(asked, tui->message) != 0)
        return;
    g_clear_pointer(&tui->message, g_free);
    g_clear_pointer(&review->patch, g_strfreev);
    begin(tui, (Action){tui, settle, g_strdup(review->sandbox), .settlement = how,
                        .path = how->takes_file ? g_strdup(change->path) : NULL});
}
