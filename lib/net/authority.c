#include "net/authority.h"

#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/scratch.h"
#include "net/roots.h"

#define DAY_S ((time_t)86400)

enum {
    FILE_MAX = 65536,
    AUTHORITY_DAYS = 20 * 365,
    SERVER_DAYS = 30,
};

G_DEFINE_AUTO_CLEANUP_FREE_FUNC(gnutls_x509_crt_t, gnutls_x509_crt_deinit, NULL)
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(gnutls_x509_privkey_t, gnutls_x509_privkey_deinit, NULL)

struct SbxAuthority {
    char *folder;
    char *pem;
    gnutls_x509_crt_t certificate;
    gnutls_x509_privkey_t key;
    gnutls_x509_privkey_t server_key; /* for every certificate that it issues */
};

static gboolean check(int status, GError **error)
{
    return status >= 0 ||
           sbx_fail(error, SBX_ERROR_FAILED, "the sandbox's CA: %s", gnutls_strerror(status));
}

static gboolean generate_key(gnutls_x509_privkey_t *key, GError **error)
{
    unsigned bits = GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1);
    return check(gnutls_x509_privkey_init(key), error) &&
           check(gnutls_x509_privkey_generate(*key, GNUTLS_PK_ECDSA, bits, 0), error);
}

static gboolean begin_certificate(gnutls_x509_crt_t *out, gnutls_x509_privkey_t key,
                                  const char *name, int days, GError **error)
{
    guint8 serial[16];
    guint8 key_id[32];
    size_t key_id_size = sizeof key_id;
    if (!check(gnutls_x509_crt_init(out), error) ||
        !check(gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial), error))
        return FALSE;
    /* Positive, and with no leading zero. */
    serial[0] = (serial[0] & 0x3f) | 0x40;
    gnutls_x509_crt_t draft = *out;
    time_t now = time(NULL);
    return check(gnutls_x509_crt_set_version(draft, 3), error) &&
           check(gnutls_x509_crt_set_serial(draft, serial, sizeof serial), error) &&
           check(gnutls_x509_crt_set_activation_time(draft, now - DAY_S), error) &&
           check(gnutls_x509_crt_set_expiration_time(draft, now + days * DAY_S), error) &&
           check(gnutls_x509_crt_set_dn_by_oid(draft, GNUTLS_OID_X520_COMMON_NAME, 0, name,
                                               (unsigned)MIN(strlen(name), 64)),
                 error) &&
           check(gnutls_x509_crt_set_key(draft, key), error) &&
           check(gnutls_x509_crt_get_key_id(draft, 0, key_id, &key_id_size), error) &&
           check(gnutls_x509_crt_set_subject_key_id(draft, key_id, key_id_size), error);
}

static gboolean save(const char *folder, const char *name, gnutls_datum_t *pem, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    gboolean saved = sbx_file_replace(path, pem->data, pem->size, 0600, error);
    explicit_bzero(pem->data, pem->size);
    gnutls_free(pem->data);
    return saved;
}

static gboolean create(const char *folder, const char *sandbox_name, GError **error)
{
    g_autofree char *name = g_strconcat("libsandbox CA for ", sandbox_name, NULL);
    g_auto(gnutls_x509_privkey_t) key = NULL;
    g_auto(gnutls_x509_crt_t) own = NULL;
    gnutls_datum_t pem = {0};
    return generate_key(&key, error) && begin_certificate(&own, key, name, AUTHORITY_DAYS, error) &&
           check(gnutls_x509_crt_set_basic_constraints(own, 1, 0), error) &&
           check(gnutls_x509_crt_set_key_usage(own, GNUTLS_KEY_KEY_CERT_SIGN), error) &&
           check(gnutls_x509_crt_sign2(own, own, key, GNUTLS_DIG_SHA256, 0), error) &&
           check(gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_PEM, &pem), error) &&
           save(folder, "ca.key", &pem, error) &&
           check(gnutls_x509_crt_export2(own, GNUTLS_X509_FMT_PEM, &pem), error) &&
           save(folder, "ca.crt", &pem, error);
}

static gnutls_datum_t datum(char *text)
{
    return (gnutls_datum_t){(guchar *)text, (unsigned)strlen(text)};
}

/* If several programs race to make the authority, one wins. */
static gboolean ensure(const char *folder, const char *name, GError **error)
{
    if (access(folder, F_OK) == 0)
        return TRUE;
    g_autofree char *parent = g_path_get_dirname(folder);
    g_autoptr(SbxScratch) scratch =
        sbx_lazy_load(&sbx_gnutls, error) ? sbx_scratch_new(parent, error) : NULL;
    if (!scratch || !create(scratch->path, name, error))
        return FALSE;
    if (!sbx_file_commit(scratch->path, folder, error) && !sbx_error_is(*error, SBX_ERROR_EXISTS))
        return FALSE;
    g_clear_error(error);
    return TRUE;
}

