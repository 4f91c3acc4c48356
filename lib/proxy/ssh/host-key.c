/* Servers' keys: their signatures (RFC 8709, 5656 and 8332), and known_hosts. */
#include <string.h>

#include "net/gnutls.h"
#include "proxy/ssh/agent-filter.h"

#define HASHED "|1|"

static gnutls_datum_t to_datum(SbxSshBytes bytes)
{
    return (gnutls_datum_t){(guchar *)bytes.data, (guint)bytes.size};
}

static gboolean check(gnutls_pubkey_t key, gnutls_sign_algorithm_t algorithm, gnutls_datum_t data,
                      gnutls_datum_t signature)
{
    return gnutls_pubkey_verify_data2(key, algorithm, 0, &data, &signature) >= 0;
}

static gboolean verify_ecdsa(gnutls_pubkey_t key, SbxSshBytes fields, SbxSshBytes signature,
                             gnutls_datum_t data)
{
    static const struct {
        const char *name;
        gnutls_ecc_curve_t curve;
        gnutls_sign_algorithm_t algorithm;
    } curves[] = {{"nistp256", GNUTLS_ECC_CURVE_SECP256R1, GNUTLS_SIGN_ECDSA_SHA256},
                  {"nistp384", GNUTLS_ECC_CURVE_SECP384R1, GNUTLS_SIGN_ECDSA_SHA384},
                  {"nistp521", GNUTLS_ECC_CURVE_SECP521R1, GNUTLS_SIGN_ECDSA_SHA512}};
    SbxSshBytes name = sbx_ssh_take_string(&fields);
    SbxSshBytes point = sbx_ssh_take_string(&fields);
    sbx_ssh_take(&point, 1); /* says that both coordinates follow */
    gnutls_datum_t x = to_datum(sbx_ssh_take(&point, point.size / 2));
    gnutls_datum_t y = to_datum(point);
    gnutls_datum_t r = to_datum(sbx_ssh_take_string(&signature));
    gnutls_datum_t s = to_datum(sbx_ssh_take_string(&signature));
    gnutls_datum_t encoded = {0};
    gboolean is_good = FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(curves); i++)
        is_good |= sbx_ssh_is(name, curves[i].name) && r.size > 0 && s.size > 0 &&
                   gnutls_pubkey_import_ecc_raw(key, curves[i].curve, &x, &y) >= 0 &&
                   gnutls_encode_rs_value(&encoded, &r, &s) >= 0 &&
                   check(key, curves[i].algorithm, data, encoded);
    gnutls_free(encoded.data);
    return is_good;
}

static gboolean verify_with(gnutls_pubkey_t key, SbxSshBytes fields, SbxSshBytes signed_with,
                            gnutls_datum_t data)
{
    SbxSshBytes type = sbx_ssh_take_string(&fields);
    SbxSshBytes algorithm = sbx_ssh_take_string(&signed_with);
    SbxSshBytes signature = sbx_ssh_take_string(&signed_with);
    SbxSshBytes rest = type;
    if (sbx_ssh_is(sbx_ssh_take(&rest, strlen("ecdsa-sha2-nistp")), "ecdsa-sha2-nistp"))
        return rest.size == 3 && verify_ecdsa(key, fields, signature, data);
    gnutls_datum_t first = to_datum(sbx_ssh_take_string(&fields));
    if (sbx_ssh_is(type, "ssh-ed25519"))
        return gnutls_pubkey_import_ecc_raw(key, GNUTLS_ECC_CURVE_ED25519, &first, NULL) >= 0 &&
               check(key, GNUTLS_SIGN_EDDSA_ED25519, data, to_datum(signature));
    gnutls_datum_t modulus = to_datum(sbx_ssh_take_string(&fields));
    /* OpenSSH's own bounds, which keep the work small. */
    return sbx_ssh_is(type, "ssh-rsa") && first.size <= 8 && modulus.size <= 2049 &&
           gnutls_pubkey_import_rsa_raw(key, &modulus, &first) >= 0 &&
           check(key,
                 sbx_ssh_is(algorithm, "rsa-sha2-512") ? GNUTLS_SIGN_RSA_SHA512
                                                       : GNUTLS_SIGN_RSA_SHA256,
                 data, to_datum(signature));
}

gboolean sbx_ssh_verify(SbxSshBytes key, SbxSshBytes signature, SbxSshBytes data)
{
    gnutls_pubkey_t imported = NULL;
    if (data.size == 0 || !sbx_lazy_load(&sbx_gnutls, NULL) || gnutls_pubkey_init(&imported) < 0)
        return FALSE;
    gboolean is_good = verify_with(imported, key, signature, to_datum(data));
    gnutls_pubkey_deinit(imported);
    return is_good;
}

static gboolean is_hash_of(const char *field, const char *name)
{
    g_auto(GStrv) parts = g_strsplit(field + strlen(HASHED), "|", 2);
    gsize size = 0;
    g_autofree guchar *salt = parts[0] && parts[1] ? g_base64_decode(parts[0], &size) : NULL;
    if (!salt)
        return FALSE;
    g_autoptr(GHmac) hmac = g_hmac_new(G_CHECKSUM_SHA1, salt, size);
    guint8 digest[20];
    g_hmac_update(hmac, (const guchar *)name, -1);
    g_hmac_get_digest(hmac, digest, &(gsize){sizeof digest});
    g_autofree char *encoded = g_base64_encode(digest, sizeof digest);
    return g_str_equal(encoded, parts[1]);
}

static gboolean names(const char *field, const char *name)
{
    if (g_str_has_prefix(field, HASHED))
        return is_hash_of(field, name);
    g_autofree char *lower = g_ascii_strdown(field, -1);
    g_auto(GStrv) patterns = g_strsplit(lower, ",", -1);
    gboolean found = FALSE;
    for (char **pattern = patterns; *pattern; pattern++) {
        if (**pattern == '!' && g_pattern_match_simple(*pattern + 1, name))
            return FALSE;
        found |= g_pattern_match_simple(*pattern, name);
    }
    return found;
}

gboolean sbx_ssh_is_known(const char *known_hosts, const char *host, SbxSshBytes key)
{
    const char *port = strchr(*host == '[' ? strchr(host, ']') : host, ':');
    g_autofree char *bare =
        g_strndup(host + (*host == '['), strcspn(host + (*host == '['), *host == '[' ? "]" : ":"));
    /* ssh also takes a key that is known without the port. */
    g_autofree char *name = g_strdup_printf("[%s]%s", bare, port ? port : ":22");
    g_autofree char *encoded = g_base64_encode(key.data, key.size);
    g_auto(GStrv) lines = g_strsplit_set(known_hosts, "\r\n", -1);
    gboolean found = FALSE;
    for (char **line = lines; *line; line++) {
        g_auto(GStrv) fields = strstr(*line, encoded)
                                   ? g_regex_split_simple("\\s+", g_strstrip(*line), G_REGEX_RAW, 0)
                                   : NULL;
        if (!fields || g_strv_length(fields) < 3)
            continue;
        if (g_str_equal(fields[0], "@revoked"))
            return FALSE;
        found |=
            g_str_equal(fields[2], encoded) && (names(fields[0], name) || names(fields[0], bare));
    }
    return found;
}
