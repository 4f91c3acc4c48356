/* What the parts of sbx-secret-helper share. Its heap is wiped as it is freed. */
#pragma once

#include "config/settings.h"
#include "ipc/message.h"
#include "secret/secret.h"
#include "secret/service.h"

extern SbxSettings *sbx_secret_helper_settings;

/* These are in vault.c, and reach values wherever they are kept. A secret is changed only under its
 * lock. */
int sbx_vault_lock(const char *store, const char *name, GError **error);
/* Sets its `value`, unless that comes from a command. */
SbxSecret *sbx_vault_read(const char *store, const char *name, GError **error);
/* `notice`, if given, gets a line for the user or NULL. */
gboolean sbx_vault_write(const char *store, SbxSecret *secret, char **notice, GError **error);
gboolean sbx_vault_remove(const char *store, const char *name, GError **error);
void sbx_vault_forget(const char *store);

/* These are in keyring.c. */
gboolean sbx_keyring_may_exist(void);
gboolean sbx_keyring_store(const char *item, const char *name, const char *value, GError **error);
char *sbx_keyring_read(const char *item, GError **error);
gboolean sbx_keyring_remove(const char *item, GError **error);

/* This is in source.c. It returns what the secret's command prints. */
char *sbx_source_run(const SbxSecret *secret, gboolean shows_errors, GError **error);

/* This is in value.c. It checks a value, and sets in `answer` what the proxy needs of it. */
gboolean sbx_value_unpack(const SbxSecret *secret, const char *value, SbxMessage *answer,
                          GError **error);
void sbx_value_limit_lifetime(SbxMessage *answer, gint64 ms);

/* These are in oauth.c. A sign-in's value is the token endpoint's last answer, with notes of ours.
 */
/* `given` is a bare token, or such an answer. `request` has what the client told the token
 * endpoint. */
char *sbx_sign_in_begin(const char *given, SbxMessage *request, GError **error);
gboolean sbx_sign_in_unpack(const SbxService *service, const char *value, SbxMessage *answer,
                            GError **error);
/* Whether the service has refused to refresh it, or it has expired for good. */
gboolean sbx_sign_in_is_spent(const char *value);
/* Refreshes and stores it, if that is due or `request` names its token as rejected. */
gboolean sbx_sign_in_renew(const char *store, SbxSecret *secret, SbxMessage *request,
                           GError **error);

/* This is in search.c. It returns the paths of the files that hold the secret's value. */
GPtrArray *sbx_search_tar(const char *tar, const SbxSecret *secret, GError **error);

/* This is in post.c. It makes one HTTPS request, by the same route as a sandbox's, and returns the
 * body. */
char *sbx_post(const char *host, const char *path, const char *type, const char *body, long *status,
               GError **error);
