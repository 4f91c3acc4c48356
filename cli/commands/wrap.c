/* sbx wrap. */
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "args/options.h"
#include "commands/rules.h"
#include "output/output.h"
#include "terminal/attach.h"
#include "terminal/terminal.h"

static void *end_with(void *pidfd)
{
    while (poll(&(struct pollfd){GPOINTER_TO_INT(pidfd), POLLIN, 0}, 1, -1) < 1) {
    }
    terminal_restore();
    /* The sandbox ends with us, however we end. */
    _exit(128 + SIGHUP);
}

/* PR_SET_PDEATHSIG would not do: it fires when the parent's thread ends. */
static void follow_parent(void)
{
    struct sigaction hang_up;
    sigaction(SIGHUP, NULL, &hang_up);
    int pidfd = hang_up.sa_handler == SIG_IGN ? -1 : (int)syscall(SYS_pidfd_open, getppid(), 0);
    if (pidfd >= 0)
        g_thread_unref(g_thread_new("parent", end_with, GINT_TO_POINTER(pidfd)));
}

static gboolean outputs_are_one(void)
{
    struct stat output;
    struct stat errors;
    return fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &errors) == 0 &&
           output.st_dev == errors.st_dev && output.st_ino == errors.st_ino;
}

static int wrap(Call *call)
{
    const char *script = option_value(call, "command");
    gboolean explains = has_option(call, "explain");
    if (script ? call->rest[0] != NULL : !call->rest[0] && !explains)
        return usage_error(call, "expected either -c STRING or a command");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSpec) spec = spec_for_wrap(call, &error);
    if (spec && explains)
        return apply_variables(call, spec, NULL, &error) ? explain(call, spec)
                                                         : failure(call, error);
    const char *const in_shell[] = {"bash", "-c", script, NULL};
    g_autoptr(SbxCommand) command =
        spec ? sbx_command_new(script ? in_shell : call->rest, &error) : NULL;
    /* Given to the command, the variables are stored nowhere. */
    if (!command || !apply_variables(call, NULL, command, &error))
        return failure(call, error);
    follow_parent();
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_create(call->client, spec, 0, call->cancel, &error);
    if (!sandbox)
        return failure(call, error);
    if (has_option(call, "debug"))
        say("running in the sandbox %s; --explain lists its rules", sbx_sandbox_get_name(sandbox));
    if (outputs_are_one())
        sbx_command_merge_output(command);
    gboolean on_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && outputs_are_one();
    return attach(call, sandbox, command, (Attachment){.input = TRUE, .terminal = on_terminal});
}

static const Option wrap_options[] = {
    {"command", 'c', "STRING", "Run this with bash"},
    {"explain", 0, NULL, "List the rules with their sources, and run nothing"},
    {"debug", 'd', NULL, "Print the sandbox's name, and the trace of -D"},
    {"timeout", 0, "DURATION", "Kill the command after this long, and exit with 124"},
    {0},
};

const Command wrap_command = {
    .name = "wrap",
    .operands = "(-c STRING | [--] COMMAND [ARG...])",
    .summary = "Run one command in a throwaway process sandbox",
    .example = "sbx wrap --hide .env --allow-network '**.example.com:443' -- make test",
    .options =
        (const Option *const[]){wrap_options, settings_file_options, rule_options, network_options,
                                credential_options, variable_options, format_options, NULL},
    .runs_command = TRUE,
    .operands_end_options = TRUE,
    .run = wrap,
};
