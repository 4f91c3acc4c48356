/* jobs, logs, wait, attach and kill */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"
#include "terminal/attach.h"

static int jobs(Call *call)
{
    static const char *const columns[] = {
        "JOB",       "id",       "PROGRAM",  "program", "STATUS",     "status", "EXIT",
        "exit_code", "TERMINAL", "terminal", "STARTED", "started_at", NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    char *rows = sandbox ? sbx_jobs_list(sandbox, &error) : NULL;
    return print_listing(call, rows, columns, error);
}

static int logs(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    if (sandbox)
        sbx_jobs_copy_log(sandbox, operand(call, 1), STDOUT_FILENO,
                          has_option(call, "follow") ? SBX_LOG_FOLLOW : 0, call->cancel, &error);
    return !error || sbx_error_get_code(error) == SBX_ERROR_CLOSED ? EXIT_OK : failure(call, error);
}

static int wait_for(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    guint64 timeout_ms = 0;
    if (has_option(call, "timeout") &&
        !sbx_parse_duration_ms(option_value(call, "timeout"), &timeout_ms, &error))
        return failure(call, error);
    if (timeout_ms)
        sbx_cancel_set_timeout_ms(call->cancel, timeout_ms);
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    int status = sandbox ? sbx_jobs_wait(sandbox, operand(call, 1), call->cancel, &error) : -1;
    if (status >= 0 || sbx_error_get_code(error) != SBX_ERROR_TIMEOUT)
        return status >= 0 ? status : failure(call, error);
    say("the job still runs");
    return EXIT_TIMED_OUT;
}

static int attach_to(Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    return sandbox ? attach_to_job(call, sandbox, operand(call, 1)) : failure(call, error);
}

/* 0 if there is none of that name. */
static int find_signal(const char *given)
{
    guint64 number = 0;
    if (g_ascii_string_to_unsigned(given, 10, 1, NSIG - 1, &number, NULL))
        return (int)number;
    given += g_ascii_strncasecmp(given, "SIG", strlen("SIG")) == 0 ? strlen("SIG") : 0;
    for (int each = 1; each < NSIG; each++)
        if (sigabbrev_np(each) && g_ascii_strcasecmp(sigabbrev_np(each), given) == 0)
            return each;
    return 0;
}

static int send_signal(Call *call)
{
    int number = has_option(call, "signal") ? find_signal(option_value(call, "signal")) : SIGKILL;
    if (!number)
        return usage_error(call, "'%s' is not a signal", option_value(call, "signal"));
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 0), &error);
    return sandbox && sbx_jobs_signal(sandbox, operand(call, 1), number, call->cancel, &error)
               ? EXIT_OK
               : failure(call, error);
}

static const Option logs_options[] = {
    {"follow", 'f', NULL, "Go on until the job ends"},
    {0},
};

static const Option wait_options[] = {
    {"timeout", 0, "DURATION", "Exit with 124 after this long, and leave the job running"},
    {0},
};

static const Option kill_options[] = {
    {"signal", 's', "SIGNAL", "Such as TERM or 15 (default: KILL)"},
    {0},
};

const Command jobs_command = {
    .name = "jobs",
    .heading = "Jobs",
    .operands = "SANDBOX",
    .summary = "List a sandbox's jobs",
    .example = "sbx jobs claude-myproject",
    .options = (const Option *const[]){format_options, NULL},
    .min_operands = 1,
    .max_operands = 1,
    .run = jobs,
};

const Command logs_command = {
    .name = "logs",
    .operands = "SANDBOX [JOB]",
    .summary = "Print a job's output",
    .example = "sbx logs -f claude-myproject",
    .options = (const Option *const[]){logs_options, NULL},
    .min_operands = 1,
    .max_operands = 2,
    .run = logs,
};

const Command wait_command = {
    .name = "wait",
    .operands = "SANDBOX [JOB]",
    .summary = "Wait for a job, and exit with its status",
    .example = "sbx wait claude-myproject 1",
    .options = (const Option *const[]){wait_options, NULL},
    .min_operands = 1,
    .max_operands = 2,
    .runs_command = TRUE,
    .run = wait_for,
};

const Command attach_command = {
    .name = "attach",
    .operands = "SANDBOX [JOB]",
    .summary = "Go back to a job that runs",
    .example = "sbx attach claude-myproject",
    .options = (const Option *const[]){detach_key_options, NULL},
    .min_operands = 1,
    .max_operands = 2,
    .runs_command = TRUE,
    .run = attach_to,
};

const Command kill_command = {
    .name = "kill",
    .operands = "SANDBOX [JOB]",
    .summary = "End a job, or send it a signal",
    .example = "sbx kill -s TERM claude-myproject 1",
    .options = (const Option *const[]){kill_options, NULL},
    .min_operands = 1,
    .max_operands = 2,
    .run = send_signal,
};
