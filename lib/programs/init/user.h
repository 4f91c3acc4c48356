/* Users, from the sandbox's /etc/passwd and /etc/group. A static program cannot use NSS. */
#pragma once

#include <glib.h>
#include <sys/types.h>

typedef struct {
    uid_t uid;
    gid_t gid;
    GArray *groups; /* of gid_t */
    char *name;
    char *home;
    char *shell;
} SbxUser;

/* `text` is USER[:GROUP], each a name or a number. A number needs no entry. */
SbxUser *sbx_user_find(const char *text, GError **error);
/* The change cannot be undone. This sets errno on failure. */
gboolean sbx_user_become(const SbxUser *user);
void sbx_user_free(SbxUser *user);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxUser, sbx_user_free)
