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
    BRANCH_MAX = 200,
    /* For when the settings cannot be read. */
    USUAL_TIMEOUT_MS = 120000,
};

static gboolean check_one_mode(const SbxSpec *spec, gboolean has_other, GError **error)
{
    if (spec->wraps)
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a wrap makes no branch or clone; run it in a worktree");
    return !has_other ||
           sbx_fail(error, SBX_ERROR_INVALID, "choose a branch or a clone, and not both");
}

bool sbx_spec_set_branch(SbxSpec *spec, const char *branch, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    branch = branch ? branch : SBX_AUTO_BRANCH;
    if (!*branch || *branch == '-' || strlen(branch) > BRANCH_MAX ||
        !g_utf8_validate(branch, -1, NULL))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is no name for a branch", branch);
    if (!check_one_mode(spec, spec->clones, error))
        return false;
    g_free(spec->branch);
    spec->branch = g_strdup(branch);
    return true;
}

bool sbx_spec_set_clone(SbxSpec *spec, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    spec->clones = check_one_mode(spec, spec->branch != NULL, error);
    return spec->clones;
}

const char *sbx_spec_get_origin(const SbxSpec *spec)
{
    return sbx_json_get_string_or(spec->git, "origin", sbx_spec_get_workspace(spec));
}

SbxGitJob sbx_git_job_new(SbxClient *client, SbxSetting timeout, SbxCancel *cancel)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, NULL);
    return (SbxGitJob){client->paths, &client->reporter,
                       settings ? sbx_settings_wait(settings, timeout, cancel)
                                : sbx_wait_for(cancel, USUAL_TIMEOUT_MS)};
}

static gboolean may_write(const SbxSpec *spec, guint first_mount, const char *path)
{
    for (guint i = first_mount; i < spec->mounts->len; i++) {
        const SbxMount *mount = spec->mounts->pdata[i];
        if (!mount->read_only &&
            (sbx_path_is_within(path, mount->host) || sbx_path_is_within(mount->host, path)))
            return TRUE;
    }
    for (guint i = 0; i < spec->rules->len; i++) {
        const SbxRule *rule = spec->rules->pdata[i];
        if (rule->kind == SBX_POLICY_ALLOW_WRITE && !rule->ignored &&
            sbx_glob_covers(rule->value, path))
            return TRUE;
    }
    return FALSE;
}

static void set_text(char **field, const char *text)
{
    char *copy = g_strdup(text);
    g_free(*field);
    *field = copy;
}

static gboolean make_branch(SbxSpec *spec, const SbxRepository *repository, int *lock,
                            const SbxGitJob *job, GError **error)
{
    SbxMount *workspace = spec->mounts->pdata[0];
    if (workspace->read_only || may_write(spec, 1, repository->common))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "a branch needs a writable workspace, and no other way to write %s",
                        repository->common);
    g_autofree char *automatic = g_strconcat("sbx/", spec->name, NULL);
    gboolean is_named = !g_str_equal(spec->branch, SBX_AUTO_BRANCH);
    if (!is_named)
        set_text(&spec->branch, automatic);
    if (!(spec->git =
              sbx_worktree_add(repository, spec->name, spec->branch, is_named, lock, job, error)))
        return sbx_fail_prefix(error, "cannot make a worktree");
    const char *tree = sbx_json_get_string(spec->git, "tree");
    json_object_set_string_member(spec->git, "origin", workspace->host);
    if (g_str_equal(workspace->target, workspace->host))
        set_text(&workspace->target, tree);
    set_text(&workspace->host, tree);
    return TRUE;
}

static gboolean make_clone(SbxSpec *spec, const SbxRepository *repository, GError **error)
{
    SbxMount *workspace = spec->mounts->pdata[0];
    g_autofree char *dot_git = g_build_filename(workspace->host, ".git", NULL);
    const char *fault = spec->isolation != SBX_ISOLATION_VM
                            ? "only a VM has a disk for it; use a branch"
                        : !g_str_equal(repository->tree, workspace->host)
                            ? "it is not the top folder of its repository"
                        : !g_str_equal(repository->common, dot_git)
                            ? "it is a linked worktree or a submodule; use a branch"
                        : !g_str_equal(workspace->target, workspace->host)
                            ? "a clone is at its repository's own path"
                            : NULL;
    if (fault)
        return sbx_fail(error, SBX_ERROR_INVALID, "cannot clone %s: %s", workspace->host, fault);
    spec->git = json_object_new();
    json_object_set_string_member(spec->git, "common", repository->common);
    set_text(&workspace->target, SBX_CLONE_SOURCE);
    workspace->read_only = TRUE;
    return TRUE;
}

