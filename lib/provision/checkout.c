#include "provision/checkout.h"

#include <sandbox/workspace.h>
#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "kit/capability.h"
#include "policy/glob.h"
#include "provision/loader.h"
#include "workspace/mounts.h"

enum {
    /* This timeout is used when the settings cannot be read. */
    USUAL_TIMEOUT_MS = 120000,
};

SbxGitJob sbx_git_job_new(SbxClient *client, SbxSetting timeout, SbxCancel *cancel)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, NULL);
    return (SbxGitJob){client->paths, &client->reporter,
                       settings ? sbx_settings_wait(settings, timeout, cancel)
                                : sbx_wait_for(cancel, USUAL_TIMEOUT_MS)};
}

static gboolean may_write(const SbxOptions *options, guint first_mount, const char *path)
{
    for (guint i = first_mount; i < options->mounts->len; i++) {
        const SbxMount *mount = options->mounts->pdata[i];
        if (!mount->read_only &&
            (sbx_path_is_within(path, mount->host) || sbx_path_is_within(mount->host, path)))
            return TRUE;
    }
    for (guint i = 0; i < options->rules->len; i++) {
        const SbxRule *rule = options->rules->pdata[i];
        if (rule->kind == SBX_POLICY_ALLOW_WRITE && !rule->ignored &&
            sbx_glob_covers(rule->value, path))
            return TRUE;
    }
    return FALSE;
}

gboolean sbx_checkout_check_mounts(const SbxRecord *record, GError **error)
{
    return !record->options->branch || !may_write(record->options, 1, record->git->common) ||
           sbx_fail(error, SBX_ERROR_INVALID,
                    "a sandbox on a branch may not write %s; share the path with :ro",
                    record->git->common);
}

static gboolean make_branch(SbxRecord *record, const SbxRepository *repository, int *lock,
                            const SbxGitJob *job, GError **error)
{
    SbxMount *workspace = record->options->mounts->pdata[0];
    if (workspace->read_only || may_write(record->options, 1, repository->common))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a branch needs a writable workspace, and no other way to write %s",
                        repository->common);
    g_autofree char *automatic = g_strconcat("sbx/", record->options->name, NULL);
    gboolean is_named = !g_str_equal(record->options->branch, SBX_AUTO_BRANCH);
    if (!is_named)
        sbx_text_replace(&record->options->branch, automatic);
    if (!(record->git = sbx_worktree_add(repository, record->options->name, record->options->branch,
                                         is_named, lock, job, error)))
        return sbx_fail_prefix(error, "cannot make a worktree");
    const char *tree = record->git->tree;
    record->git->origin = g_strdup(workspace->host);
    if (g_str_equal(workspace->target, workspace->host))
        sbx_text_replace(&workspace->target, tree);
    sbx_text_replace(&workspace->host, tree);
    return TRUE;
}

static gboolean make_clone(SbxRecord *record, const SbxRepository *repository, GError **error)
{
    SbxMount *workspace = record->options->mounts->pdata[0];
    g_autofree char *dot_git = g_build_filename(workspace->host, ".git", NULL);
    const char *fault = record->options->kind != SBX_SANDBOX_VM
                            ? "a clone needs a VM's disk; use a VM, or use a branch"
                        : !g_str_equal(repository->tree, workspace->host)
                            ? "it is not the top folder of its repository"
                        : !g_str_equal(repository->common, dot_git)
                            ? "it is a linked worktree or a submodule; use a branch"
                        : !g_str_equal(workspace->target, workspace->host)
                            ? "a clone is at its repository's own path"
                            : NULL;
    if (fault)
        return sbx_fail(error, SBX_ERROR_INVALID, "cannot clone %s: %s", workspace->host, fault);
    record->git = sbx_worktree_new(repository->common);
    sbx_text_replace(&workspace->target, SBX_CLONE_SOURCE);
    workspace->read_only = TRUE;
    return TRUE;
}

