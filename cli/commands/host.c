/* prepare, agents, setup, diagnose and version */
#include <stdio.h>

#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"

static int prepare(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    for (guint i = 0; !error && operand(call, i); i++) {
        g_autoptr(JsonNode) row =
            take_json(sbx_agents_install(call->client, operand(call, i), call->cancel, &error));
        if (row)
            say("%s is at version %s",
                json_object_get_string_member(json_node_get_object(row), "name"),
                json_object_get_string_member(json_node_get_object(row), "version"));
    }
    return !error && sbx_client_prepare(call->client, call->cancel, &error) ? EXIT_OK
                                                                            : failure(call, error);
}

static int agents(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    char *rows = sbx_agents_list(call->client, &error);
    return print_listing(
        call, rows,
        (const char *[]){"AGENT", "name", "INSTALLED", "version", "KEYS", "services", NULL}, error);
}

static int set_up_ssh(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    if (!sbx_client_add_ssh_config(call->client, option_value(call, "config"), call->cancel,
                                   &error))
        return failure(call, error);
    say("`ssh NAME.sbx` now reaches the sandbox NAME");
    return EXIT_OK;
}

static int undo_ssh(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    return sbx_client_remove_ssh_config(call->client, option_value(call, "config"), &error)
               ? EXIT_OK
               : failure(call, error);
}

static const Verb verbs[] = {
    {"ssh remove", "", 0, 0, "config", undo_ssh},
    {"ssh", "", 0, 0, "config", set_up_ssh},
    {0},
};

static void print_check(JsonObject *check)
{
    g_autofree char *message = format_member(check, "message");
    g_autofree char *fix = format_member(check, "fix");
    printf("%-5s %-20s %s\n", json_object_get_string_member(check, "status"),
           json_object_get_string_member(check, "name"), message);
    if (*fix)
        printf("%26s %s\n", "fix:", fix);
}

static int diagnose(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) report = take_json(sbx_client_diagnose(call->client, call->cancel, &error));
    if (!report)
        return failure(call, error);
    JsonArray *checks = json_node_get_array(report);
    int status = EXIT_OK;
    for (guint i = 0; i < json_array_get_length(checks); i++) {
        JsonObject *check = json_array_get_object_element(checks, i);
        if (g_str_equal(json_object_get_string_member(check, "status"), "fail"))
            status = EXIT_FAILED;
        if (!wants_json(call))
            print_check(check);
    }
    if (wants_json(call))
        print_json(report);
    return status;
}

static int version(Call *call)
{
    printf(wants_json(call) ? "{\"version\": \"%s\"}\n" : "sbx %s\n", sbx_version());
    return EXIT_OK;
}

static const Option setup_options[] = {
    {"config", 0, "FILE", "The file to change (default: ~/.ssh/config)"},
    {0},
};

const Command prepare_command = {
    .name = "prepare",
    .operands = "[AGENT[@VERSION]...]",
    .summary = "Build the default image, and install or update agents, before first use",
    .example = "sbx prepare claude",
    .max_operands = G_MAXUINT,
    .run = prepare,
};

const Command agents_command = {
    .name = "agents",
    .heading = "Agents, kits and images",
    .operands = "",
    .summary = "List the built-in agents",
    .example = "sbx agents",
    .options = (const Option *const[]){format_options, NULL},
    .run = agents,
};

const Command setup_command = {
    .name = "setup",
    .operands = "ssh [remove]",
    .summary = "Make `ssh NAME.sbx` work, for remote editors",
    .example = "sbx setup ssh",
    .options = (const Option *const[]){setup_options, NULL},
    .min_operands = 1,
    .max_operands = 2,
    .verbs = verbs,
    .run = run_verb,
};

const Command diagnose_command = {
    .name = "diagnose",
    .operands = "",
    .summary = "Check the host and the running sandboxes, and say how to mend each fault",
    .example = "sbx diagnose",
    .options = (const Option *const[]){format_options, NULL},
    .run = diagnose,
};

const Command version_command = {
    .name = "version",
    .alias = "--version",
    .operands = "",
    .summary = "Print the version",
    .example = "sbx version --json",
    .options = (const Option *const[]){format_options, NULL},
    .run = version,
};
