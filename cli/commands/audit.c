/* audit and events */
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "output/output.h"
#include "terminal/signals.h"

static int verify(const Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) report =
        take_json(sbx_audit_verify(call->client, operand(call, 1), &error));
    if (!report)
        return failure(call, error);
    print_rows(call, report,
               (const char *[]){"RECORD", "name", "OK", "ok", "RECORDS", "records", "PROBLEM",
                                "problem", NULL});
    JsonArray *rows = json_node_get_array(report);
    for (guint i = 0; i < json_array_get_length(rows); i++)
        if (!json_object_get_boolean_member(json_array_get_object_element(rows, i), "ok"))
            return EXIT_FAILED;
    return EXIT_OK;
}

static void print_record(const Call *call, const char *line)
{
    static const char *const names[] = {"time",   "sandbox",   "type", "decision", "state",
                                        "method", "request",   "host", "secret",   "place",
                                        "user",   "namespace", "key",  "path",     "program",
                                        "listen", "server",    "tool", "id",       "count"};
    g_autoptr(JsonNode) node = wants_json(call) ? NULL : json_from_string(line, NULL);
    /* The file is escaped already, unless somebody has edited it. */
    if (!node || !JSON_NODE_HOLDS_OBJECT(node)) {
        g_autofree char *escaped = sbx_escape(line);
        puts(escaped);
        return;
    }
    JsonObject *record = json_node_get_object(node);
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *value = format_member(record, names[i]);
        printf("%s%s", i > 0 && *value ? " " : "", value);
    }
    gboolean has_reason = json_object_has_member(record, "reason");
    g_autofree char *why = format_member(record, has_reason ? "reason" : "rule");
    printf("%s%s\n", !*why ? "" : has_reason ? ": " : ": by the rule ", why);
}

static int audit(Call *call)
{
    if (g_strcmp0(operand(call, 0), "verify") == 0)
        return verify(call);
    if (operand(call, 1))
        return usage_error(call, "expected %s", call->command->operands);
    g_autoptr(SbxError) error = NULL;
    char *text = sbx_audit_read(call->client, operand(call, 0), &error);
    if (!text)
        return failure(call, error);
    for (char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        print_record(call, line);
    }
    sbx_free(text);
    return EXIT_OK;
}

static void on_record(const SbxEvent *event, void *call)
{
    size_t size = 0;
    const char *data = sbx_event_get_data(event, &size);
    g_autofree char *line = g_strndup(data, size);
    if (sbx_event_get_kind(event) == SBX_EVENT_AUDIT)
        print_record(call, line);
}

static int events(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSubscription) subscription =
        sbx_audit_subscribe(call->client, operand(call, 0), on_record, call, NULL, &error);
    if (!subscription)
        return failure(call, error);
    /* There is no call to cancel. The next writer clears the subscription away. */
    signals_set_prompting(TRUE);
    say("waiting for events; Ctrl-C ends this");
    while (fflush(stdout) == 0) {
        poll(&(struct pollfd){sbx_client_get_fd(call->client), POLLIN, 0}, 1, -1);
        sbx_client_dispatch(call->client);
    }
    return EXIT_FAILED;
}

const Command audit_command = {
    .name = "audit",
    .operands = "[verify] [SANDBOX | wrap | proxy]",
    .summary = "Print or verify the record of connections, requests and commands",
    .example = "sbx audit shell-myproject --json",
    .options = (const Option *const[]){format_options, NULL},
    .max_operands = 2,
    .run = audit,
};

const Command events_command = {
    .name = "events",
    .operands = "[SANDBOX | wrap | proxy]",
    .summary = "Print each audit record as it is made",
    .example = "sbx events --json",
    .options = (const Option *const[]){format_options, NULL},
    .max_operands = 1,
    .run = events,
};