/* A workspace whose git folder is out of the sandbox's reach. */
static gboolean adopt(SbxRecord *record, const SbxGitJob *job, GError **error)
{
    const SbxMount *workspace = record->options->mounts->pdata[0];
    g_autoptr(GError) fault = NULL;
    g_autoptr(SbxRepository) repository = sbx_repository_find(workspace->host, &fault);
    g_autofree char *dot_git = g_build_filename(workspace->host, ".git", NULL);
    gboolean has_pointer = g_file_test(dot_git, G_FILE_TEST_IS_REGULAR);
    gboolean is_linked = repository && !g_str_equal(repository->git, repository->common);
    if (has_pointer && !is_linked &&
        !(repository && may_write(record->options, 0, repository->common)))
        sbx_report_printf(job->reporter, "git cannot commit inside: %s",
                          fault
                              ? fault->message
                              : "the workspace is a submodule; share its parent, or use --branch");
    if (!is_linked || workspace->read_only || may_write(record->options, 0, repository->common) ||
        (sbx_rules_find(record->options->rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true") &&
         !may_write(record->options, 1, workspace->host)) ||
        (!has_pointer && record->options->kind == SBX_SANDBOX_VM))
        return TRUE;
    record->git = sbx_worktree_adopt(repository, job, error);
    return record->git ||
           sbx_fail_prefix(error, "cannot give the worktree a git folder of its own");
}

gboolean sbx_checkout_make(SbxClient *client, SbxRecord *record, int *lock, SbxCancel *cancel,
                           GError **error)
{
    gboolean is_asked = record->options->branch || record->options->clones;
    if (record->options->mounts->len == 0)
        return !is_asked ||
               sbx_fail(error, SBX_ERROR_INVALID, "a branch or a clone needs a workspace");
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BUILD, cancel);
    if (!is_asked)
        return adopt(record, &job, error);
    g_autoptr(SbxRepository) repository =
        sbx_repository_find(sbx_options_get_workspace(record->options), error);
    if (!repository && *error)
        (*error)->code = SBX_ERROR_INVALID;
    return repository &&
           (record->options->clones ? make_clone(record, repository, error)
                                    : make_branch(record, repository, lock, &job, error));
}

/* Editing a file of configuration runs nothing in it. */
static gboolean configure(const SbxRecord *record, const char *const *arguments, SbxWait wait,
                          GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("git", "git", error);
    g_autofree char *config = g_build_filename(record->git->common, "config", NULL);
    if (!launch)
        return FALSE;
    sbx_strings_add(launch->argv, "config", "--file", config, NULL);
    sbx_strings_add_all(launch->argv, arguments);
    return sbx_launch_run(launch, "cannot change the repository's remotes", NULL, NULL, wait,
                          error);
}

static gboolean add_remote(SbxClient *client, const SbxRecord *record, SbxCancel *cancel,
                           GError **error)
{
    g_autofree char *bridge = sbx_bridge_dup_command(client->paths, error);
    if (!bridge)
        return FALSE;
    const char *name = record->options->name;
    g_autoptr(GPtrArray) values = sbx_strings_new();
    sbx_strings_add(values, sbx_options_get_workspace(record->options), "--no-tags", "true", NULL);
    sbx_strings_add_printf(values, "%s upload-pack %s", bridge, name);
    sbx_strings_add_printf(values, "%s receive-pack %s", bridge, name);
    sbx_strings_add_printf(values, "+refs/heads/*:refs/remotes/sandbox-%s/*", name);
    sbx_strings_add_printf(values, "+refs/heads/*:refs/sandboxes/%s/*", name);
    static const char *const keys[] = {"url",         "tagOpt", "skipFetchAll", "uploadpack",
                                       "receivepack", "fetch",  "fetch"};
    SbxWait wait = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel).wait;
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *key = g_strdup_printf("remote.sandbox-%s.%s", name, keys[i]);
        if (!configure(record,
                       (const char *[]){i + 1 < G_N_ELEMENTS(keys) ? "--replace-all" : "--add",
                                        "--", key, values->pdata[i], NULL},
                       wait, error))
            return FALSE;
    }
    return TRUE;
}

gboolean sbx_checkout_announce(SbxClient *client, const SbxRecord *record, SbxCancel *cancel,
                               GError **error)
{
    if (record->options->branch)
        sbx_report_printf(&client->reporter, "the branch %s is checked out at %s",
                          record->options->branch, sbx_options_get_workspace(record->options));
    if (!record->options->clones)
        return TRUE;
    if (!add_remote(client, record, cancel, error))
        return FALSE;
    sbx_report_printf(&client->reporter, "to get the clone's commits, run: git fetch sandbox-%s",
                      record->options->name);
    return TRUE;
}

