#include "workspace/repository.h"

#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"

#define CONFIG_MAX ((gsize)1 << 20)

void sbx_repository_free(SbxRepository *repository)
{
    g_free(repository->tree);
    g_free(repository->git);
    g_free(repository->common);
    g_free(repository);
}

/* The path that the pattern's group finds in a file of `folder`, or NULL. */
static char *read_path(const char *folder, const char *name, const char *pattern)
{
    g_autofree char *file = g_build_filename(folder, name, NULL);
    g_autofree char *text = sbx_file_read_regular(file, CONFIG_MAX, NULL);
    g_autoptr(GRegex) form = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *given =
        text && g_regex_match(form, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
    g_autofree char *path =
        given ? g_build_filename(*given == '/' ? "/" : folder, given, NULL) : NULL;
    return path ? sbx_path_resolve(path) : NULL;
}

static gboolean follow_pointer(SbxRepository *repository, const char *dot_git)
{
    if (!(repository->git = read_path(repository->tree, ".git", "\\Agitdir: ([^\\r\\n]+)")))
        return FALSE;
    g_autofree char *parent = g_path_get_dirname(repository->git);
    g_autofree char *owner = read_path(repository->git, "gitdir", "\\A([^\\r\\n]+)");
    if (owner && g_str_has_suffix(parent, "/worktrees")) {
        repository->common = g_path_get_dirname(parent);
        return g_str_equal(owner, dot_git);
    }
    g_autofree char *submodule =
        read_path(repository->git, "config", "^\\s*worktree = ([^\\r\\n]+)");
    repository->common = g_strdup(repository->git);
    return g_strcmp0(submodule, repository->tree) == 0;
}

static const char *find_fault(const SbxRepository *repository)
{
    static const char *const names[] = {"objects",   "refs",   "packed-refs", "logs",
                                        "worktrees", "config", "shallow"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(repository->common, names[i], NULL);
        if (g_file_test(path, G_FILE_TEST_IS_SYMLINK) ||
            (i < 2 && !g_file_test(path, G_FILE_TEST_IS_DIR)))
            return "part of its git folder is missing or a symlink";
    }
    g_autofree char *alternates =
        g_build_filename(repository->common, "objects/info/alternates", NULL);
    g_autofree char *table = g_build_filename(repository->common, "reftable", NULL);
    return access(alternates, F_OK) == 0
               ? "it borrows objects from another repository; to end that, run `git repack -a` and "
                 "remove objects/info/alternates"
           : access(table, F_OK) == 0 ? "its refs are in the reftable format"
           : !g_utf8_validate(repository->git, -1, NULL) || strchr(repository->git, '\n') ||
                   strchr(repository->tree, '\n')
               ? "its path is not one line of UTF-8"
               : NULL;
}

SbxRepository *sbx_repository_find(const char *folder, GError **error)
{
    g_autoptr(SbxRepository) repository = g_new0(SbxRepository, 1);
    repository->tree = g_strdup(folder);
    for (; *repository->tree; *strrchr(repository->tree, '/') = '\0') {
        g_autofree char *dot_git = g_build_filename(repository->tree, ".git", NULL);
        struct stat info;
        if (lstat(dot_git, &info) < 0)
            continue;
        if (S_ISDIR(info.st_mode)) {
            repository->git = g_strdup(dot_git);
            repository->common = g_strdup(dot_git);
        }
        const char *fault =
            S_ISDIR(info.st_mode) || (S_ISREG(info.st_mode) && follow_pointer(repository, dot_git))
                ? find_fault(repository)
            : repository->git && access(repository->git, F_OK) < 0
                ? "its .git leads to a folder that is gone; if the repository has moved, run `git "
                  "worktree repair` there"
                : "its .git leads to a repository that does not name it as its own";
        if (!fault)
            return g_steal_pointer(&repository);
        sbx_error_set(error, SBX_ERROR_INVALID, "cannot use the repository at %s: %s",
                      repository->tree, fault);
        return NULL;
    }
    sbx_error_set(error, SBX_ERROR_NOT_FOUND, "%s is in no git repository", folder);
    return NULL;
}
