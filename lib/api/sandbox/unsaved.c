#include "api/sandbox/unsaved.h"
#include "api/exec/action.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/data.h"
#include "provision/checkout.h"
#include "state/folder.h"
#include "vm/stack.h"
#include "workspace/git-user.h"

#include <fcntl.h>
#include <string.h>

#define OFFER "O: "

enum {
    LINES_MAX = 100,
    LINE_MAX_SHOWN = 400,
    WORKTREES_MAX = 256,
};

static gboolean is_ours(const SbxRecord *record)
{
    return record->git && record->git->is_ours;
}

/* Returns the rest of the first line that has that prefix. */
static const char *find_line(const GPtrArray *lines, const char *prefix)
{
    for (guint i = 0; lines && i < lines->len; i++)
        if (g_str_has_prefix(lines->pdata[i], prefix))
            return (char *)lines->pdata[i] + strlen(prefix);
    return NULL;
}

static void add_work(GString *work, const GPtrArray *lines)
{
    for (const char *const *line = sbx_strv(lines); *line; line++) {
        g_autofree char *text = sbx_text_line(*line, LINE_MAX_SHOWN);
        if (g_str_has_prefix(text, SBX_WORKTREE_UNSAVED))
            g_string_append_printf(work, "%s%s", work->len > 0 ? ", and " : "",
                                   text + strlen(SBX_WORKTREE_UNSAVED));
    }
}

/* Adds a git folder's worktrees, and with `if_absent` only those that the host lacks. */
static void add_worktrees(GPtrArray *trees, const char *git, gboolean if_absent)
{
    g_autofree char *parent = g_build_filename(git, "worktrees", NULL);
    g_auto(GStrv) names = sbx_dir_list(parent, NULL);
    for (char **name = names; name && *name && trees->len < WORKTREES_MAX; name++) {
        g_autofree char *file = g_build_filename(parent, *name, "gitdir", NULL);
        g_autofree char *path = sbx_file_read_regular(file, PATH_MAX, NULL);
        if (path && *path == '/' && g_str_has_suffix(g_strchomp(path), "/.git") &&
            (!if_absent || access(path, F_OK) < 0))
            g_ptr_array_add(trees, g_path_get_dirname(path));
    }
}

/* Those that the sandbox may have made on its own disk or in its own home folder. */
static GPtrArray *list_further_worktrees(const SbxRecord *record, const SbxPaths *paths)
{
    GPtrArray *trees = sbx_strings_new();
    const char *workspace = sbx_options_get_workspace(record->options);
    g_autoptr(GError) none = NULL;
    g_autoptr(SbxRepository) repository =
        workspace && !record->git && !sbx_options_is_throwaway(record->options)
            ? sbx_repository_find(workspace, &none)
            : NULL;
    g_autofree char *own = sbx_record_has_private_git(record)
                               ? sbx_worktree_dup_private_folder(record->git, paths)
                               : NULL;
    if (own || repository)
        add_worktrees(trees, own ? own : repository->common, !is_ours(record));
    return trees;
}

static GPtrArray *run_inside(SbxSandbox *sandbox, const GPtrArray *arguments,
                             const GPtrArray *known, SbxCancel *cancel, GError **error)
{
    g_autofree char *script =
        g_strconcat(sbx_data_get_text("git/tips.sh"), sbx_data_get_text("git/inside.sh"), NULL);
    g_autoptr(GPtrArray) argv = sbx_strings_new();
    sbx_strings_add(argv, "sh", "-c", script, "inside.sh", NULL);
    sbx_strings_add_all(argv, sbx_strv(arguments));
    g_autoptr(SbxCommand) command = sbx_command_new(sbx_strv(argv), NULL);
    g_autofree char *input = known ? g_strjoinv("\n", (char **)known->pdata) : g_strdup("");
    g_autofree char *answer = sbx_command_ask(sandbox, command, input, cancel, error);
    g_auto(GStrv) lines = answer ? g_strsplit(answer, "\n", LINES_MAX) : NULL;
    GPtrArray *said = answer ? sbx_strings_new() : NULL;
    if (said)
        sbx_strings_add_all(said, (const char *const *)lines);
    return said;
}

static GPtrArray *take_inventory(const SbxRecord *record, const SbxGitJob *job, GError **error)
{
    g_autoptr(SbxScratch) scratch = NULL;
    g_autoptr(SbxWorktree) place =
        sbx_worktree_new_temporary(record->git->common, &scratch, job->paths, error);
    return place ? sbx_worktree_run(place, "inventory", NULL, job, error) : NULL;
}