void sbx_checkout_restore_remote(SbxClient *client, const SbxRecord *record, SbxCancel *cancel)
{
    g_autofree char *key = g_strdup_printf("remote.sandbox-%s.url", record->options->name);
    g_autoptr(GError) absent = NULL;
    g_autoptr(GError) error = NULL;
    SbxWait wait = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel).wait;
    if (!configure(record, (const char *[]){"--get", "--", key, NULL}, wait, &absent) &&
        !add_remote(client, record, cancel, &error))
        sbx_report_notice(&client->reporter, error->message);
}

char *sbx_checkout_find_user(SbxClient *client, const char *tree, const char *except)
{
    g_autoptr(GPtrArray) records = sbx_records_load(client->paths->state, FALSE, NULL);
    for (guint i = 0; records && i < records->len; i++) {
        const SbxOptions *other = ((SbxRecord *)records->pdata[i])->options;
        if (g_strcmp0(other->name, except) != 0 && other->mounts->len > 0 &&
            sbx_path_is_within(sbx_options_get_workspace(other), tree))
            return g_strdup(other->name);
    }
    return NULL;
}

gboolean sbx_checkout_remove(SbxClient *client, const SbxRecord *record, gboolean was_announced,
                             GError **error)
{
    if (!record->git || (!record->options->clones && !record->git->is_ours))
        return TRUE;
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    g_autofree char *remote = g_strconcat("remote.sandbox-", record->options->name, NULL);
    if (record->options->clones && was_announced)
        configure(record, (const char *[]){"--remove-section", remote, NULL}, job.wait, NULL);
    g_autofree char *neighbour =
        record->options->clones
            ? NULL
            : sbx_checkout_find_user(client, sbx_options_get_workspace(record->options),
                                     record->options->name);
    if (neighbour)
        sbx_report_printf(job.reporter, "the worktree %s stays, since sandbox '%s' works there",
                          sbx_options_get_workspace(record->options), neighbour);
    return record->options->clones || neighbour || sbx_worktree_remove(record->git, &job, error);
}

void sbx_checkout_sync(SbxClient *client, const SbxRecord *record, SbxCancel *cancel)
{
    if (!sbx_record_has_private_git(record) || !sbx_worktree_has_repository(record->git))
        return;
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) said = sbx_worktree_run(record->git, "sync", NULL, &job, &error);
    if (error && !sbx_error_is(error, SBX_ERROR_CANCELLED))
        sbx_report_printf(job.reporter, "the branch is not in sync with the host: %s",
                          error->message);
}

gboolean sbx_checkout_check_repository(const SbxRecord *record, SbxErrorCode code, GError **error)
{
    if (!record->git || sbx_worktree_has_repository(record->git))
        return TRUE;
    g_autofree char *place = g_strdup(record->git->common);
    if (g_str_has_suffix(place, "/.git"))
        *strrchr(place, '/') = '\0';
    return sbx_fail(error, code,
                    "the repository of sandbox '%s' is no longer at %s; if it has moved, move it "
                    "back. To remove it and keep its commits for 30 days, run: sbx rm -f %s",
                    record->options->name, place, record->options->name);
}

gboolean sbx_checkout_check_place(const SbxRecord *record, GError **error)
{
    return sbx_checkout_check_repository(record, SBX_ERROR_FAILED, error) &&
           (!sbx_record_has_private_git(record) || sbx_worktree_is_known(record->git) ||
            sbx_fail(
                error, SBX_ERROR_FAILED,
                "the worktree of sandbox '%s' has been removed, or its repository replaced; to "
                "start anew, run: sbx rm %s",
                record->options->name, record->options->name));
}

void sbx_checkout_plan_clone(const SbxRecord *record)
{
    if (!record->options->clones)
        return;
    sbx_plan_add_action(record->plan, SBX_STAGE_CLONE, "the workspace", "give-folder",
                        sbx_options_get_workspace(record->options), NULL);
    GPtrArray *argv = sbx_strings_new();
    sbx_strings_add(argv, "sh", "-c", sbx_data_get_text("git/clone.sh"), "sh", "make",
                    SBX_CLONE_SOURCE, NULL);
    sbx_plan_add_step(record->plan, SBX_STAGE_CLONE, "the workspace", argv);
}
