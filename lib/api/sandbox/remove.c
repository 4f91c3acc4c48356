#include "api/sandbox/remove.h"
#include "api/sandbox/lifecycle.h"
#include "api/sandbox/unsaved.h"
#include "audit/chain.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/trace.h"
#include "provision/checkout.h"
#include "secret/store.h"
#include "state/folder.h"
#include "state/job-file.h"
#include "state/rescued.h"
#include "vm/stack.h"
#include <unistd.h>

enum {
    /* A removal by force must work even when the settings do not. */
    LOCK_TIMEOUT_MS = 15000
};

/* Fails if a newer release wrote anything that would go with the sandbox. */
static gboolean check_formats(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(GError) of_record = NULL;
    g_autoptr(GError) of_disks = NULL;
    g_autoptr(SbxRecord) record = sbx_record_load(sandbox->folder, &of_record);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, &of_disks);
    g_autofree char *store = sbx_secret_store_path(sandbox->client->paths, sandbox->folder);
    g_autoptr(GPtrArray) secrets = sbx_secret_store_list(store, NULL);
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

static gboolean has_own_worktree(const SbxRecord *record)
{
    return record && record->git && record->git->is_ours;
}

static gboolean check_stopped(const SbxSandbox *sandbox, SbxRemoval removal, GError **error)
{
    return removal != SBX_REMOVE_IF_STOPPED || sbx_folder_get_supervisor(sandbox->folder) == 0 ||
           sbx_fail(error, SBX_ERROR_IN_USE, "sandbox '%s' is running", sandbox->name);
}

/* Returns the folder's lock, with the sandbox stopped. */
static int seize(SbxSandbox *sandbox, SbxRemoval removal, SbxCancel *cancel, GError **error)
{
    SbxWait wait = sbx_wait_for(cancel, LOCK_TIMEOUT_MS);
    if (!sbx_wait_check(wait, error))
        return -1;
    sbx_autofd int lock = sbx_sandbox_lock(sandbox, wait, error);
    if (lock < 0 || !check_stopped(sandbox, removal, error))
        return -1;
    SbxStopFlags flags =
        removal == SBX_REMOVE_ANYWAY ? SBX_STOP_FORCED : SBX_STOP_CUT_POWER | SBX_STOP_IF_IDLE;
    return sbx_sandbox_stop_internal(sandbox, flags, cancel, error) ? g_steal_fd(&lock) : -1;
}

/* Checks again: the sandbox has run meanwhile, or another has gone that had the same commits. */
static gboolean remove_saved_checkout(SbxSandbox *sandbox, const SbxRecord *record,
                                      gboolean is_alone, SbxCancel *cancel, GError **error)
{
    if (!has_own_worktree(record))
        return !record || sbx_checkout_remove(sandbox->client, record, TRUE, error);
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    sbx_autofd int lock = sbx_worktrees_lock(&job, error);
    g_autofree char *work =
        lock < 0 ? NULL : sbx_unsaved_describe(record->git, is_alone, &job, error);
    return work && sbx_unsaved_refuse(sandbox->name, work, error) &&
           sbx_checkout_remove(sandbox->client, record, TRUE, error);
}

gboolean sbx_sandbox_check_removal(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                                   GError **error)
{
    if (!check_formats(sandbox, error))
        return FALSE;
    if (!record)
        return !sbx_folder_has_clone(sandbox->folder) ||
               sbx_unsaved_refuse(sandbox->name, "a clone, and a record that cannot be read",
                                  error);
    gboolean was_stopped = sbx_folder_get_supervisor(sandbox->folder) == 0;
    gint64 last_use = sbx_folder_get_last_use(sandbox->folder);
    gboolean is_saved = sbx_unsaved_check(sandbox, record, cancel, error);
    /* Looking inside is no use, or it would hide the sandbox from the next prune by age. */
    if (was_stopped && sbx_sandbox_stop_internal(sandbox, SBX_STOP_IF_IDLE, cancel, NULL))
        sbx_folder_set_last_use(sandbox->folder, last_use);
    return is_saved;
}

/* Each kind of removal looks inside before it takes the lock, which a start needs. */
static gboolean remove_if_saved(SbxSandbox *sandbox, const SbxRecord *record, SbxRemoval removal,
                                SbxCancel *cancel, GError **error)
{
    if (!check_stopped(sandbox, removal, error) ||
        !sbx_sandbox_check_removal(sandbox, record, cancel, error))
        return FALSE;
    sbx_autofd int lock = seize(sandbox, removal, cancel, error);
    return lock >= 0 && remove_saved_checkout(sandbox, record, FALSE, cancel, error) &&
           sbx_folder_discard(sandbox->client->paths, sandbox->folder, error);
}