static gboolean take_offer(SbxSandbox *sandbox, const SbxRecord *record, const char *offered,
                           SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxScratch) scratch = NULL;
    g_autoptr(SbxWorktree) place =
        sbx_worktree_new_temporary(record->git->common, &scratch, sandbox->client->paths, error);
    g_autofree char *store = place ? sbx_scratch_path(scratch, SBX_WORKTREE_TEMPORARY_STORE) : NULL;
    if (!store || !sbx_dir_make(store, 0700, error))
        return FALSE;
    g_autoptr(SbxTreeSink) sink = sbx_tree_extractor_new(
        open(store, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "out", (uid_t)-1, (gid_t)-1);
    if (!sbx_action_take_tree(sandbox, (const char *[]){"send", offered, "keep", NULL}, sink,
                              cancel, error))
        return FALSE;
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BUILD, cancel);
    g_autoptr(GPtrArray) said =
        sbx_worktree_run(place, "accept", record->options->name, &job, error);
    return said != NULL;
}

/* `what` is a word for inside.sh. */
static gboolean fetch_from_sandbox(SbxSandbox *sandbox, const SbxRecord *record, const char *what,
                                   SbxCancel *cancel, GError **error)
{
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GPtrArray) known = take_inventory(record, &job, error);
    g_autoptr(GPtrArray) arguments = sbx_strings_new();
    sbx_strings_add(arguments, "offer", what, NULL);
    g_autoptr(GPtrArray) said = known ? run_inside(sandbox, arguments, known, cancel, error) : NULL;
    const char *offered = find_line(said, OFFER);
    return said && (!offered || take_offer(sandbox, record, offered, cancel, error));
}

gboolean sbx_unsaved_fetch_lfs(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                               GError **error)
{
    if (!sbx_checkout_check_place(record, error))
        return FALSE;
    return !record->options->clones || fetch_from_sandbox(sandbox, record, "lfs", cancel, error) ||
           sbx_fail_prefix(error, "cannot fetch the clone's Git LFS objects");
}

static GPtrArray *ask_worktree(const SbxWorktree *worktree, const SbxGitJob *given, GError **error)
{
    g_autoptr(SbxGitUser) user = sbx_git_user_read(worktree->tree, given->wait);
    SbxGitJob job = *given;
    job.ignore_file = user->ignore_file;
    return sbx_worktree_run(worktree, "unsaved", worktree->new_branch, &job, error);
}

char *sbx_unsaved_describe(const SbxWorktree *worktree, gboolean is_alone, const SbxGitJob *job,
                           GError **error)
{
    g_autoptr(GPtrArray) said = ask_worktree(worktree, job, error);
    if (!said)
        return NULL;
    g_autofree char *own = sbx_worktree_dup_private_folder(worktree, job->paths);
    g_autoptr(GPtrArray) further = sbx_strings_new();
    add_worktrees(further, own, FALSE);
    if (is_alone && find_line(said, SBX_WORKTREE_ASK_INSIDE))
        sbx_strings_add(said, SBX_WORKTREE_UNSAVED "submodules, whose work cannot be checked",
                        NULL);
    /* Those outside the worktree have gone with their sandbox. */
    for (guint i = 0; is_alone && i < further->len; i++)
        if (sbx_path_is_within(further->pdata[i], worktree->tree))
            sbx_strings_add_printf(said, SBX_WORKTREE_UNSAVED "the further worktree %s",
                                   (char *)further->pdata[i]);
    GString *work = g_string_new(NULL);
    add_work(work, said);
    return g_string_free(work, FALSE);
}

gboolean sbx_unsaved_refuse(const char *sandbox, const char *work, GError **error)
{
    return !*work ||
           sbx_fail(error, SBX_ERROR_IN_USE,
                    "sandbox '%s' has %s. Merge or save that work first. To remove the sandbox "
                    "anyway, and keep only its commits for 30 days, run: sbx rm -f %s",
                    sandbox, work, sandbox);
}

