#include "api/exec/action.h"
#include "api/exec/exec.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "ipc/guest.h"

#include <string.h>

enum {
    REMARK_MAX = 1000,
    ANSWER_MAX = 1 << 20
};

/* `stall_ms` gets the longest time for which nothing may move. */
static SbxProcess *start(SbxSandbox *sandbox, const SbxCommand *command, guint64 *stall_ms,
                         SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    *stall_ms = settings ? sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_BOOT) : 0;
    return settings ? sbx_process_start(sandbox, command, cancel, error) : NULL;
}

static SbxProcess *start_action(SbxSandbox *sandbox, const char *const *argv, guint64 *stall_ms,
                                SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxCommand) command = sbx_command_new(argv, NULL);
    command->action = TRUE;
    return start(sandbox, command, stall_ms, cancel, error);
}

/* Returns what it said on `stream`, if it succeeded. */
static char *finish(SbxProcess *process, SbxStream stream, SbxWait wait, GError **error)
{
    g_autoptr(GString) said = g_string_new(NULL);
    sbx_process_close_input(process);
    for (ssize_t size = -1; size != 0;) {
        char piece[4096];
        if (!sbx_wait_fd(wait, process->streams[stream], POLLIN, error))
            return NULL;
        size = read(process->streams[stream], piece, sizeof piece);
        size = size < 0 && !sbx_errno_is_transient() ? 0 : size;
        if (g_string_append_len(said, piece, MAX(size, 0))->len > ANSWER_MAX) {
            sbx_error_set(error, SBX_ERROR_LIMIT,
                          "the sandbox's answer is over the limit of %d KiB", ANSWER_MAX >> 10);
            return NULL;
        }
    }
    int status = sbx_process_await(process, wait, error);
    if (status > 0)
        sbx_error_set(error,
                      status == SBX_ACTION_NOT_FOUND ? SBX_ERROR_NOT_FOUND : SBX_ERROR_FAILED,
                      "in sandbox '%s': %s", process->sandbox_name,
                      said->len > 0 ? g_strchomp(said->str) : "a step failed");
    return status == 0 ? g_string_free(g_steal_pointer(&said), FALSE) : NULL;
}

/* If the stream was cut, the action knows why. What it says otherwise is for the user. */
static gboolean conclude(SbxProcess *process, GError *failure, SbxWait wait, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autofree char *said = !failure || sbx_error_is(failure, SBX_ERROR_CLOSED)
                                ? finish(process, SBX_STDERR, wait, &cause)
                                : NULL;
    g_auto(GStrv) remarks = g_strsplit(said && !failure ? said : "", "\n", -1);
    for (char **remark = remarks; *remark; remark++) {
        g_autofree char *text = sbx_text_line(*remark, REMARK_MAX);
        if (*text)
            sbx_report_notice(&process->client->reporter, text);
    }
    if (cause || failure)
        g_propagate_error(error, g_error_copy(cause ? cause : failure));
    return !cause && !failure;
}

gboolean sbx_action_perform(SbxSandbox *sandbox, const char *const *argv, SbxCancel *cancel,
                            GError **error)
{
    guint64 stall_ms = 0;
    g_autoptr(SbxCommand) command = sbx_command_new(argv, NULL);
    command->action = TRUE;
    command->workdir = g_strdup("/");
    g_autoptr(SbxProcess) process = start(sandbox, command, &stall_ms, cancel, error);
    return process && conclude(process, NULL, sbx_wait_for(cancel, stall_ms), error);
}

gboolean sbx_action_take_tree(SbxSandbox *sandbox, const char *const *argv, SbxTreeSink *sink,
                              SbxCancel *cancel, GError **error)
{
    guint64 stall_ms = 0;
    g_autoptr(SbxProcess) process = start_action(sandbox, argv, &stall_ms, cancel, error);
    g_autoptr(GError) failure = NULL;
    if (!process)
        return FALSE;
    sbx_tree_receive(process->streams[SBX_STDOUT], sink, cancel, stall_ms, &failure);
    return conclude(process, failure, sbx_wait_for(cancel, stall_ms), error);
}

static void tell_left_out(const char *text, void *reporter)
{
    sbx_report_notice(reporter, text);
}

gboolean sbx_action_give_tree(SbxSandbox *sandbox, const char *const *argv, int folder,
                              const char *name, SbxCancel *cancel, GError **error)
{
    guint64 stall_ms = 0;
    g_autoptr(SbxProcess) process = start_action(sandbox, argv, &stall_ms, cancel, error);
    g_autoptr(GError) failure = NULL;
    if (!process)
        return FALSE;
    g_autoptr(SbxTreeSink) sink =
        sbx_tree_sender_new(process->streams[STDIN_FILENO], cancel, stall_ms);
    SbxTreeWalk walk = {sink, sbx_wait_unlimited(cancel), .data = &sandbox->client->reporter,
                        .left_out = tell_left_out};
    sbx_tree_walk(&walk, folder, name, &failure);
    /* The action must learn of the failure, so that it removes the file that it has begun. */
    if (failure && !sbx_error_is(failure, SBX_ERROR_CLOSED))
        g_free(finish(process, SBX_STDERR, sbx_wait_for(NULL, 2000), NULL));
    return conclude(process, failure, sbx_wait_for(cancel, stall_ms), error);
}

char *sbx_command_ask(SbxSandbox *sandbox, SbxCommand *command, const char *input,
                      SbxCancel *cancel, GError **error)
{
    guint64 stall_ms = 0;
    command->merges_output = TRUE;
    g_autoptr(SbxProcess) process = start(sandbox, command, &stall_ms, cancel, error);
    if (!process)
        return NULL;
    SbxWait wait = sbx_wait_for(cancel, stall_ms);
    sbx_write_to_caller(process->streams[STDIN_FILENO], input, strlen(input), wait, NULL);
    return finish(process, SBX_STDOUT, wait, error);
}
