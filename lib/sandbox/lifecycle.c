/* Starting, stopping and removing. */
#include "core/child.h"
#include "core/error.h"
#include "core/fd.h"
#include "proxy/audit.h"
#include "sandbox/control.h"
#include "sandbox/folder.h"
#include "sandbox/job-file.h"
#include "sandbox/snapshots.h"
#include "sandbox/unsaved.h"
#include "secret/shelf.h"
#include "vm/stack.h"

enum {
    /* How long a forced stop lets the supervisor do the job, before it kills it. */
    COURTESY_MS = 2000,
    /* Forced calls must work even when the settings do not. */
    FORCED_TIMEOUT_MS = 15000,
};

bool sbx_sandbox_start(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = sbx_handle_load(sandbox, error);
    g_autoptr(SbxSettings) settings =
        record ? sbx_settings_load(sandbox->client->paths, error) : NULL;
    g_autoptr(SbxChannel) channel =
        settings ? sbx_control_start(sandbox, record, settings, cancel, error) : NULL;
    if (!channel)
        return false;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autoptr(SbxMessage) pong =
        sbx_control_ask(sandbox, channel, sbx_message_new("ping"), NULL, wait, error);
    return pong != NULL;
}

/* -1 if the sandbox is stopped. */
static gboolean open_supervisor(const SbxSandbox *sandbox, int *pidfd, GError **error)
{
    for (pid_t pid; (pid = sbx_folder_get_supervisor(sandbox->folder)) != 0;) {
        if (pid < 0)
            return sbx_fail(error, SBX_ERROR_FAILED,
                            "sandbox '%s' was started in another pid namespace; stop it from there",
                            sandbox->name);
        *pidfd = sbx_pidfd_open(pid);
        if (*pidfd < 0 && errno != ESRCH)
            return sbx_fail_errno(error, "cannot watch the supervisor of '%s'", sandbox->name);
        /* If it still holds the lock, the pid was not reused. */
        if (*pidfd >= 0 && sbx_folder_get_supervisor(sandbox->folder) == pid)
            break;
        sbx_fd_close(pidfd);
    }
    return TRUE;
}

typedef struct {
    gboolean cut_power;
    gboolean only_if_idle;
    SbxWait answer;
    SbxWait end;
} StopRequest;

static gboolean ask_to_stop(const SbxSandbox *sandbox, int pidfd, StopRequest how, GError **error)
{
    g_autoptr(SbxChannel) channel = NULL;
    if (!sbx_control_connect(sandbox, how.answer, &channel, error))
        return FALSE;
    g_autoptr(GError) failure = NULL;
    if (channel) {
        SbxMessage *request = sbx_message_new("stop");
        sbx_message_set_number(request, "cut-power", how.cut_power);
        sbx_message_set_number(request, "only-if-idle", how.only_if_idle);
        g_autoptr(SbxMessage) answer =
            sbx_control_ask(sandbox, channel, request, NULL, how.answer, &failure);
        g_autoptr(SbxMessage) last =
            answer ? sbx_control_receive(sandbox, channel, how.end, &failure) : NULL;
        if (last && sbx_message_is(last, "stopped"))
            return TRUE;
    }
    /* However it came to stop, that is what was asked. */
    if (sbx_error_is(failure, SBX_ERROR_STOPPED) || sbx_error_is(failure, SBX_ERROR_BOOT))
        g_clear_error(&failure);
    if (failure || !sbx_wait_fd(how.end, pidfd, POLLIN, &failure)) {
        sbx_control_explain(sandbox->name, &failure);
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    return TRUE;
}

static gboolean force_stop(const SbxSandbox *sandbox, int pidfd, SbxCancel *cancel, GError **error)
{
    SbxWait courtesy = sbx_wait_for(cancel, COURTESY_MS);
    if (ask_to_stop(sandbox, pidfd, (StopRequest){TRUE, FALSE, courtesy, courtesy}, NULL))
        return TRUE;
    /* Its jails die with it. */
    sbx_pidfd_kill(pidfd);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, NULL);
    SbxWait wait = sbx_wait_for(cancel, FORCED_TIMEOUT_MS);
    /* It may have no disk, or have lost it. */
    return (sbx_wait_fd(wait, pidfd, POLLIN, error) &&
            (!stacks || sbx_stacks_wait_released(stacks, wait, NULL) ||
             sbx_wait_check(wait, error))) ||
           sbx_fail_prefix(error, "killing sandbox '%s'", sandbox->name);
}

