/* A registry's login, from Docker's config.json or the credential helper that it names. */
#pragma once

#include "base/wait.h"

typedef struct {
    char *basic;          /* USER:PASSWORD in base64, or NULL */
    char *identity_token; /* or NULL */
} SbxLogin;

/* Having none is no error. */
gboolean sbx_login_find(SbxLogin *login, const char *registry, SbxWait wait, GError **error);
void sbx_login_clear(SbxLogin *login);
