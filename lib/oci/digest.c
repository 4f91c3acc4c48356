#include "oci/digest.h"

#include <string.h>

#include "base/error.h"
#include "net/gnutls.h"
#include "oci/compress.h"

enum {
    SHA256_SIZE = 32
};

gboolean sbx_digest_is_valid(const char *digest)
{
    if (!digest || !g_str_has_prefix(digest, SBX_DIGEST_PREFIX))
        return FALSE;
    const char *hex = sbx_digest_get_hex(digest);
    gsize length = strspn(hex, "0123456789abcdef");
    return length == (gsize)2 * SHA256_SIZE && !hex[length];
}

const char *sbx_digest_get_hex(const char *digest)
{
    return digest + strlen(SBX_DIGEST_PREFIX);
}

char *sbx_digest_bytes(const void *data, gsize size)
{
    g_autofree char *hex = g_compute_checksum_for_data(G_CHECKSUM_SHA256, data, size);
    return g_strconcat(SBX_DIGEST_PREFIX, hex, NULL);
}

char *sbx_digest_text(const char *text)
{
    return sbx_digest_bytes(text, strlen(text));
}

SbxHash *sbx_hash_new(GError **error)
{
    gnutls_hash_hd_t hash = NULL;
    if (sbx_lazy_load(&sbx_gnutls, error) && gnutls_hash_init(&hash, GNUTLS_DIG_SHA256) < 0)
        sbx_error_set(error, SBX_ERROR_FAILED, "GnuTLS has no SHA-256");
    return (SbxHash *)hash;
}

void sbx_hash_add(SbxHash *hash, const void *data, gsize size)
{
    gnutls_hash((gnutls_hash_hd_t)hash, data, size);
}

char *sbx_hash_take_digest(SbxHash *hash)
{
    guint8 sum[SHA256_SIZE];
    gnutls_hash_output((gnutls_hash_hd_t)hash, sum);
    GString *digest = g_string_new(SBX_DIGEST_PREFIX);
    for (gsize i = 0; i < sizeof sum; i++)
        g_string_append_printf(digest, "%02x", sum[i]);
    return g_string_free(digest, FALSE);
}

void sbx_hash_free(SbxHash *hash)
{
    gnutls_hash_deinit((gnutls_hash_hd_t)hash, NULL);
}

static gboolean hash_piece(const guint8 *piece, gsize size, void *hash, GError **error)
{
    sbx_hash_add(hash, piece, size);
    return TRUE;
}

char *sbx_digest_file(const char *path, SbxWait wait, GError **error)
{
    g_autoptr(SbxHash) hash = sbx_hash_new(error);
    return hash && sbx_file_scan(path, hash_piece, hash, wait, error) ? sbx_hash_take_digest(hash)
                                                                      : NULL;
}
