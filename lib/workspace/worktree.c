#include "workspace/worktree.h"
#include "base/error.h"
#include "base/file.h"
#include "base/scratch.h"
#include "base/text.h"
#include "config/json.h"
#include "workspace/git.h"

#include <string.h>
#include <sys/stat.h>

#define NOWHERE "/nonexistent"
#define STORES "worktrees"
/* In the worktree's folder of the repository, which git deletes with the worktree. */
#define MARK "libsandbox"
/* In the store of a worktree that we made: its description, and a sign that we made its branch. */
#define MADE "made.json"
#define NEW_BRANCH "new-branch"

enum {
    KEY_LENGTH = 16,
    FORMAT_VERSION = 1, /* worktree.sh writes it */
};

SbxWorktree *sbx_worktree_new(const char *common)
{
    SbxWorktree *worktree = g_new0(SbxWorktree, 1);
    worktree->common = g_strdup(common);
    return worktree;
}

SbxWorktree *sbx_worktree_load(JsonObject *stored)
{
    g_autoptr(SbxWorktree) worktree =
        sbx_worktree_new(sbx_json_get_string_or(stored, "common", NULL));
    worktree->admin = g_strdup(sbx_json_get_string_or(stored, "admin", NULL));
    worktree->tree = g_strdup(sbx_json_get_string_or(stored, "tree", NULL));
    worktree->store = g_strdup(sbx_json_get_string_or(stored, "store", NULL));
    worktree->is_ours = sbx_json_get_bool(stored, "is_ours", FALSE);
    worktree->new_branch = g_strdup(sbx_json_get_string(stored, "new_branch"));
    worktree->origin = g_strdup(sbx_json_get_string_or(stored, "origin", NULL));
    gboolean is_clone = !worktree->store && !worktree->is_ours;
    gboolean is_whole = worktree->store && worktree->admin && worktree->tree;
    return worktree->common && (is_clone || is_whole) ? g_steal_pointer(&worktree) : NULL;
}

JsonObject *sbx_worktree_save(const SbxWorktree *worktree)
{
    const char *const texts[][2] = {{"common", worktree->common},
                                    {"admin", worktree->admin},
                                    {"tree", worktree->tree},
                                    {"store", worktree->store},
                                    {"new_branch", worktree->new_branch},
                                    {"origin", worktree->origin}};
    JsonObject *stored = json_object_new();
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        if (texts[i][1])
            json_object_set_string_member(stored, texts[i][0], texts[i][1]);
    if (worktree->is_ours)
        json_object_set_boolean_member(stored, "is_ours", TRUE);
    return stored;
}

void sbx_worktree_free(SbxWorktree *worktree)
{
    g_free(worktree->common);
    g_free(worktree->admin);
    g_free(worktree->tree);
    g_free(worktree->store);
    g_free(worktree->new_branch);
    g_free(worktree->origin);
    g_free(worktree->maker);
    g_free(worktree);
}

static char *dup_store(const SbxWorktree *worktree, const SbxPaths *paths)
{
    return g_build_filename(paths->state, STORES, worktree->store, NULL);
}

char *sbx_worktree_dup_private_folder(const SbxWorktree *worktree, const SbxPaths *paths)
{
    g_autofree char *store = dup_store(worktree, paths);
    return g_build_filename(store, "git", NULL);
}

gboolean sbx_worktree_check_format(const SbxWorktree *worktree, const SbxPaths *paths,
                                   GError **error)
{
    g_autofree char *store = dup_store(worktree, paths);
    g_autofree char *path = g_build_filename(store, "worktree.json", NULL);
    return sbx_json_check_not_newer(path, FORMAT_VERSION, error);
}

gboolean sbx_worktree_has_repository(const SbxWorktree *worktree)
{
    g_autofree char *objects = g_build_filename(worktree->common, "objects", NULL);
    return access(objects, F_OK) == 0;
}

gboolean sbx_worktree_is_known(const SbxWorktree *worktree)
{
    g_autofree char *mark = g_build_filename(worktree->admin, MARK, NULL);
    return access(mark, F_OK) == 0;
}

