#include "programs/supervisor/commands/commands.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "ipc/guest.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/files/branch.h"
#include "programs/supervisor/files/files.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/files/masks.h"
#include "programs/supervisor/files/summary.h"
#include "programs/supervisor/ssh-agent.h"
#include "programs/supervisor/supervisor.h"
#include "state/folder.h"
#include "state/variables.h"

#include <sandbox/process.h>

enum {
    COMMANDS_MAX = 512,
};

struct SbxRelayedCommand {
    guint32 id;
    SbxLink *client;
    int streams[SBX_STREAMS_PER_COMMAND];
    gboolean started;
    gboolean ended;      /* in the guest */
    SbxMessage *exit;    /* held until all output is written */
    SbxReports *reports; /* NULL once its client has been sent the end */
    gboolean may_have_committed;
    gboolean may_suspend;
    gboolean is_suspended; /* until its client next speaks, so that such news cannot pile up */
    SbxBranchSync *sync;
    gboolean has_told_keeper; /* of its end */
    gboolean is_on_record;
};

static GHashTable *commands; /* by id */

static SbxRelayedCommand *find(guint32 id)
{
    return commands ? g_hash_table_lookup(commands, GUINT_TO_POINTER(id)) : NULL;
}

static guint32 next_id(void)
{
    static guint32 last;
    do
        last = last > G_MAXINT32 ? 0 : last + SBX_STREAMS_PER_COMMAND;
    while (find(last));
    return last;
}

static void close_stream(SbxRelayedCommand *command, guint index)
{
    sbx_mux_remove(supervisor.mux, command->id + index);
    sbx_fd_close(&command->streams[index]);
}

static void deliver_exit_if_due(SbxRelayedCommand *command);

static void on_branch_synced(void *data)
{
    SbxRelayedCommand *command = data;
    g_clear_pointer(&command->sync, sbx_branch_sync_free);
    deliver_exit_if_due(command);
}

static void on_run_ended(guint32 id, SbxMessage *summary)
{
    SbxRelayedCommand *command = find(id);
    if (!command || !command->has_told_keeper)
        return;
    if (command->reports)
        sbx_summary_send(command->client, summary);
    command->is_on_record = TRUE;
    deliver_exit_if_due(command);
}

static void end_run(SbxRelayedCommand *command)
{
    if (!command->has_told_keeper)
        sbx_keeper_end_run(command->id, on_run_ended);
    command->has_told_keeper = TRUE;
}

static void deliver_exit_if_due(SbxRelayedCommand *command)
{
    if (!command->exit || command->streams[1] >= 0 || command->streams[2] >= 0)
        return;
    end_run(command);
    if (!command->is_on_record)
        return;
    if (command->may_have_committed)
        command->sync = sbx_branch_begin_sync(on_branch_synced, command);
    command->may_have_committed = FALSE;
    if (command->sync)
        return;
    /* The record is flushed first, so that whoever waits for the command finds all that it did
     * there. */
    sbx_audit_flush(supervisor.audit, SBX_AUDIT_BRIEF_MS);
    g_clear_pointer(&command->reports, sbx_reports_free);
    sbx_link_send(command->client, g_steal_pointer(&command->exit));
}

static void on_stream_done(guint32 stream, SbxStreamOutcome outcome, void *data)
{
    SbxRelayedCommand *command = data;
    sbx_fd_close(&command->streams[stream - command->id]);
    deliver_exit_if_due(command);
}

static void tell_guest(const SbxRelayedCommand *command, SbxMessage *message)
{
    sbx_message_set_number(message, SBX_KEY_ID, command->id);
    sbx_link_send(supervisor.guest, message);
}

GPtrArray *sbx_commands_list_variables(SbxMessage *request, GError **error)
{
    GPtrArray *variables = sbx_masks_take_variables(request, error);
    g_autofree char *agent = sbx_ssh_agent_dup_socket();
    if (variables && agent &&
        !sbx_rules_find(supervisor.record->options->rules, SBX_POLICY_DENY_ENV, "SSH_AUTH_SOCK"))
        sbx_strings_add_printf(variables, "SSH_AUTH_SOCK=%s", agent);
    return variables;
}

static gboolean complete_variables(SbxMessage *request, GError **error)
{
    g_autoptr(GPtrArray) more = sbx_commands_list_variables(request, error);
    if (!more || more->len == 0)
        return more != NULL;
    g_auto(GStrv) given = sbx_message_dup_texts(request, SBX_KEY_ENV);
    g_autoptr(GPtrArray) all = sbx_strings_new();
    sbx_strings_add_all(all, (const char *const *)given);
    sbx_variables_merge(all, more);
    sbx_message_set_texts(request, SBX_KEY_ENV, sbx_strv(all));
    return TRUE;
}

gboolean sbx_commands_admit(SbxMessage *request, GError **error)
{
    return complete_variables(request, error) &&
           (!commands || g_hash_table_size(commands) < COMMANDS_MAX ||
            sbx_fail(error, SBX_ERROR_LIMIT, "over the limit of %d commands at once",
                     COMMANDS_MAX));
}