static gboolean stop(const SbxSandbox *sandbox, gboolean force, gboolean for_removal,
                     gboolean only_if_idle, SbxCancel *cancel, GError **error)
{
    sbx_autofd int pidfd = -1;
    if (!open_supervisor(sandbox, &pidfd, error))
        return FALSE;
    if (pidfd < 0)
        return TRUE;
    if (force)
        return force_stop(sandbox, pidfd, cancel, error);
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return FALSE;
    guint64 request_ms = sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_REQUEST);
    guint64 stop_ms = sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_STOP);
    StopRequest how = {for_removal, only_if_idle, sbx_wait_for(cancel, request_ms),
                       sbx_wait_for(cancel, request_ms + stop_ms)};
    return ask_to_stop(sandbox, pidfd, how, error);
}

bool sbx_sandbox_stop(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_flags(flags, SBX_FORCE, error) ||
        !sbx_wait_check(sbx_wait_unlimited(cancel), error) || !sbx_handle_check(sandbox, error) ||
        !stop(sandbox, flags != 0, FALSE, FALSE, cancel, error))
        return false;
    if (!flags)
        sbx_snapshots_tidy(sandbox, cancel);
    return true;
}

gboolean sbx_handle_stop(SbxSandbox *sandbox, SbxCancel *cancel, GError **error)
{
    return stop(sandbox, FALSE, FALSE, FALSE, cancel, error);
}

gboolean sbx_handle_stop_if_idle(SbxSandbox *sandbox, SbxCancel *cancel, GError **error)
{
    return stop(sandbox, FALSE, FALSE, TRUE, cancel, error);
}

/* Checks again, since the sandbox has run meanwhile, or another has gone that had the same commits.
 */
static gboolean remove_saved_checkout(SbxSandbox *sandbox, const SbxRecord *record,
                                      gboolean is_alone, SbxCancel *cancel, GError **error)
{
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    sbx_autofd int lock = sbx_worktrees_lock(&job, error);
    g_autofree char *work =
        lock < 0 ? NULL : sbx_unsaved_describe(record->spec->git, is_alone, &job, error);
    return work && sbx_unsaved_refuse(sandbox->name, work, error) &&
           sbx_checkout_remove(sandbox->client, record->spec, TRUE, error);
}

static gboolean force_checkout_away(SbxSandbox *sandbox, const SbxRecord *record, GError **error)
{
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    sbx_unsaved_rescue(sandbox->client, record->spec->git);
    sbx_autofd int lock = sbx_worktrees_lock(&job, error);
    return lock >= 0 && sbx_checkout_remove(sandbox->client, record->spec, TRUE, error);
}

/* An ephemeral sandbox goes in any case, and leaves its worktree if there is work in that. */
static gboolean remove_checkout(SbxSandbox *sandbox, const SbxRecord *record, SbxRemoval removal,
                                gboolean was_checked, SbxCancel *cancel, GError **error)
{
    const SbxReporter *reporter = &sandbox->client->reporter;
    g_autoptr(GError) cause = NULL;
    if (!sbx_json_get_bool(record->spec->git, "is_ours", FALSE))
        return sbx_checkout_remove(sandbox->client, record->spec, TRUE, error);
    if (removal != SBX_REMOVE_ANYWAY)
        return remove_saved_checkout(sandbox, record, FALSE, cancel, error);
    if (record->ephemeral && !remove_saved_checkout(sandbox, record, !was_checked, cancel, &cause))
        sbx_report_printf(reporter, "the branch %s and its worktree %s stay, since they hold work",
                          record->spec->branch, sbx_spec_get_workspace(record->spec));
    if (!record->ephemeral && !force_checkout_away(sandbox, record, &cause))
        sbx_report_printf(reporter, "its worktree stays: %s", cause->message);
    return TRUE;
}

