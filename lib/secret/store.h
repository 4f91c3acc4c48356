/* A folder of secrets, one file each, so that a damaged one costs no other. A file is one line of
 * JSON and then the value, unless that is in the keyring or comes from a command. */
#pragma once

#include "base/paths.h"
#include "secret/secret.h"

enum {
    SBX_SHELF_MAX = 256
};

/* For a NULL `sandbox_folder`, the global one. */
char *sbx_shelf_path(const SbxPaths *paths, const char *sandbox_folder);

/* NULL if it is not there. One that cannot be read has a `problem`. `value`, if given, gets what
 * the file holds. */
SbxSecret *sbx_shelf_read(const char *shelf, const char *name, char **value);
GPtrArray *sbx_shelf_list(const char *shelf, GError **error);
/* Those in force: a sandbox's own, and then the global ones that none of those replaces. */
GPtrArray *sbx_shelves_list(const SbxPaths *paths, const char *sandbox_folder, GError **error);

/* `value` may be NULL. */
gboolean sbx_shelf_write(const char *shelf, const SbxSecret *secret, const char *value,
                         GError **error);