SbxAuthority *sbx_authority_open(const char *folder, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, "ca.crt", NULL);
    g_autoptr(SbxAuthority) self = g_new0(SbxAuthority, 1);
    self->folder = g_strdup(folder);
    self->pem = ensure(folder, name, error) ? sbx_file_read(path, FILE_MAX, NULL, error) : NULL;
    return self->pem ? g_steal_pointer(&self) : NULL;
}

SbxAuthority *sbx_authority_open_shared(const SbxPaths *paths, GError **error)
{
    g_autofree char *folder = g_build_filename(paths->state, "ca", NULL);
    return sbx_authority_open(folder, "wrap and proxy", error);
}

static void drop_keys(SbxAuthority *authority)
{
    g_clear_pointer(&authority->certificate, gnutls_x509_crt_deinit);
    g_clear_pointer(&authority->key, gnutls_x509_privkey_deinit);
    g_clear_pointer(&authority->server_key, gnutls_x509_privkey_deinit);
}

static gboolean load_keys(SbxAuthority *self, GError **error)
{
    if (self->server_key)
        return TRUE;
    g_autofree char *key_path = g_build_filename(self->folder, "ca.key", NULL);
    g_autofree char *key_text = sbx_file_read(key_path, FILE_MAX, NULL, error);
    if (!key_text)
        return FALSE;
    gnutls_datum_t certificate = datum(self->pem);
    gnutls_datum_t key = datum(key_text);
    gboolean loaded =
        check(gnutls_x509_crt_init(&self->certificate), error) &&
        check(gnutls_x509_crt_import(self->certificate, &certificate, GNUTLS_X509_FMT_PEM),
              error) &&
        check(gnutls_x509_privkey_init(&self->key), error) &&
        check(gnutls_x509_privkey_import(self->key, &key, GNUTLS_X509_FMT_PEM), error) &&
        generate_key(&self->server_key, error);
    explicit_bzero(key.data, key.size);
    if (!loaded)
        drop_keys(self);
    return loaded;
}

void sbx_authority_free(SbxAuthority *authority)
{
    if (authority->server_key)
        drop_keys(authority);
    g_free(authority->folder);
    g_free(authority->pem);
    g_free(authority);
}

const char *sbx_authority_get_pem(const SbxAuthority *authority)
{
    return authority->pem;
}

char *sbx_authority_dup_bundle(const SbxAuthority *authority, const SbxSettings *settings)
{
    g_autofree char *roots = sbx_roots_read(settings);
    return g_strconcat(authority->pem, roots, NULL);
}

static int name_host(gnutls_x509_crt_t certificate, const SbxEndpoint *host)
{
    if (!host->is_address)
        return gnutls_x509_crt_set_subject_alt_name(certificate, GNUTLS_SAN_DNSNAME, host->host,
                                                    (unsigned)strlen(host->host), GNUTLS_FSAN_SET);
    unsigned size = sbx_address_is_ipv4(&host->address) ? 4 : 16;
    return gnutls_x509_crt_set_subject_alt_name(
        certificate, GNUTLS_SAN_IPADDRESS, host->address.bytes + 16 - size, size, GNUTLS_FSAN_SET);
}

gboolean sbx_authority_issue(SbxAuthority *self, const SbxEndpoint *host,
                             gnutls_certificate_credentials_t credentials, GError **error)
{
    guint8 key_id[32];
    size_t key_id_size = sizeof key_id;
    g_auto(gnutls_x509_crt_t) server = NULL;
    return load_keys(self, error) &&
           begin_certificate(&server, self->server_key, host->host, SERVER_DAYS, error) &&
           check(name_host(server, host), error) &&
           check(gnutls_x509_crt_set_basic_constraints(server, 0, -1), error) &&
           check(gnutls_x509_crt_set_key_usage(server, GNUTLS_KEY_DIGITAL_SIGNATURE), error) &&
           check(gnutls_x509_crt_set_key_purpose_oid(server, GNUTLS_KP_TLS_WWW_SERVER, 0), error) &&
           check(gnutls_x509_crt_get_subject_key_id(self->certificate, key_id, &key_id_size, NULL),
                 error) &&
           check(gnutls_x509_crt_set_authority_key_id(server, key_id, key_id_size), error) &&
           check(gnutls_x509_crt_sign2(server, self->certificate, self->key, GNUTLS_DIG_SHA256, 0),
                 error) &&
           check(gnutls_certificate_set_x509_key(credentials, &server, 1, self->server_key), error);
}