/* Before the lock is taken, since the sandbox may have to start. */
static gboolean look_inside(SbxSandbox *sandbox, SbxRemoval removal, gboolean *was_checked,
                            SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_handle_load(sandbox, NULL);
    g_autoptr(GError) cause = NULL;
    gboolean was_stopped = sbx_folder_get_supervisor(sandbox->folder) == 0;
    gboolean is_forced = removal == SBX_REMOVE_ANYWAY;
    if (!record || (!was_stopped && removal == SBX_REMOVE_IF_STOPPED))
        return TRUE;
    if (is_forced && !record->ephemeral)
        sbx_unsaved_rescue_inside(sandbox, record->spec, cancel);
    else if (!is_forced || (record->spec->branch && !was_stopped))
        *was_checked = sbx_unsaved_check(sandbox, record->spec, cancel, &cause);
    if (is_forced)
        return TRUE;
    if (was_stopped)
        sbx_handle_stop_if_idle(sandbox, cancel, NULL);
    if (cause)
        g_propagate_error(error, g_error_copy(cause));
    return !cause;
}

/* Fails if a newer release wrote anything that would go with the sandbox. */
static gboolean check_formats(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(GError) of_record = NULL;
    g_autoptr(GError) of_disks = NULL;
    g_autoptr(SbxRecord) record = sbx_record_load(sandbox->folder, &of_record);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, &of_disks);
    g_autofree char *shelf = sbx_shelf_path(sandbox->client->paths, sandbox->folder);
    g_autoptr(GPtrArray) secrets = sbx_shelf_list(shelf, NULL);
    const GError *cause = of_record ? of_record : of_disks;
    for (guint i = 0; secrets && i < secrets->len && !sbx_error_is(cause, SBX_ERROR_VERSION); i++)
        cause = ((SbxSecret *)secrets->pdata[i])->problem;
    if (sbx_error_is(cause, SBX_ERROR_VERSION)) {
        g_propagate_error(error, g_error_copy(cause));
        return FALSE;
    }
    g_autofree char *audit =
        record ? sbx_record_dup_audit_folder(record, sandbox->client->paths) : NULL;
    return (!audit || sbx_audit_check_format(audit, error)) &&
           sbx_job_check_formats(sandbox->folder, error);
}

gboolean sbx_handle_remove(SbxSandbox *sandbox, SbxRemoval removal, SbxCancel *cancel,
                           GError **error)
{
    gboolean was_checked = FALSE;
    if ((removal != SBX_REMOVE_ANYWAY && !check_formats(sandbox, error)) ||
        !look_inside(sandbox, removal, &was_checked, cancel, error))
        return FALSE;
    SbxWait wait = sbx_wait_for(cancel, FORCED_TIMEOUT_MS);
    sbx_autofd int lock = sbx_wait_check(wait, error) ? sbx_handle_lock(sandbox, wait, error) : -1;
    if (lock < 0)
        return FALSE;
    g_autoptr(SbxRecord) record = sbx_handle_load(sandbox, NULL);
    if (removal == SBX_REMOVE_IF_STOPPED && sbx_folder_get_supervisor(sandbox->folder) != 0)
        return sbx_fail(error, SBX_ERROR_IN_USE, "sandbox '%s' is running", sandbox->name);
    return stop(sandbox, removal == SBX_REMOVE_ANYWAY, TRUE, TRUE, cancel, error) &&
           (!record || remove_checkout(sandbox, record, removal, was_checked, cancel, error)) &&
           sbx_folder_discard(sandbox->client->paths, sandbox->folder, error);
}

bool sbx_sandbox_remove(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_flags(flags, SBX_FORCE, error) &&
           sbx_handle_remove(sandbox, flags ? SBX_REMOVE_ANYWAY : SBX_REMOVE_IF_IDLE, cancel,
                             error);
}
