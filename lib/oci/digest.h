/* SHA-256 digests, as OCI spells them. */
#pragma once

#include "base/wait.h"

#define SBX_DIGEST_PREFIX "sha256:"

/* Check a digest before it becomes part of a path. */
gboolean sbx_digest_is_valid(const char *digest);
const char *sbx_digest_get_hex(const char *digest);

char *sbx_digest_bytes(const void *data, gsize size);
char *sbx_digest_text(const char *text);
char *sbx_digest_file(const char *path, SbxWait wait, GError **error);

/* For much data, where GnuTLS is several times as fast as GLib. */
typedef struct SbxHash SbxHash;
SbxHash *sbx_hash_new(GError **error);
void sbx_hash_add(SbxHash *hash, const void *data, gsize size);
/* Starts anew. */
char *sbx_hash_take_digest(SbxHash *hash);
void sbx_hash_free(SbxHash *hash);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxHash, sbx_hash_free)
