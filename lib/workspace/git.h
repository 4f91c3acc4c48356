/* Asks git about files that a sandbox may have written. sbx-git runs git for that in a jail. */
#pragma once

#include "ipc/child.h"

/* Returns a launch of sbx-git, to which the caller adds the command's arguments. */
SbxLaunch *sbx_git_launch_new(const char *command, GError **error);

/* Returns, as keys and values in turn, the settings of one file that can name a hook folder, a
 * program or another file. Includes are not followed, and an absent file has no settings. */
GPtrArray *sbx_git_read_path_settings(const char *file, SbxWait wait, GError **error);

/* Returns the paths in a git folder's index that git compares with the work tree. */
GPtrArray *sbx_git_list_tracked(const char *git_folder, SbxWait wait, GError **error);

/* Runs a function of lib/data/git/ask.sh, and returns what it printed. `git_folder` and `input` may
 * be NULL. */
GBytes *sbx_git_ask(const char *const *arguments, const char *git_folder, GBytes *input,
                    SbxWait wait, GError **error);
/* Git ends each record with a NUL. This returns NULL for NULL. */
GPtrArray *sbx_git_split_records(GBytes *output);

/* These are in git-hooks.c. They list the paths that git's configuration has the host execute or
 * read. A relative path starts at the work tree. Each file that was consulted is added to
 * `consulted`. The first reads the user's and the system's files. */
GPtrArray *sbx_git_list_users_paths(const char *home, GPtrArray *consulted, SbxWait wait,
                                    GError **error);
/* `dot_git` is a git folder, or a file that points to one. */
GPtrArray *sbx_git_list_paths(const char *dot_git, const char *home, GPtrArray *consulted,
                              SbxWait wait, GError **error);
/* Returns the folder that has such a repository's HEAD and index. */
char *sbx_git_find_own_folder(const char *dot_git);
/* Returns the folder that has such a repository's objects and refs. */
char *sbx_git_find_common_folder(const char *dot_git);
