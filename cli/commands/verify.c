/* sbx verify. */
#include "args/options.h"
#include "commands/rules.h"
#include "output/output.h"

static gboolean gives_rules(const Call *call)
{
    const Option *const groups[] = {settings_file_options, rule_options};
    for (gsize i = 0; i < G_N_ELEMENTS(groups); i++)
        for (const Option *option = groups[i]; option->name; option++)
            if (has_option(call, option->name))
                return TRUE;
    return FALSE;
}

static guint count_unproven(JsonArray *rows)
{
    guint count = 0;
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        const char *result =
            json_object_get_string_member(json_array_get_object_element(rows, i), "result");
        count += !g_str_equal(result, "held");
    }
    return count;
}

static int verify(Call *call)
{
    static const char *const columns[] = {"RESULT", "result",  "RULE",    "rule", "DETAIL",
                                          "detail", "CONTROL", "control", NULL};
    const char *name = operand(call, 0);
    if (name && gives_rules(call))
        return usage_error(call, "give either a sandbox or rules");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSpec) spec = name ? NULL : spec_for_wrap(call, &error);
    g_autoptr(SbxSandbox) sandbox =
        name   ? sbx_sandbox_open(call->client, name, &error)
        : spec ? sbx_sandbox_create(call->client, spec, 0, call->cancel, &error)
               : NULL;
    g_autoptr(JsonNode) report =
        sandbox ? take_json(sbx_sandbox_verify(sandbox, call->cancel, &error)) : NULL;
    if (!report)
        return failure(call, error);
    JsonArray *rows = json_node_get_array(report);
    if (wants_json(call))
        print_json(report);
    else
        print_table(rows, columns);
    guint unproven = count_unproven(rows);
    if (unproven > 0)
        say("%u of %u rules failed or went untested", unproven, json_array_get_length(rows));
    return unproven > 0 ? EXIT_FAILED : EXIT_OK;
}

const Command verify_command = {
    .name = "verify",
    .operands = "[SANDBOX]",
    .summary = "Try each rule from inside a sandbox, or inside what `wrap` would make",
    .example = "sbx verify -s .claude/settings.json",
    .options = (const Option *const[]){settings_file_options, rule_options, network_options,
                                       credential_options, format_options, NULL},
    .max_operands = 1,
    .run = verify,
};
