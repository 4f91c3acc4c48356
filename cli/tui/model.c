/* Keeps the live view's lists of sandboxes and hosts current. */
#include "output/output.h"
#include "tui/tui.h"

enum {
    LOG_MAX = 1000
};

void tui_set_message(Tui *tui, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(tui->message);
    tui->message = sbx_escape(text);
}

static void free_traffic(void *data)
{
    Traffic *traffic = data;
    g_free(traffic->sandbox);
    g_free(traffic->host);
    g_free(traffic->time);
    g_free(traffic->reason);
    g_free(traffic);
}

static int compare_times(const void *first, const void *second)
{
    return g_strcmp0((*(Traffic *const *)second)->time, (*(Traffic *const *)first)->time);
}

/* Takes `fresh`. A host has one line for each sandbox, which shows the latest that became of it. */
static void note_traffic(Tui *tui, Traffic *fresh)
{
    for (guint i = 0; i < tui->log->len; i++) {
        Traffic *known = tui->log->pdata[i];
        if (!g_str_equal(known->sandbox, fresh->sandbox) || !g_str_equal(known->host, fresh->host))
            continue;
        gint64 count = known->count + fresh->count;
        if (g_strcmp0(fresh->time, known->time) >= 0) {
            Traffic older = *known;
            *known = *fresh;
            *fresh = older;
        }
        known->count = count;
        free_traffic(fresh);
        fresh = g_ptr_array_steal_index(tui->log, i);
        break;
    }
    g_ptr_array_insert(tui->log, 0, fresh);
    g_ptr_array_sort(tui->log, compare_times);
    if (tui->log->len > LOG_MAX)
        g_ptr_array_remove_index(tui->log,
                                 LOG_MAX - (tui->log->pdata[LOG_MAX] == tui->selected_traffic));
}

static Traffic *read_traffic(JsonObject *row, TrafficState state, const char *sandbox_key,
                             const char *time_key)
{
    Traffic *traffic = g_new(Traffic, 1);
    *traffic = (Traffic){
        .state = state,
        .sandbox = format_member(row, sandbox_key),
        .host = format_member(row, "host"),
        .time = format_member(row, time_key),
        .reason = format_member(row, state == TRAFFIC_ALLOWED ? "rule" : "reason"),
        .count = json_object_get_int_member_with_default(row, "count", state != TRAFFIC_WAITING),
    };
    return traffic;
}

static int find_named(JsonNode *rows, const char *name)
{
    JsonArray *array = rows ? json_node_get_array(rows) : NULL;
    for (guint i = 0; array && i < json_array_get_length(array); i++)
        if (g_strcmp0(
                json_object_get_string_member(json_array_get_object_element(array, i), "name"),
                name) == 0)
            return (int)i;
    return -1;
}

/* Whether allowing it for its sandbox could change anything. */
static gboolean is_open(const Tui *tui, const Traffic *traffic)
{
    return traffic && traffic->state != TRAFFIC_ALLOWED &&
           find_named(tui->sandboxes, traffic->sandbox) >= 0;
}

/* A selection that you have not made gives way, once its sandbox is gone. */
static void select_first_refusal(Tui *tui)
{
    const Traffic *selected = tui->selected_traffic;
    if (tui->is_chosen || (selected && find_named(tui->sandboxes, selected->sandbox) >= 0))
        return;
    for (guint i = tui->log->len; i-- > 0;)
        if (is_open(tui, tui->log->pdata[i]))
            tui->selected_traffic = tui->log->pdata[i];
}

static void note_rows(Tui *tui, JsonArray *rows, TrafficState state)
{
    for (guint i = MIN(json_array_get_length(rows), LOG_MAX); i-- > 0;) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (state == TRAFFIC_WAITING) {
            g_autoptr(GDateTime) now = g_date_time_new_now_utc();
            g_autofree char *text = g_date_time_format(now, "%FT%T.000Z");
            json_object_set_string_member(row, "last_seen", text);
        }
        note_traffic(tui,
                     read_traffic(row, state, state == TRAFFIC_WAITING ? "sandbox" : "sandbox_id",
                                  "last_seen"));
    }
}

gboolean tui_load_log(Tui *tui, SbxError **error)
{
    tui->log = g_ptr_array_new_with_free_func(free_traffic);
    g_autoptr(JsonNode) summary = take_json(sbx_audit_summarize(tui->client, NULL, error));
    if (!summary)
        return FALSE;
    JsonObject *lists = json_node_get_object(summary);
    note_rows(tui, json_object_get_array_member(lists, "allowed"), TRAFFIC_ALLOWED);
    note_rows(tui, json_object_get_array_member(lists, "blocked"), TRAFFIC_BLOCKED);
    /* A stuck sandbox must not keep the view from opening. */
    SbxCancel *soon = sbx_cancel_new(error);
    if (!soon)
        return FALSE;
    sbx_cancel_set_timeout_ms(soon, 2000);
    g_autoptr(JsonNode) open = take_json(sbx_network_list_approvals(tui->client, NULL, soon, NULL));
    sbx_cancel_free(soon);
    if (open)
        note_rows(tui, json_node_get_array(open), TRAFFIC_WAITING);
    return TRUE;
}

