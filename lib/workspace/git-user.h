/* What the user's global configuration of git says for one workspace. A repository's own is never
 * read, since a sandbox can write that. */
#pragma once

#include "base/wait.h"

/* Any may be NULL. */
typedef struct {
    char *name;
    char *email;
    char *ignore_file;
} SbxGitUser;

/* `workspace` may be NULL. */
SbxGitUser *sbx_git_user_read(const char *workspace, SbxWait wait);
void sbx_git_user_free(SbxGitUser *user);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxGitUser, sbx_git_user_free)

/* The patterns in its ignore file, ending in a newline; or NULL. */
char *sbx_git_user_read_ignored(const SbxGitUser *user);
