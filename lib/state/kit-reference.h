/* A kit's reference is a path on the host, or a name in a registry. */
#pragma once

#include <glib.h>

/* Returns an absolute path, or a full name. */
char *sbx_kit_normalize_reference(const char *reference, GError **error);
/* Returns what no other kit can claim, whatever its version: its repository, or its path. */
char *sbx_kit_dup_identity(const char *reference);
/* Returns its short name. */
char *sbx_kit_dup_stem(const char *reference);