/* A workspace whose git folder is out of the sandbox's reach. */
static gboolean adopt(SbxSpec *spec, const SbxGitJob *job, GError **error)
{
    const SbxMount *workspace = spec->mounts->pdata[0];
    g_autoptr(GError) fault = NULL;
    g_autoptr(SbxRepository) repository = sbx_repository_find(workspace->host, &fault);
    g_autofree char *dot_git = g_build_filename(workspace->host, ".git", NULL);
    gboolean has_pointer = g_file_test(dot_git, G_FILE_TEST_IS_REGULAR);
    gboolean is_linked = repository && !g_str_equal(repository->git, repository->common);
    if (has_pointer && !is_linked && !(repository && may_write(spec, 0, repository->common)))
        sbx_report_printf(job->reporter, "git cannot commit inside: %s",
                          fault
                              ? fault->message
                              : "the workspace is a submodule; share its parent, or use --branch");
    if (!is_linked || workspace->read_only || may_write(spec, 0, repository->common) ||
        (sbx_rules_find(spec->rules, SBX_SWITCH_LISTED_WRITES_ONLY, "true") &&
         !may_write(spec, 1, workspace->host)) ||
        (!has_pointer && spec->isolation == SBX_ISOLATION_VM))
        return TRUE;
    spec->git = sbx_worktree_adopt(repository, job, error);
    return spec->git || sbx_fail_prefix(error, "cannot give the worktree a git folder of its own");
}

gboolean sbx_checkout_make(SbxClient *client, SbxSpec *spec, int *lock, SbxCancel *cancel,
                           GError **error)
{
    gboolean is_asked = spec->branch || spec->clones;
    if (spec->mounts->len == 0)
        return !is_asked ||
               sbx_fail(error, SBX_ERROR_INVALID, "a branch or a clone needs a workspace");
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BUILD, cancel);
    if (!is_asked)
        return adopt(spec, &job, error);
    g_autoptr(SbxRepository) repository = sbx_repository_find(sbx_spec_get_workspace(spec), error);
    if (!repository && *error)
        (*error)->code = SBX_ERROR_INVALID;
    return repository && (spec->clones ? make_clone(spec, repository, error)
                                       : make_branch(spec, repository, lock, &job, error));
}

/* Editing a file of configuration runs nothing in it. */
static gboolean configure(const SbxSpec *spec, const char *const *arguments, SbxWait wait,
                          GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("git", "git", error);
    g_autofree char *config =
        g_build_filename(sbx_json_get_string(spec->git, "common"), "config", NULL);
    if (!launch)
        return FALSE;
    sbx_strings_add(launch->argv, "config", "--file", config, NULL);
    sbx_strings_add_all(launch->argv, arguments);
    return sbx_launch_run(launch, "cannot change the repository's remotes", NULL, NULL, wait,
                          error);
}

static gboolean add_remote(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel,
                           GError **error)
{
    g_autofree char *bridge = sbx_bridge_dup_command(client->paths, error);
    if (!bridge)
        return FALSE;
    const char *name = spec->name;
    g_autoptr(GPtrArray) values = sbx_strings_new();
    sbx_strings_add(values, sbx_spec_get_workspace(spec), "--no-tags", "true", NULL);
    sbx_strings_add_printf(values, "%s upload-pack %s", bridge, name);
    sbx_strings_add_printf(values, "%s receive-pack %s", bridge, name);
    sbx_strings_add_printf(values, "+refs/heads/*:refs/remotes/sandbox-%s/*", name);
    sbx_strings_add_printf(values, "+refs/heads/*:refs/sandboxes/%s/*", name);
    static const char *const keys[] = {"url",         "tagOpt", "skipFetchAll", "uploadpack",
                                       "receivepack", "fetch",  "fetch"};
    SbxWait wait = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel).wait;
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *key = g_strdup_printf("remote.sandbox-%s.%s", name, keys[i]);
        if (!configure(spec,
                       (const char *[]){i + 1 < G_N_ELEMENTS(keys) ? "--replace-all" : "--add",
                                        "--", key, values->pdata[i], NULL},
                       wait, error))
            return FALSE;
    }
    return TRUE;
}

gboolean sbx_checkout_announce(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel,
                               GError **error)
{
    if (spec->branch)
        sbx_report_printf(&client->reporter, "the branch %s is checked out at %s", spec->branch,
                          sbx_spec_get_workspace(spec));
    if (!spec->clones)
        return TRUE;
    if (!add_remote(client, spec, cancel, error))
        return FALSE;
    sbx_report_printf(&client->reporter, "to get the clone's commits, run: git fetch sandbox-%s",
                      spec->name);
    return TRUE;
}

