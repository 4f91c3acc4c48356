/* Removes stopped sandboxes, the worktrees that have outlasted theirs, and old history. */
#include "api/sandbox/remove.h"
#include "api/sandbox/unsaved.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "held/store.h"
#include "provision/checkout.h"
#include "state/folder.h"
#include "state/rescued.h"

static gboolean is_prunable(const SbxSandbox *sandbox, const SbxRecord *record, guint64 unused_ms)
{
    gint64 idle_us = g_get_real_time() - sbx_folder_get_last_use(sandbox->folder);
    /* An ephemeral one that is still listed has a live owner. */
    return !record->ephemeral && sbx_folder_get_supervisor(sandbox->folder) == 0 &&
           (guint64)MAX(idle_us, 0) / 1000 >= unused_ms;
}

/* Its supervisor is about to do the same, and its worktree is free only then. */
static void finish_ownerless(SbxSandbox *sandbox, SbxCancel *cancel)
{
    g_autofree char *path = g_build_filename(sandbox->folder, SBX_FILE_OWNER, NULL);
    sbx_autofd int owner = sbx_lock_try(path);
    if (owner < 0)
        return;
    sbx_fd_close(&owner);
    sbx_sandbox_stop(sandbox, SBX_FORCE, cancel, NULL);
    g_strfreev(sbx_folder_list(sandbox->client->paths, NULL));
}

static JsonObject *add_row(JsonArray *rows, const char *resource, const char *name, gboolean is_dry,
                           const GError *failure)
{
    JsonObject *row = sbx_json_append_object(rows);
    json_object_set_string_member(row, "action",
                                  failure  ? "failed"
                                  : is_dry ? "would-remove"
                                           : "removed");
    json_object_set_string_member(row, "resource", resource);
    json_object_set_string_member(row, "name", name);
    if (failure)
        json_object_set_string_member(row, "error", failure->message);
    return row;
}

static gboolean has_unread_record(SbxClient *client, const SbxWorktree *worktree)
{
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, worktree->maker, NULL);
    g_autoptr(SbxRecord) record = sandbox ? sbx_sandbox_load_record(sandbox, NULL) : NULL;
    return sandbox && !record;
}

/* One that has outlasted its sandbox: that was killed, or left it because it held work. */
static void prune_worktree(SbxClient *client, SbxWorktree *worktree, gboolean is_dry,
                           JsonArray *rows, SbxCancel *cancel)
{
    const char *tree = worktree->tree;
    gboolean exists = access(tree, F_OK) == 0;
    /* Its maker holds this until the sandbox is listed. */
    sbx_autofd int making = sbx_lock_try(tree);
    g_autofree char *user = sbx_checkout_find_user(client, tree, NULL);
    if (user || has_unread_record(client, worktree) || (exists && making < 0) ||
        !sbx_worktree_has_repository(worktree))
        return;
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GError) failure = NULL;
    sbx_autofd int lock = sbx_worktrees_lock(&job, &failure);
    g_autofree char *work =
        lock >= 0 && exists ? sbx_unsaved_describe(worktree, TRUE, &job, &failure) : NULL;
    if (work && *work) {
        if (!is_dry)
            sbx_report_printf(
                job.reporter,
                "the worktree %s stays, since it has %s. Run a sandbox there to continue the work, "
                "or delete the folder, and prune will keep only its commits",
                tree, work);
        return;
    }
    /* The user has deleted its files, and perhaps works on with its branch. */
    if (!failure && !is_dry && !exists) {
        g_clear_pointer(&worktree->new_branch, g_free);
        sbx_unsaved_rescue(client, worktree, &failure);
    }
    if (!failure && !is_dry)
        sbx_worktree_remove(worktree, &job, &failure);
    add_row(rows, "worktree", tree, is_dry, failure);
}

/* Runs go by the history's own bounds, or else by the age that the caller has given. Held files
 * stay.
 */
static gboolean prune_history(SbxClient *client, guint64 unused_ms, gboolean is_dry,
                              JsonArray *rows, GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    g_autoptr(SbxHistory) history =
        settings ? sbx_history_open_with(client->paths, settings, error) : NULL;
    if (!history)
        return FALSE;
    sbx_holds_prune(history, is_dry);
    if (unused_ms > 0)
        history->max_age = (gint64)MIN((guint64)history->max_age / 1000, unused_ms) * 1000;
    guint64 freed = sbx_history_trim(history, is_dry);
    if (freed > 0)
        json_object_set_int_member(add_row(rows, "history", "old runs", is_dry, NULL), "size_bytes",
                                   (gint64)freed);
    return TRUE;
}

char *sbx_client_prune(SbxClient *client, uint64_t unused_ms, uint32_t flags, SbxCancel *cancel,
                       SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_flags(flags, SBX_PRUNE_DRY_RUN, error))
        return NULL;
    g_auto(GStrv) names = sbx_folder_list(client->paths, error);
    g_autoptr(JsonArray) rows = json_array_new();
    for (char **name = names; name && *name; name++) {
        if (!sbx_wait_check(sbx_wait_unlimited(cancel), error))
            return NULL;
        g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open_internal(client, *name, NULL);
        if (sandbox && !flags)
            finish_ownerless(sandbox, cancel);
        g_autoptr(SbxRecord) record = sandbox ? sbx_sandbox_load_record(sandbox, NULL) : NULL;
        if (!record || !is_prunable(sandbox, record, unused_ms))
            continue;
        g_autoptr(GError) failure = NULL;
        if (flags)
            sbx_sandbox_check_removal(sandbox, record, cancel, &failure);
        else
            sbx_sandbox_remove_internal(sandbox, SBX_REMOVE_IF_STOPPED, cancel, &failure);
        if (!flags && failure && sbx_error_is(failure, SBX_ERROR_IN_USE))
            sbx_report_notice(&client->reporter, failure->message);
        if (sbx_error_is(failure, SBX_ERROR_IN_USE) || sbx_error_is(failure, SBX_ERROR_NOT_FOUND))
            continue;
        json_object_set_string_member(add_row(rows, "sandbox", sandbox->name, flags != 0, failure),
                                      "id", sandbox->id);
    }
    if (!names)
        return NULL;
    if (!flags)
        sbx_rescued_expire(client->paths);
    g_autoptr(GPtrArray) made = sbx_worktrees_list_made(client->paths, unused_ms);
    for (guint i = 0; i < made->len; i++)
        prune_worktree(client, made->pdata[i], flags != 0, rows, cancel);
    return prune_history(client, unused_ms, flags != 0, rows, error) ? sbx_json_print_array(rows)
                                                                     : NULL;
}
