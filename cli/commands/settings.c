/* sbx settings and its verbs. */
#include <stdio.h>

#include "args/options.h"
#include "output/output.h"

static int list(const Call *call)
{
    static const char *const columns[] = {"KEY",    "key",         "VALUE",       "value", "SOURCE",
                                          "source", "DESCRIPTION", "description", NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows = take_json(sbx_client_list_settings(call->client, &error));
    if (!rows)
        return failure(call, error);
    print_rows(call, rows, columns);
    return EXIT_OK;
}

/* The row of `key`, or NULL. */
static JsonNode *find_row(const Call *call, const char *key)
{
    g_autoptr(JsonNode) listing = take_json(sbx_client_list_settings(call->client, NULL));
    JsonArray *rows = listing ? json_node_get_array(listing) : NULL;
    for (guint i = 0; rows && i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        if (g_ascii_strcasecmp(json_object_get_string_member(row, "key"), key) == 0)
            return json_array_dup_element(rows, i);
    }
    return NULL;
}

static int get(const Call *call, const char *key)
{
    g_autoptr(SbxError) error = NULL;
    char *value = sbx_client_read_setting(call->client, key, &error);
    if (!value)
        return failure(call, error);
    g_autoptr(JsonNode) row = wants_json(call) ? find_row(call, key) : NULL;
    if (row)
        print_json(row);
    else
        puts(value);
    sbx_free(value);
    return EXIT_OK;
}

static int store(const Call *call, const char *key, const char *value)
{
    g_autoptr(SbxError) error = NULL;
    if (!sbx_client_write_setting(call->client, key, value, call->cancel, &error))
        return failure(call, error);
    g_autoptr(JsonNode) row = find_row(call, key);
    JsonObject *fields = row ? json_node_get_object(row) : NULL;
    if (fields && g_str_equal(json_object_get_string_member(fields, "source"), "env"))
        say("%s is set, and overrides this", json_object_get_string_member(fields, "env"));
    return EXIT_OK;
}

static int settings(Call *call)
{
    const char *verb = operand(call, 0);
    guint count = call->operands->len;
    if (!verb || (count == 1 && (g_str_equal(verb, "ls") || g_str_equal(verb, "list"))))
        return list(call);
    if (count == 2 && g_str_equal(verb, "get"))
        return get(call, operand(call, 1));
    if ((count == 3 && g_str_equal(verb, "set")) || (count == 2 && g_str_equal(verb, "unset")))
        return store(call, operand(call, 1), operand(call, 2));
    return usage_error(call, "expected %s", call->command->operands);
}

const Command settings_command = {
    .name = "settings",
    .heading = "Set-up",
    .operands = "ls | get KEY | set KEY VALUE | unset KEY",
    .summary = "Show and change settings",
    .example = "sbx settings set sandbox.memory 4g",
    .options = (const Option *const[]){format_options, NULL},
    .max_operands = 3,
    .run = settings,
};