void sbx_checkout_restore_remote(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel)
{
    g_autofree char *key = g_strdup_printf("remote.sandbox-%s.url", spec->name);
    g_autoptr(GError) absent = NULL;
    g_autoptr(GError) error = NULL;
    SbxWait wait = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel).wait;
    if (!configure(spec, (const char *[]){"--get", "--", key, NULL}, wait, &absent) &&
        !add_remote(client, spec, cancel, &error))
        sbx_report_notice(&client->reporter, error->message);
}

char *sbx_checkout_find_user(SbxClient *client, const char *tree, const char *except)
{
    g_autoptr(GPtrArray) records = sbx_records_load(client->paths->state, FALSE, NULL);
    for (guint i = 0; records && i < records->len; i++) {
        const SbxSpec *other = ((SbxRecord *)records->pdata[i])->spec;
        if (g_strcmp0(other->name, except) != 0 && other->mounts->len > 0 &&
            sbx_path_is_within(sbx_spec_get_workspace(other), tree))
            return g_strdup(other->name);
    }
    return NULL;
}

gboolean sbx_checkout_remove(SbxClient *client, const SbxSpec *spec, gboolean was_announced,
                             GError **error)
{
    if (!spec->git || (!spec->clones && !sbx_json_get_bool(spec->git, "is_ours", FALSE)))
        return TRUE;
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    g_autofree char *remote = g_strconcat("remote.sandbox-", spec->name, NULL);
    if (spec->clones && was_announced)
        configure(spec, (const char *[]){"--remove-section", remote, NULL}, job.wait, NULL);
    g_autofree char *neighbour =
        spec->clones ? NULL
                     : sbx_checkout_find_user(client, sbx_spec_get_workspace(spec), spec->name);
    if (neighbour)
        sbx_report_printf(job.reporter, "the worktree %s stays, since sandbox '%s' works there",
                          sbx_spec_get_workspace(spec), neighbour);
    return spec->clones || neighbour || sbx_worktree_remove(spec->git, &job, error);
}

void sbx_checkout_sync(SbxClient *client, const SbxSpec *spec, SbxCancel *cancel)
{
    if (!sbx_spec_has_private_git(spec) || !sbx_worktree_has_repository(spec->git))
        return;
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) said = sbx_worktree_run(spec->git, "sync", NULL, &job, &error);
    if (error && !sbx_error_is(error, SBX_ERROR_CANCELLED))
        sbx_report_printf(job.reporter, "the branch is not in step with the host: %s",
                          error->message);
}

gboolean sbx_checkout_check_repository(const SbxSpec *spec, SbxErrorCode code, GError **error)
{
    if (!spec->git || sbx_worktree_has_repository(spec->git))
        return TRUE;
    g_autofree char *place = g_strdup(sbx_json_get_string(spec->git, "common"));
    if (g_str_has_suffix(place, "/.git"))
        *strrchr(place, '/') = '\0';
    return sbx_fail(error, code,
                    "the repository of sandbox '%s' is no longer at %s; if it has moved, move it "
                    "back. To remove it and keep its commits for 30 days, run: sbx rm -f %s",
                    spec->name, place, spec->name);
}

gboolean sbx_checkout_check_place(const SbxSpec *spec, GError **error)
{
    return sbx_checkout_check_repository(spec, SBX_ERROR_FAILED, error) &&
           (!sbx_spec_has_private_git(spec) || sbx_worktree_is_known(spec->git) ||
            sbx_fail(
                error, SBX_ERROR_FAILED,
                "the worktree of sandbox '%s' has been removed, or its repository replaced; to "
                "start anew, run: sbx rm %s",
                spec->name, spec->name));
}

char *sbx_checkout_dup_lfs_folder(const SbxSpec *spec)
{
    g_autofree char *path =
        g_build_filename(sbx_json_get_string(spec->git, "common"), "lfs/objects", NULL);
    g_autofree char *real = sbx_path_resolve(path);
    return g_str_equal(real, path) && g_file_test(path, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&path)
                                                                            : NULL;
}

void sbx_checkout_plan_clone(const SbxSpec *spec)
{
    if (!spec->clones)
        return;
    sbx_plan_add_action(spec->plan, "clone", "the workspace", "give-folder",
                        sbx_spec_get_workspace(spec), NULL);
    JsonObject *step = sbx_json_append_object(sbx_json_ensure_array(spec->plan, "clone"));
    json_object_set_string_member(step, "source", "the workspace");
    sbx_json_set_strings(step, "argv",
                         (const char *[]){"sh", "-c", sbx_data_get_text("git/clone.sh"), "sh",
                                          "make", SBX_CLONE_SOURCE, NULL});
}
