#include "output/output.h"

#include <stdio.h>
#include <unistd.h>

#include "args/options.h"
#include "output/human.h"
#include "terminal/signals.h"

enum {
    STEP_SHOWN_MAX = 68, /* a line that wraps cannot be erased */
    ARGUMENT_SHOWN_MAX = 400
};

static char *progress_task;
static gboolean progress_line_open;
static gint64 progress_began;
static GPtrArray *denials;

void end_progress(void)
{
    if (progress_line_open)
        (void)fputs("\r\033[K", stderr);
    progress_line_open = FALSE;
}

static void print_line(const char *text)
{
    end_progress();
    /* The terminal may be raw. */
    (void)fprintf(stderr, "sbx: %s%s\n", text, isatty(STDERR_FILENO) ? "\r" : "");
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *escaped = sbx_escape(text);
    print_line(escaped);
}

int usage_error(const Call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    say("%.*s; see: sbx %s --help", ARGUMENT_SHOWN_MAX, text, call->command->name);
    return call->command->runs_command ? EXIT_OWN_FAILURE : EXIT_USAGE;
}

int failure(const Call *call, const SbxError *error)
{
    SbxErrorCode code = sbx_error_get_code(error);
    if (code == SBX_ERROR_CANCELLED) {
        print_line("interrupted");
        return 128 + signals_get_interruption();
    }
    print_line(sbx_error_get_message(error));
    if (!call->command->runs_command)
        return code == SBX_ERROR_INVALID ? EXIT_USAGE : EXIT_FAILED;
    if (code == SBX_ERROR_COMMAND_NOT_FOUND)
        return EXIT_NOT_FOUND;
    return code == SBX_ERROR_NOT_EXECUTABLE ? EXIT_NOT_EXECUTABLE : EXIT_OWN_FAILURE;
}

static void show_progress(const char *task, const char *step, const char *percent)
{
    if (g_strcmp0(task, progress_task) != 0) {
        say("%s", task);
        g_free(progress_task);
        progress_task = g_strdup(task);
        progress_began = g_get_monotonic_time();
    }
    end_progress();
    progress_line_open = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    static const char full[] = "####################";
    int width = (int)strlen(full);
    g_autofree char *bar = percent
                               ? g_strdup_printf("[%-*.*s] ", width,
                                                 (int)strtol(percent, NULL, 10) * width / 100, full)
                               : g_strdup("");
    (void)fprintf(
        stderr, "  [%3lds] %s%.*s%s", (g_get_monotonic_time() - progress_began) / G_USEC_PER_SEC,
        bar, progress_line_open ? STEP_SHOWN_MAX : G_MAXINT, step, progress_line_open ? "" : "\n");
}

static void on_event(const SbxEvent *event, void *call)
{
    SbxEventKind kind = sbx_event_get_kind(event);
    if (kind == SBX_EVENT_PROGRESS && !has_option(call, "no-progress"))
        show_progress(sbx_event_get_field(event, "task"), sbx_event_get_message(event),
                      sbx_event_get_field(event, "percent"));
    else if (kind == SBX_EVENT_NOTICE || kind == SBX_EVENT_APPROVAL_NEEDED)
        print_line(sbx_event_get_message(event));
    else if (kind == SBX_EVENT_NETWORK_DENIED || kind == SBX_EVENT_CHANGE_REFUSED ||
             (kind == SBX_EVENT_FILES_CHANGED && isatty(STDERR_FILENO)))
        g_ptr_array_add(denials, g_strdup(sbx_event_get_message(event)));
    else if (kind == SBX_EVENT_SUSPENDED)
        signals_take_suspension();
}

void show_events(const Call *call)
{
    denials = g_ptr_array_new_with_free_func(g_free);
    sbx_client_set_event_handler(call->client, on_event, (void *)call, NULL);
}

/* The library prints its trace by itself, with the time, when this variable is set. The variable
 * reaches no sandbox, since none gets a variable of ours. */
void show_trace(void)
{
    g_setenv("SBX_DEBUG", "1", TRUE);
}

void print_denials(void)
{
    for (guint i = 0; i < denials->len; i++)
        print_line(denials->pdata[i]);
}

gboolean may_ask(const Call *call)
{
    return !has_option(call, "force") && !has_option(call, "no-input") && isatty(STDIN_FILENO) &&
           isatty(STDERR_FILENO);
}

gboolean confirm(const Call *call, const char *question)
{
    if (!may_ask(call))
        return TRUE;
    g_autofree char *escaped = sbx_escape(question);
    (void)fprintf(stderr, "%s [y/N] ", escaped);
    char answer[64] = "";
    signals_set_prompting(TRUE);
    gboolean answered = fgets(answer, sizeof answer, stdin) != NULL;
    signals_set_prompting(FALSE);
    g_strstrip(answer);
    return answered &&
           (g_ascii_strcasecmp(answer, "y") == 0 || g_ascii_strcasecmp(answer, "yes") == 0);
}

JsonNode *take_json(char *text)
{
    JsonNode *node = text ? json_from_string(text, NULL) : NULL;
    sbx_free(text);
    return node;
}

