#include "terminal/attach.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"
#include "terminal/detach.h"
#include "terminal/keys.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

enum {
    DEFAULT_ROWS = 24,
    DEFAULT_COLUMNS = 80,
    KILL_TIMEOUT_MS = 2000,
};

const Option variable_options[] = {
    {"env", 'e', "NAME[=VALUE]", "Set a variable; without a value, pass on your own",
     .heading = "Variables"},
    {"env-file", 0, "FILE", "Read variables from a file of NAME=VALUE lines"},
    {0},
};

const Option detach_key_options[] = {
    {"detach-keys", 0, "KEYS", "The keys that detach and leave the job running (default: ctrl-])"},
    {0},
};

static gboolean apply_variable(const char *text, SbxSpec *spec, SbxCommand *command,
                               SbxError **error)
{
    g_autofree char *name = g_strndup(text, strcspn(text, "="));
    const char *value = strchr(text, '=') ? strchr(text, '=') + 1 : NULL;
    return spec ? sbx_spec_set_env(spec, name, value, error)
                : sbx_command_set_env(command, name, value, error);
}

gboolean apply_variables(const Call *call, SbxSpec *spec, SbxCommand *command, SbxError **error)
{
    gboolean applied = TRUE;
    for (guint i = 0; applied && i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        if (g_str_equal(given->option->name, "env"))
            applied = apply_variable(given->value, spec, command, error);
        else if (g_str_equal(given->option->name, "env-file"))
            applied = spec ? sbx_spec_read_env_file(spec, given->value, error)
                           : sbx_command_read_env_file(command, given->value, error);
    }
    return applied;
}

gboolean apply_command_options(const Call *call, SbxCommand *command, SbxError **error)
{
    const char *workdir = option_value(call, "workdir");
    const char *user = option_value(call, "user");
    return (!workdir || sbx_command_set_workdir(command, workdir, error)) &&
           (!user || sbx_command_set_user(command, user, error));
}

static void explain_exit(const SbxProcess *process)
{
    guint32 flags = sbx_process_get_exit_flags(process);
    if (flags & SBX_EXIT_OUT_OF_MEMORY)
        say("the sandbox ran out of memory, and its kernel killed a process; --memory sets more "
            "for a new sandbox");
    if (flags & SBX_EXIT_DISK_FULL)
        say("the sandbox's disk is full; delete files in it, or give a new sandbox more with "
            "--disk");
}

static int time_out(const Call *call, SbxProcess *process)
{
    sbx_process_signal(process, SIGKILL, NULL);
    sbx_cancel_set_timeout_ms(call->cancel, KILL_TIMEOUT_MS);
    sbx_process_relay(process, -1, -1, -1, call->cancel, NULL);
    const char *limit = option_value(call, "timeout");
    say("the command timed out after %s%s, and was killed", limit,
        limit[strspn(limit, "0123456789.")] ? "" : "s");
    return EXIT_TIMED_OUT;
}

/* `terminal` is ours, if the process has one; or else -1. */
static int relay(const Call *call, SbxSandbox *sandbox, SbxProcess *process, gboolean has_input,
                 int terminal)
{
    const char *job = sbx_process_get_job(process);
    end_progress();
    int input = has_input && !job ? keys_watch() : -1;
    if (terminal >= 0 && has_input)
        terminal_make_raw();
    signals_pass_to(process, terminal);
    g_autoptr(SbxError) error = NULL;
    int status = sbx_process_relay(process, job && has_input ? detach_watch(call) : input,
                                   STDOUT_FILENO, STDERR_FILENO, call->cancel, &error);
    signals_pass_to(NULL, -1);
    if (job && status < 0 && terminal >= 0)
        terminal_reset_modes();
    terminal_restore();
    print_denials();
    explain_exit(process);
    if (status >= 0)
        return status;
    if (!job || sbx_error_get_code(error) != SBX_ERROR_CANCELLED)
        return sbx_error_get_code(error) == SBX_ERROR_TIMEOUT ? time_out(call, process)
                                                              : failure(call, error);
    say("the job is still running; to attach again, run: sbx attach %s %s",
        sbx_sandbox_get_name(sandbox), job);
    return detach_was_asked() ? EXIT_OK : 128 + signals_get_interruption();
}

int attach(Call *call, SbxSandbox *sandbox, SbxCommand *command, Attachment how)
{
    int terminal = how.terminal ? terminal_find() : -1;
    guint16 rows = DEFAULT_ROWS;
    guint16 columns = DEFAULT_COLUMNS;
    terminal_get_size(terminal, &rows, &columns);
    if (how.terminal)
        sbx_command_set_terminal(command, rows, columns);
    if (how.input)
        sbx_command_allow_suspend(command);
    g_autoptr(SbxError) error = NULL;
    const char *timeout = option_value(call, "timeout");
    guint64 timeout_ms = 0;
    if (timeout && !sbx_parse_duration_ms(timeout, &timeout_ms, &error))
        return failure(call, error);
    g_autofree char *job =
        how.detached ? sbx_jobs_start(sandbox, command, call->cancel, &error) : NULL;
    g_autoptr(SbxProcess) process =
        how.detached ? NULL
                     : (how.as_job ? sbx_jobs_start_attached
                                   : sbx_sandbox_exec)(sandbox, command, call->cancel, &error);
    if (error && how.undo && sbx_error_get_code(error) == SBX_ERROR_INVALID)
        sbx_sandbox_remove(sandbox, 0, NULL, NULL);
    if (error)
        return failure(call, error);
    if (timeout_ms)
        sbx_cancel_set_timeout_ms(call->cancel, timeout_ms);
    if (process)
        return relay(call, sandbox, process, how.input, terminal);
    if (isatty(STDERR_FILENO))
        say("to follow it, run: sbx %s %s", how.terminal ? "attach" : "logs -f",
            sbx_sandbox_get_name(sandbox));
    puts(job);
    return EXIT_OK;
}

static gboolean has_terminal(SbxSandbox *sandbox, const char *job)
{
    g_autoptr(JsonNode) listing = take_json(sbx_jobs_list(sandbox, NULL));
    for (guint i = 0; listing && i < json_array_get_length(json_node_get_array(listing)); i++) {
        JsonObject *row = json_array_get_object_element(json_node_get_array(listing), i);
        g_autofree char *id = format_member(row, "id");
        if (g_str_equal(id, job))
            return json_object_get_boolean_member_with_default(row, "terminal", FALSE);
    }
    return FALSE;
}

int attach_to_job(Call *call, SbxSandbox *sandbox, const char *job)
{
    int status = detach_read_keys(call);
    int terminal = terminal_find();
    guint16 rows = 0;
    guint16 columns = 0;
    if (status != 0)
        return status;
    terminal_get_size(terminal, &rows, &columns);
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxProcess) process =
        sbx_jobs_attach(sandbox, job, rows, columns, call->cancel, &error);
    return process ? relay(call, sandbox, process, TRUE,
                           has_terminal(sandbox, sbx_process_get_job(process)) ? terminal : -1)
                   : failure(call, error);
}