SbxRelayedCommand *sbx_commands_start(SbxLink *client, SbxMessage *request, GError **error)
{
    if (!sbx_commands_admit(request, error))
        return NULL;
    int streams[SBX_STREAMS_PER_COMMAND];
    for (guint i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        streams[i] = sbx_channel_take_fd(sbx_link_get_channel(client), i);
    if (streams[2] < 0) {
        sbx_fd_close(&streams[0]);
        sbx_fd_close(&streams[1]);
        sbx_error_set(error, SBX_ERROR_LIMIT, "the supervisor has run out of descriptors");
        return NULL;
    }
    return sbx_commands_run(client, request, streams);
}

SbxRelayedCommand *sbx_commands_run(SbxLink *client, SbxMessage *request, const int *streams)
{
    if (!commands)
        commands = g_hash_table_new(NULL, NULL);
    sbx_files_catch_up();
    SbxRelayedCommand *command = g_new(SbxRelayedCommand, 1);
    *command = (SbxRelayedCommand){
        .id = next_id(),
        .client = client,
        .may_have_committed = !sbx_message_get_number(request, SBX_KEY_ACTION),
        .may_suspend = sbx_message_get_number(request, SBX_KEY_MAY_SUSPEND) != 0,
        .streams = {streams[0], streams[1], streams[2]},
        .reports = sbx_reports_new(client)};
    g_hash_table_insert(commands, GUINT_TO_POINTER(command->id), command);
    /* Arguments often hold secrets. */
    g_auto(GStrv) argv = sbx_message_dup_texts(request, SBX_KEY_ARGV);
    gboolean probes = sbx_message_get_number(request, SBX_KEY_PROBE) != 0;
    if (!sbx_message_get_number(request, SBX_KEY_ACTION))
        sbx_audit_add(supervisor.audit, "command", "program", probes ? "(verify)" : argv[0], NULL);
    sbx_keeper_begin_run(command->id, probes ? "(verify)" : argv[0], probes);
    tell_guest(command, g_variant_dict_ref(request));
    for (guint i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        (i == STDIN_FILENO ? sbx_mux_add_source : sbx_mux_add_sink)(
            supervisor.mux, command->id + i, streams[i], on_stream_done, command);
    sbx_folder_mark_used(supervisor.folder);
    return command;
}

void sbx_commands_pass_on(SbxRelayedCommand *command, SbxMessage *message)
{
    command->is_suspended = FALSE;
    if (!command->ended)
        tell_guest(command, g_variant_dict_ref(message));
}

void sbx_commands_free(SbxRelayedCommand *command)
{
    if (!command->ended)
        tell_guest(command, sbx_message_new(SBX_MSG_HANG_UP));
    end_run(command);
    for (guint i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        close_stream(command, i);
    g_hash_table_remove(commands, GUINT_TO_POINTER(command->id));
    g_clear_pointer(&command->sync, sbx_branch_sync_free);
    g_clear_pointer(&command->reports, sbx_reports_free);
    g_clear_pointer(&command->exit, g_variant_dict_unref);
    g_free(command);
    sbx_folder_mark_used(supervisor.folder);
}

/* What the guest sent is copied field by field, so it cannot speak for the supervisor. */
static SbxMessage *copy_error(SbxMessage *report)
{
    gint64 code = sbx_message_get_number(report, SBX_KEY_CODE);
    gboolean plausible = code == SBX_ERROR_COMMAND_NOT_FOUND || code == SBX_ERROR_NOT_EXECUTABLE ||
                         code == SBX_ERROR_INVALID;
    g_autoptr(GError) error = NULL;
    sbx_error_set(&error, plausible ? (SbxErrorCode)code : SBX_ERROR_FAILED, "%s",
                  sbx_message_get_text(report, SBX_KEY_TEXT));
    return sbx_message_new_error(error);
}

static SbxMessage *copy_exit(SbxMessage *report)
{
    SbxMessage *message = sbx_message_new(SBX_MSG_EXIT);
    sbx_message_set_number(message, SBX_KEY_STATUS, sbx_message_get_number(report, SBX_KEY_STATUS));
    sbx_message_set_number(message, SBX_KEY_SIGNAL, sbx_message_get_number(report, SBX_KEY_SIGNAL));
    sbx_message_set_number(message, SBX_KEY_FLAGS,
                           sbx_message_get_number(report, SBX_KEY_FLAGS) &
                               (SBX_EXIT_OUT_OF_MEMORY | SBX_EXIT_DISK_FULL));
    return message;
}

void sbx_commands_take_report(SbxMessage *message)
{
    SbxRelayedCommand *command = find((guint32)sbx_message_get_number(message, SBX_KEY_ID));
    if (!command || command->ended)
        return;
    if (!command->started && sbx_message_is(message, SBX_MSG_STARTED)) {
        command->started = TRUE;
        sbx_link_send(command->client, sbx_message_new(SBX_MSG_STARTED));
        sbx_reports_release(command->reports);
    } else if (!command->started && sbx_message_is(message, SBX_MSG_ERROR)) {
        command->ended = TRUE;
        g_clear_pointer(&command->reports, sbx_reports_free);
        sbx_link_send(command->client, copy_error(message));
    } else if (command->started && sbx_message_is(message, SBX_MSG_SUSPENDED)) {
        if (command->may_suspend && !command->is_suspended)
            sbx_link_send(command->client, sbx_message_new(SBX_MSG_SUSPENDED));
        command->is_suspended = TRUE;
    } else if (command->started && sbx_message_is(message, SBX_MSG_EXIT)) {
        command->ended = TRUE;
        command->exit = copy_exit(message);
        close_stream(command, STDIN_FILENO);
        deliver_exit_if_due(command);
    }
}