void print_json(JsonNode *node)
{
    g_autofree char *text = json_to_string(node, TRUE);
    /* These can only be inside strings, where an escape means the same and steers no terminal. */
    for (const char *next = text; *next; next = g_utf8_next_char(next)) {
        gunichar character = g_utf8_get_char(next);
        if (character != '\n' && g_unichar_iscntrl(character))
            printf("\\u%04x", character);
        else
            printf("%.*s", (int)(g_utf8_next_char(next) - next), next);
    }
    putchar('\n');
}

static char *format_value(JsonNode *node)
{
    if (json_node_get_value_type(node) == G_TYPE_STRING)
        return sbx_escape(json_node_get_string(node));
    g_autofree char *text = JSON_NODE_HOLDS_NULL(node) ? NULL : json_to_string(node, FALSE);
    return sbx_escape(text ? text : "");
}

char *format_member(JsonObject *object, const char *name)
{
    JsonNode *node = object ? json_object_get_member(object, name) : NULL;
    if (!node || !JSON_NODE_HOLDS_ARRAY(node))
        return node ? format_value(node) : g_strdup("");
    JsonArray *array = json_node_get_array(node);
    GString *joined = g_string_new(NULL);
    for (guint i = 0; i < json_array_get_length(array); i++) {
        g_autofree char *element = format_value(json_array_get_element(array, i));
        g_string_append_printf(joined, "%s%s", i > 0 ? ", " : "", element);
    }
    return g_string_free(joined, FALSE);
}

static char *format_cell(JsonObject *row, const char *name)
{
    g_autofree char *plain = format_member(row, name);
    guint64 number = g_ascii_strtoull(plain, NULL, 10);
    if (!*plain)
        return g_steal_pointer(&plain);
    if (g_str_has_suffix(name, "_bytes"))
        return g_format_size(number);
    if (g_str_has_suffix(name, "_mib"))
        return g_format_size_full(number << 20, G_FORMAT_SIZE_IEC_UNITS);
    if (g_str_has_suffix(name, "_ms"))
        return format_duration(number);
    g_autoptr(GDateTime) time = g_str_has_suffix(name, "_at") || g_str_has_suffix(name, "_seen")
                                    ? g_date_time_new_from_iso8601(plain, NULL)
                                    : NULL;
    return time ? format_age(g_get_real_time() / G_USEC_PER_SEC - g_date_time_to_unix(time))
                : g_steal_pointer(&plain);
}

void print_field(JsonObject *object, const char *label, const char *name, const char *suffix)
{
    g_autofree char *value = format_cell(object, name);
    if (*value)
        printf("%-14s%s%s\n", label, value, suffix);
}

int print_outcome(const Call *call, JsonNode *outcome, const char *member)
{
    end_progress();
    if (wants_json(call)) {
        print_json(outcome);
    } else if (JSON_NODE_HOLDS_ARRAY(outcome)) {
        JsonArray *rows = json_node_get_array(outcome);
        for (guint i = 0; i < json_array_get_length(rows); i++)
            print_outcome(call, json_array_get_element(rows, i), member);
    } else {
        g_autofree char *value = format_member(json_node_get_object(outcome), member);
        puts(value);
    }
    return EXIT_OK;
}

void print_table(JsonArray *rows, const char *const *columns)
{
    guint count = g_strv_length((char **)columns) / 2;
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    for (gsize column = 0; column < count; column++)
        g_ptr_array_add(cells, g_strdup(columns[2 * column]));
    for (guint row = 0; row < json_array_get_length(rows); row++)
        for (gsize column = 0; column < count; column++)
            g_ptr_array_add(cells, format_cell(json_array_get_object_element(rows, row),
                                               columns[2 * column + 1]));
    g_autofree glong *widths = g_new0(glong, count);
    for (guint i = 0; count > 0 && i < cells->len; i++)
        widths[i % count] = MAX(widths[i % count], g_utf8_strlen(cells->pdata[i], -1));
    for (guint i = 0; count > 0 && i < cells->len; i++) {
        gboolean last = i % count == count - 1;
        glong padding = last ? 0 : widths[i % count] - g_utf8_strlen(cells->pdata[i], -1) + 2;
        printf("%s%*s%s", (char *)cells->pdata[i], (int)padding, "", last ? "\n" : "");
    }
}

void print_rows(const Call *call, JsonNode *rows, const char *const *columns)
{
    if (wants_json(call))
        print_json(rows);
    else
        print_table(json_node_get_array(rows), columns);
}

int print_listing(const Call *call, char *text, const char *const *columns, const SbxError *error)
{
    g_autoptr(JsonNode) rows = take_json(text);
    if (!rows)
        return failure(call, error);
    end_progress();
    print_rows(call, rows, columns);
    return EXIT_OK;
}

static void print_member(JsonObject *object, const char *name, JsonNode *node, void *unused)
{
    g_autofree char *value = format_member(object, name);
    printf("%-15s%s\n", name, value);
}

gboolean print_row(const Call *call, JsonArray *rows, const char *key, const char *value)
{
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (!g_str_equal(json_object_get_string_member(row, key), value))
            continue;
        if (wants_json(call))
            print_json(json_array_get_element(rows, i));
        else
            json_object_foreach_member(row, print_member, NULL);
        return TRUE;
    }
    return FALSE;
}