SbxLaunch *sbx_worktree_launch(const SbxWorktree *worktree, const SbxPaths *paths, const char *step,
                               GError **error)
{
    if (!sbx_worktree_check_format(worktree, paths, error))
        return NULL;
    SbxLaunch *launch = sbx_git_launch_new(step, error);
    if (!launch)
        return NULL;
    g_autofree char *store = dup_store(worktree, paths);

    sbx_strings_add_printf(launch->environment, "COMMON=%s", worktree->common);
    sbx_strings_add_printf(launch->environment, "ADMIN=%s",
                           worktree->admin ? worktree->admin : NOWHERE);
    sbx_strings_add_printf(launch->environment, "TREE=%s",
                           worktree->tree ? worktree->tree : NOWHERE);

    sbx_strings_add_printf(launch->environment, "STORE=%s", store);
    return launch;
}

typedef struct {
    const SbxReporter *reporter;
    GPtrArray *lines;
    char *complaint;
} Output;

static void take_line(const char *line, void *data)
{
    Output *output = data;
    if (g_str_has_prefix(line, SBX_WORKTREE_NOTICE)) {
        g_autofree char *text = sbx_text_line(line + strlen(SBX_WORKTREE_NOTICE), 1000);
        sbx_report_notice(output->reporter, text);
    } else if (g_str_has_prefix(line, SBX_WORKTREE_FAILURE) && !output->complaint) {
        output->complaint = g_strdup(line + strlen(SBX_WORKTREE_FAILURE));
    } else {
        sbx_strings_add(output->lines, line, NULL);
    }
}

/* `lines` gets what it printed, even if it fails. */
static gboolean run(const SbxWorktree *worktree, const char *const *arguments, GPtrArray *lines,
                    const SbxGitJob *job, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_worktree_launch(worktree, job->paths, arguments[0], error);
    Output output = {job->reporter, lines};
    if (launch) {
        sbx_strings_add_all(launch->argv, arguments + 1);
        sbx_strings_add_printf(launch->environment, "IGNORE_FILE=%s",
                               job->ignore_file ? job->ignore_file : NOWHERE);
    }
    gboolean is_done =
        launch && sbx_launch_run(launch, "git failed", take_line, &output, job->wait, error);
    g_autofree char *complaint = output.complaint;
    if (!is_done && complaint) {
        g_clear_error(error);
        sbx_error_set(error, SBX_ERROR_FAILED, "%s", complaint);
    }
    return is_done;
}

GPtrArray *sbx_worktree_run(const SbxWorktree *worktree, const char *step, const char *argument,
                            const SbxGitJob *job, GError **error)
{
    g_autoptr(GPtrArray) lines = sbx_strings_new();
    return run(worktree, (const char *[]){step, argument, NULL}, lines, job, error)
               ? g_steal_pointer(&lines)
               : NULL;
}

/* Every sandbox in one worktree gets the same store, so that what one stages the next can commit.
 */
static SbxWorktree *describe(const char *common, const char *admin, const char *tree,
                             const SbxGitJob *job, GError **error)
{
    g_autofree char *stores = g_build_filename(job->paths->state, STORES, NULL);
    g_autofree char *path = g_build_filename(admin, MARK, NULL);
    g_autofree char *mark = sbx_file_read_regular(path, 1024, NULL);
    g_autofree char *fresh = g_uuid_string_random();
    /* If two programs race, only one makes the link. */
    g_autofree char *draft = g_strconcat(path, "-", fresh, NULL);
    if (!mark && sbx_file_write(draft, fresh, -1, 0644, error) &&
        (link(draft, path) == 0 || errno == EEXIST))
        mark = sbx_file_read_regular(path, 1024, NULL);
    unlink(draft);
    if (!mark && !*error)
        sbx_error_set_errno(error, "cannot write %s", path);
    if (!mark || !sbx_dir_make(stores, 0700, error))
        return NULL;
    g_autofree char *identity = g_strconcat(admin, "\n", mark, NULL);
    g_autofree char *key = g_compute_checksum_for_string(G_CHECKSUM_SHA256, identity, -1);
    key[KEY_LENGTH] = '\0';
    SbxWorktree *worktree = sbx_worktree_new(common);
    worktree->admin = g_strdup(admin);
    worktree->tree = g_strdup(tree);
    worktree->store = g_steal_pointer(&key);
    return worktree;
}