static gboolean find_work(SbxSandbox *sandbox, const SbxRecord *record, GString *work,
                          SbxCancel *cancel, GError **error)
{
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GPtrArray) outside = is_ours(record) ? ask_worktree(record->git, &job, error) : NULL;
    if (is_ours(record) && !outside)
        return FALSE;
    if (outside)
        add_work(work, outside);
    if (!sbx_checkout_check_place(record, NULL))
        return TRUE;
    g_autoptr(GPtrArray) arguments = list_further_worktrees(record, job.paths);
    gboolean clones = sbx_folder_has_clone(sandbox->folder);
    if (work->len > 0 ||
        (!clones && arguments->len == 0 && !find_line(outside, SBX_WORKTREE_ASK_INSIDE)))
        return TRUE;
    g_ptr_array_insert(arguments, 0, g_strdup(clones ? "clone" : outside ? "branch" : "plain"));
    g_ptr_array_insert(arguments, 0, g_strdup("unsaved"));
    g_autoptr(GPtrArray) known = clones ? take_inventory(record, &job, error) : NULL;
    g_autoptr(GPtrArray) inside =
        known || !clones ? run_inside(sandbox, arguments, known, cancel, error) : NULL;
    if (inside)
        add_work(work, inside);
    return inside && (work->len > 0 || sbx_unsaved_fetch_lfs(sandbox, record, cancel, error));
}

static gboolean has_snapshots(const SbxSandbox *sandbox)
{
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, NULL);
    return stacks && sbx_json_count(stacks->file, "snapshots") > 0;
}

static gboolean check_reachable(const SbxSandbox *sandbox, const SbxRecord *record, GError **error)
{
    if (record->options->clones && has_snapshots(sandbox))
        return sbx_fail(error, SBX_ERROR_IN_USE,
                        "sandbox '%s' has snapshots, which may hold commits that the host lacks. "
                        "Remove the snapshots first. To remove the sandbox anyway, and keep them "
                        "for 30 days, run: sbx rm -f %s",
                        record->options->name, record->options->name);
    return !(record->options->clones || is_ours(record)) ||
           sbx_checkout_check_repository(record, SBX_ERROR_IN_USE, error);
}

gboolean sbx_unsaved_check(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                           GError **error)
{
    if (!check_reachable(sandbox, record, error))
        return FALSE;
    g_autoptr(GString) work = g_string_new(NULL);
    if (!find_work(sandbox, record, work, cancel, error))
        return sbx_fail_prefix(
            error,
            "cannot tell whether sandbox '%s' has unsaved work (`sbx rm -f` removes it anyway)",
            record->options->name);
    return sbx_unsaved_refuse(record->options->name, work->str, error);
}

static gboolean rescue_clone(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                             GError **error)
{
    if (!sbx_worktree_has_repository(record->git))
        return sbx_fail(error, SBX_ERROR_FAILED, "no repository is at %s",
                        sbx_options_get_workspace(record->options));
    return fetch_from_sandbox(sandbox, record, "all", cancel, error) &&
           (!has_snapshots(sandbox) ||
            sbx_fail(error, SBX_ERROR_FAILED, "its snapshots may hold further ones"));
}

gboolean sbx_unsaved_rescue_inside(SbxSandbox *sandbox, const SbxRecord *record, SbxCancel *cancel,
                                   GError **error)
{
    if (record->options->clones)
        return !sbx_folder_has_clone(sandbox->folder) ||
               rescue_clone(sandbox, record, cancel, error);
    if (!is_ours(record) || !sbx_checkout_check_place(record, NULL))
        return TRUE;
    SbxGitJob job = sbx_git_job_new(sandbox->client, SBX_SETTING_TIMEOUT_BOOT, cancel);
    g_autoptr(GPtrArray) said = sbx_worktree_run(record->git, "find_submodules", NULL, &job, error);
    return said && (!find_line(said, SBX_WORKTREE_ASK_INSIDE) ||
                    fetch_from_sandbox(sandbox, record, "submodules", cancel, error));
}

gboolean sbx_unsaved_rescue(SbxClient *client, const SbxWorktree *worktree, GError **error)
{
    gboolean has_repository = sbx_worktree_has_repository(worktree);
    SbxGitJob job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    /* What does not come back with this step, the next one keeps. */
    g_autoptr(GError) ignored = NULL;
    g_autoptr(GPtrArray) synced =
        has_repository ? sbx_worktree_run(worktree, "sync", NULL, &job, &ignored) : NULL;
    job = sbx_git_job_new(client, SBX_SETTING_TIMEOUT_BOOT, NULL);
    g_autoptr(GPtrArray) said =
        sbx_worktree_run(worktree, has_repository ? "rescue" : "bundle", NULL, &job, error);
    return said != NULL;
}