static gboolean has_field(const SbxEvent *event, const char *name, const char *value)
{
    return g_strcmp0(sbx_event_get_field(event, name), value) == 0;
}

void tui_take_record(const SbxEvent *event, void *tui)
{
    TrafficState state = has_field(event, "decision", "allow") ? TRAFFIC_ALLOWED : TRAFFIC_BLOCKED;
    if (sbx_event_get_kind(event) == SBX_EVENT_APPROVAL_NEEDED)
        state = TRAFFIC_WAITING;
    else if (has_field(event, "handling", "opened") ||
             !(has_field(event, "type", "connection") || has_field(event, "type", "request")))
        return;
    g_autoptr(JsonObject) row = json_object_new();
    for (const char **name = (const char *[]){"sandbox", "host", "time", "rule", "reason", NULL};
         *name; name++)
        json_object_set_string_member(row, *name, sbx_event_get_field(event, *name));
    note_traffic(tui, read_traffic(row, state, "sandbox", "time"));
    select_first_refusal(tui);
}

static JsonObject *find_row(JsonNode *rows, const char *name)
{
    int index = find_named(rows, name);
    return index < 0 ? NULL : json_array_get_object_element(json_node_get_array(rows), index);
}

static void add_usage(JsonObject *row, JsonObject *now, JsonObject *before, gint64 elapsed_ms)
{
    g_autofree char *memory = g_format_size(json_object_get_int_member(now, "memory_bytes"));
    json_object_set_string_member(row, "memory", memory);
    if (!before || elapsed_ms <= 0)
        return;
    gint64 spent =
        json_object_get_int_member(now, "cpu_ms") - json_object_get_int_member(before, "cpu_ms");
    g_autofree char *cpu = g_strdup_printf("%ld%%", MAX(spent, 0) * 100 / elapsed_ms);
    json_object_set_string_member(row, "cpu", cpu);
}

void tui_refresh_sandboxes(Tui *tui)
{
    g_autoptr(SbxError) error = NULL;
    gint64 now = g_get_monotonic_time();
    gint64 elapsed_ms = (now - tui->measured_at) / G_TIME_SPAN_MILLISECOND;
    tui->measured_at = now;
    g_autoptr(JsonNode) rows = take_json(sbx_client_list(tui->client, SBX_LIST_BRIEF, &error));
    g_autoptr(JsonNode) before = g_steal_pointer(&tui->usage);
    tui->usage = rows ? take_json(sbx_client_measure(tui->client, &error)) : NULL;
    if (!tui->usage) {
        tui_set_message(tui, "%s", sbx_error_get_message(error));
        return;
    }
    JsonArray *array = json_node_get_array(rows);
    for (guint i = 0; i < json_array_get_length(array); i++) {
        JsonObject *row = json_array_get_object_element(array, i);
        const char *name = json_object_get_string_member(row, "name");
        if (find_row(tui->usage, name))
            add_usage(row, find_row(tui->usage, name), find_row(before, name), elapsed_ms);
        if (!tui->selected_sandbox)
            tui->selected_sandbox = g_strdup(name);
    }
    g_clear_pointer(&tui->sandboxes, json_node_unref);
    tui->sandboxes = g_steal_pointer(&rows);
    select_first_refusal(tui);
}

int tui_find_selected(const Tui *tui, gboolean in_log)
{
    guint index = 0;
    if (!in_log)
        return find_named(tui->sandboxes, tui->selected_sandbox);
    return g_ptr_array_find(tui->log, tui->selected_traffic, &index) ? (int)index : -1;
}

void tui_move_selection(Tui *tui, int step)
{
    JsonArray *rows = json_node_get_array(tui->sandboxes);
    int count = (int)(tui->is_log_focused ? tui->log->len : json_array_get_length(rows));
    if (count == 0)
        return;
    int index = tui_find_selected(tui, tui->is_log_focused) + step;
    index = CLAMP(index, 0, count - 1);
    if (tui->is_log_focused) {
        tui->selected_traffic = tui->log->pdata[index];
        tui->is_chosen = TRUE;
    } else {
        g_free(tui->selected_sandbox);
        tui->selected_sandbox = format_member(json_array_get_object_element(rows, index), "name");
    }
}