SbxWorktree *sbx_worktree_adopt(const SbxRepository *repository, const SbxGitJob *job,
                                GError **error)
{
    g_autoptr(SbxWorktree) worktree =
        describe(repository->common, repository->git, repository->tree, job, error);
    g_autoptr(GPtrArray) said =
        worktree ? sbx_worktree_run(worktree, "prepare", NULL, job, error) : NULL;
    return said ? g_steal_pointer(&worktree) : NULL;
}

static gboolean is_plain(const char *path, GError **error)
{
    g_autofree char *real = sbx_path_resolve(path);
    return g_str_equal(real, path) ||
           sbx_fail(error, SBX_ERROR_INVALID, "%s leads through a symlink", path);
}

static gboolean make_tree(const char *top, const char *tree, GError **error)
{
    g_autofree char *parent = g_path_get_dirname(tree);
    g_autofree char *ignore = g_build_filename(top, ".sbx/.gitignore", NULL);
    struct stat info;
    if (!is_plain(tree, error) || !sbx_dir_make(parent, 0755, error) ||
        (lstat(ignore, &info) < 0 && !sbx_file_write(ignore, "*\n", -1, 0644, error)))
        return FALSE;
    /* A creation that was killed may have left it, empty. */
    rmdir(tree);
    return mkdir(tree, 0777) == 0 || sbx_fail_errno(error, "cannot make %s", tree);
}

static char *make_admin(const char *common, const char *sandbox, GError **error)
{
    g_autofree char *parent = g_build_filename(common, "worktrees", NULL);
    for (guint number = 1; sbx_dir_make(parent, 0777, error); number++) {
        g_autofree char *admin = number == 1 ? g_build_filename(parent, sandbox, NULL)
                                             : g_strdup_printf("%s/%s-%u", parent, sandbox, number);
        if (mkdir(admin, 0777) == 0)
            return g_steal_pointer(&admin);
        if (errno != EEXIST && !sbx_fail_errno(error, "cannot make %s", admin))
            break;
    }
    return NULL;
}

static void remove_empty_parents(const char *tree)
{
    g_autofree char *parent = g_path_get_dirname(tree);
    g_autofree char *ours = g_path_get_dirname(parent);
    g_autofree char *ignore = g_build_filename(ours, ".gitignore", NULL);
    g_auto(GStrv) names = rmdir(parent) == 0 ? sbx_dir_list(ours, NULL) : NULL;
    if (names && g_strv_length(names) == 1 && unlink(ignore) == 0)
        rmdir(ours);
}

gboolean sbx_worktree_remove(const SbxWorktree *worktree, const SbxGitJob *job, GError **error)
{
    const char *tree = worktree->tree;
    const char *admin = worktree->admin;
    g_autofree char *store = dup_store(worktree, job->paths);
    g_autoptr(GPtrArray) said = sbx_strings_new();
    /* Once the user has removed the worktree or cloned anew, that branch is the user's. */
    const char *branch = sbx_worktree_is_known(worktree) ? worktree->new_branch : NULL;
    if (!is_plain(tree, error) || !is_plain(admin, error) || !sbx_tree_remove(tree, error) ||
        !sbx_tree_remove(admin, error))
        return FALSE;
    remove_empty_parents(tree);
    return (!sbx_worktree_has_repository(worktree) ||
            run(worktree, (const char *[]){"remove", branch, NULL}, said, job, error)) &&
           sbx_tree_remove(store, error);
}

/* Before anything is in it, so that what a killed program leaves can be found. */
static gboolean note_made(SbxWorktree *worktree, const char *sandbox, const char *branch,
                          const SbxPaths *paths, GError **error)
{
    g_autofree char *store = dup_store(worktree, paths);
    g_autofree char *path = g_build_filename(store, MADE, NULL);
    worktree->is_ours = TRUE;
    g_autoptr(JsonObject) note = sbx_worktree_save(worktree);
    json_object_set_string_member(note, "sandbox", sandbox);
    json_object_set_string_member(note, "branch", branch);
    return sbx_dir_make(store, 0700, error) && sbx_json_write(path, note, 0600, error);
}

static void find_new_branch(SbxWorktree *worktree, const char *branch, const SbxPaths *paths)
{
    g_autofree char *store = dup_store(worktree, paths);
    g_autofree char *path = g_build_filename(store, NEW_BRANCH, NULL);
    if (access(path, F_OK) == 0)
        worktree->new_branch = g_strdup(branch);
}

