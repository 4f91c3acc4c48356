/* A folder of secrets, one file each, so that a damaged one costs no other. A file is one line of
 * JSON and then the value, unless that is in the keyring or comes from a command. */
#pragma once

#include "base/paths.h"
#include "secret/secret.h"

enum {
    SBX_SECRET_STORE_MAX = 256
};

/* Returns the global store's path if `sandbox_folder` is NULL. */
char *sbx_secret_store_path(const SbxPaths *paths, const char *sandbox_folder);

/* Returns NULL if there is no such secret. A secret that cannot be read has a `problem`. `value`,
 * if given, gets what the file holds. */
SbxSecret *sbx_secret_store_read(const char *store, const char *name, char **value);
GPtrArray *sbx_secret_store_list(const char *store, GError **error);
/* Lists the secrets in force: a sandbox's own, and then the global ones that none of those
 * replaces. */
GPtrArray *sbx_secret_stores_list(const SbxPaths *paths, const char *sandbox_folder,
                                  GError **error);

/* `value` may be NULL. */
gboolean sbx_secret_store_write(const char *store, const SbxSecret *secret, const char *value,
                                GError **error);
