/* sbx exec. */
#include "args/options.h"
#include "output/output.h"
#include "terminal/attach.h"

static int exec(Call *call)
{
    if (!call->rest[0])
        return usage_error(call, "expected a command after the sandbox's name");
    Attachment how = {has_option(call, "interactive"), has_option(call, "tty"),
                      .detached = has_option(call, "detach")};
    if (how.detached && has_option(call, "timeout"))
        return usage_error(call, "a job takes no --timeout; begin its command with timeout(1)");
    const char *timeout = option_value(call, "timeout");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxCommand) command = sbx_command_new(call->rest, &error);
    if (!command || !apply_variables(call, NULL, command, &error) ||
        !apply_command_options(call, command, &error) ||
        (timeout && !sbx_parse_duration_ms(timeout, &(guint64){0}, &error)))
        return failure(call, error);
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    const char *wanted = option_value(call, "isolation");
    g_autoptr(JsonNode) details =
        sandbox && wanted ? take_json(sbx_sandbox_describe(sandbox, &error)) : NULL;
    if (error)
        return failure(call, error);
    g_autofree char *kind =
        details ? format_member(json_node_get_object(details), "isolation") : NULL;
    if (kind && g_ascii_strcasecmp(kind, wanted) != 0)
        return usage_error(call, "sandbox '%s' has the isolation '%s', not '%s'", operand(call, 0),
                           kind, wanted);
    return attach(call, sandbox, command, how);
}

static const Option exec_options[] = {
    {"detach", 'd', NULL, "Run it as a job, and print the job's ID"},
    {"interactive", 'i', NULL, "Pass on standard input"},
    {"tty", 't', NULL, "Give the command a terminal"},
    {"user", 'u', "USER[:GROUP]", "Run as this user"},
    {"workdir", 'w', "DIR", "Start in this folder"},
    {"isolation", 0, "KIND", "Fail unless the sandbox is of this kind: vm or process",
     "vm|process"},
    {"timeout", 0, "DURATION", "Kill the command after this long, and exit with 124"},
    {0},
};

const Command exec_command = {
    .name = "exec",
    .operands = "SANDBOX [--] COMMAND [ARG...]",
    .summary = "Run a command in a sandbox, starting it if need be",
    .example = "sbx exec -it shell-myproject bash",
    .options = (const Option *const[]){exec_options, variable_options, NULL},
    .min_operands = 1,
    .max_operands = 1,
    .runs_command = TRUE,
    .operands_end_options = TRUE,
    .run = exec,
};