/* It goes in any case, and leaves its worktree if there is work in that. */
static gboolean remove_ephemeral(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                                 GError **error)
{
    g_autoptr(GError) unsaved = NULL;
    gboolean is_saved = record->options->branch &&
                        sbx_folder_get_supervisor(sandbox->folder) != 0 &&
                        sbx_unsaved_check(sandbox, record, cancel, &unsaved);
    sbx_autofd int lock = seize(sandbox, SBX_REMOVE_ANYWAY, cancel, error);
    g_clear_error(&unsaved);
    if (lock >= 0 && !remove_saved_checkout(sandbox, record, !is_saved, cancel, &unsaved))
        sbx_report_printf(&sandbox->client->reporter,
                          "the branch %s and its worktree %s stay, since they hold work",
                          record->options->branch, sbx_options_get_workspace(record->options));
    return lock >= 0 && sbx_folder_discard(sandbox->client->paths, sandbox->folder, error);
}

static gboolean force_checkout_away(SbxSandbox *sandbox, const SbxRecord *record, GError **error)
{
    if (!sbx_unsaved_rescue(sandbox->client, record->git, error))
        return FALSE;
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    sbx_autofd int lock = sbx_worktrees_lock(&job, error);
    return lock >= 0 && sbx_checkout_remove(sandbox->client, record, TRUE, error);
}

static gboolean set_clone_aside(SbxSandbox *sandbox, const GError *cause, GError **error)
{
    const SbxReporter *reporter = &sandbox->client->reporter;
    sbx_report_printf(reporter, "not all commits of sandbox '%s' can be fetched: %s", sandbox->name,
                      cause->message);
    g_autofree char *place = sbx_folder_set_aside(sandbox->client->paths, sandbox->folder, error);
    if (!place)
        return FALSE;
    g_autofree char *from = g_shell_quote(place);
    g_autofree char *to = g_shell_quote(sandbox->folder);
    sbx_report_printf(reporter,
                      "its disk stays for 30 days. To have the sandbox back, run: mv -T %s %s",
                      from, to);
    return TRUE;
}

/* `cause` comes with the reason if there is no record, and else gets the reason why commits could
 * not be fetched. What holds such commits stays. */
static gboolean remove_by_force(SbxSandbox *sandbox, const SbxRecord *record, GError **cause,
                                SbxCancel *cancel, GError **error)
{
    if (record)
        sbx_unsaved_rescue_inside(sandbox, record, cancel, cause);
    gboolean keeps_disk = *cause && sbx_folder_has_clone(sandbox->folder);
    /* An orderly stop puts the latest commits on the disk. */
    if (keeps_disk)
        sbx_sandbox_stop_internal(sandbox, SBX_STOP_ORDERLY, cancel, NULL);
    sbx_autofd int lock = seize(sandbox, SBX_REMOVE_ANYWAY, cancel, error);
    if (lock < 0)
        return FALSE;
    if (has_own_worktree(record) && (*cause || !force_checkout_away(sandbox, record, cause)))
        sbx_report_printf(&sandbox->client->reporter, "the worktree %s stays: %s",
                          sbx_options_get_workspace(record->options), (*cause)->message);
    if (record && record->options->clones &&
        !sbx_checkout_remove(sandbox->client, record, TRUE, error))
        return FALSE;
    return keeps_disk ? set_clone_aside(sandbox, *cause, error)
                      : sbx_folder_discard(sandbox->client->paths, sandbox->folder, error);
}

gboolean sbx_sandbox_remove_internal(SbxSandbox *sandbox, SbxRemoval removal, SbxCancel *cancel,
                                     GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, &cause);
    sbx_trace("removing the sandbox %s", sandbox->name);
    sbx_rescued_expire(sandbox->client->paths);
    if (removal != SBX_REMOVE_ANYWAY)
        return remove_if_saved(sandbox, record, removal, cancel, error);
    return record && record->ephemeral ? remove_ephemeral(sandbox, record, cancel, error)
                                       : remove_by_force(sandbox, record, &cause, cancel, error);
}

bool sbx_sandbox_remove(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_check_flags(flags, SBX_FORCE, error) &&
           sbx_sandbox_remove_internal(sandbox, flags ? SBX_REMOVE_ANYWAY : SBX_REMOVE_IF_IDLE,
                                       cancel, error);
}

void sbx_sandbox_free(SbxSandbox *sandbox)
{
    if (!sandbox)
        return;
    /* A forked copy of the owner is not the owner. If the removal fails, the supervisor or a later
     * listing finds the lock free and finishes the job. */
    if (sandbox->owner_lock >= 0 && sandbox->owner_pid == getpid())
        sbx_sandbox_remove_internal(sandbox, SBX_REMOVE_ANYWAY, NULL, NULL);
    sbx_sandbox_close(sandbox);
}