GPtrArray *sbx_worktrees_list_made(const SbxPaths *paths, guint64 age_ms)
{
    g_autofree char *stores = g_build_filename(paths->state, STORES, NULL);
    g_auto(GStrv) names = sbx_dir_list(stores, NULL);
    GPtrArray *made = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_worktree_free);
    for (char **name = names; name && *name; name++) {
        g_autofree char *path = g_build_filename(stores, *name, MADE, NULL);
        struct stat info;
        gboolean is_old =
            stat(path, &info) == 0 &&
            (guint64)MAX(g_get_real_time() / 1000 - info.st_mtime * 1000, 0) >= age_ms;
        g_autoptr(JsonObject) note = is_old ? sbx_json_read(path, NULL) : NULL;
        g_autoptr(SbxWorktree) worktree = sbx_worktree_load(note);
        if (!worktree || !worktree->is_ours)
            continue;
        worktree->maker = g_strdup(sbx_json_get_string(note, "sandbox"));
        find_new_branch(worktree, sbx_json_get_string(note, "branch"), paths);
        g_ptr_array_add(made, g_steal_pointer(&worktree));
    }
    return made;
}

int sbx_worktrees_lock(const SbxGitJob *job, GError **error)
{
    g_autofree char *stores = g_build_filename(job->paths->state, STORES, NULL);
    return sbx_dir_make(stores, 0700, error) ? sbx_lock_take(stores, job->wait, error) : -1;
}

SbxWorktree *sbx_worktree_add(const SbxRepository *repository, const char *sandbox,
                              const char *branch, gboolean guesses, int *lock, const SbxGitJob *job,
                              GError **error)
{
    g_autofree char *leaf =
        g_strcanon(g_strdup(branch), G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_", '-');
    g_autofree char *tree =
        g_strdup_printf("%s/.sbx/%s-worktrees/%s", repository->tree, sandbox, leaf);
    if (!make_tree(repository->tree, tree, error))
        return NULL;
    *lock = sbx_lock_try(tree);
    g_autofree char *admin = make_admin(repository->common, sandbox, error);
    g_autoptr(SbxWorktree) worktree =
        admin ? describe(repository->common, admin, tree, job, error) : NULL;
    g_autoptr(GPtrArray) said = sbx_strings_new();
    if (!worktree) {
        sbx_tree_remove(admin ? admin : tree, NULL);
        rmdir(tree);
        remove_empty_parents(tree);
        return NULL;
    }
    gboolean is_made =
        note_made(worktree, sandbox, branch, job->paths, error) &&
        run(worktree,
            (const char *[]){"add", branch, repository->git, guesses ? "guess" : NULL, NULL}, said,
            job, error) &&
        run(worktree, (const char *[]){"prepare", NULL}, said, job, error);
    find_new_branch(worktree, branch, job->paths);
    if (is_made)
        return g_steal_pointer(&worktree);
    g_autoptr(GError) ignored = NULL;
    sbx_worktree_remove(
        worktree, &(SbxGitJob){job->paths, job->reporter, sbx_wait_for(NULL, 10000)}, &ignored);
    return NULL;
}

SbxWorktree *sbx_worktree_new_temporary(const char *common, SbxScratch **scratch,
                                        const SbxPaths *paths, GError **error)
{
    g_autofree char *stores = g_build_filename(paths->state, STORES, NULL);
    if (!(*scratch = sbx_scratch_new(stores, error)))
        return NULL;
    SbxWorktree *place = sbx_worktree_new(common);
    place->store =
        g_strconcat(strrchr((*scratch)->path, '/') + 1, "/" SBX_WORKTREE_TEMPORARY_STORE, NULL);

    return place;
}

char *sbx_worktree_dup_lfs_folder(const SbxWorktree *worktree)
{
    g_autofree char *path = g_build_filename(worktree->common, "lfs/objects", NULL);
    g_autofree char *real = sbx_path_resolve(path);
    return g_str_equal(real, path) && g_file_test(path, G_FILE_TEST_IS_DIR) ? g_steal_pointer(&path)
                                                                            : NULL;
}
