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
