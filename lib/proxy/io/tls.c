#include "proxy/io/tls.h"

#include <string.h>

#include "base/error.h"
#include "net/roots.h"

#define PRIORITIES "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"

enum {
    IDENTITIES_MAX = 256
};

/* A certificate for one host, with its key. */
typedef struct {
    gnutls_certificate_credentials_t credentials;
    gint64 day; /* of issue */
} Identity;

struct SbxTrust {
    char *extra_roots; /* NULL if no file is named */
    gnutls_certificate_credentials_t credentials;
};

static const gnutls_datum_t protocols[] = {{(guchar *)"h2", 2}, {(guchar *)"http/1.1", 8}};

static gboolean check(int status, GError **error)
{
    return status >= 0 || sbx_fail(error, SBX_ERROR_FAILED, "TLS: %s", gnutls_strerror(status));
}

/* The connection takes the session whether or not this succeeds. */
static gnutls_session_t begin(SbxConnection *connection, unsigned role,
                              gnutls_certificate_credentials_t used, gboolean http2, GError **error)
{
    /* All sessions share these priorities, since each copy takes several KiB. */
    static gnutls_priority_t priorities;
    gnutls_session_t session = NULL;
    if ((!priorities && !check(gnutls_priority_init(&priorities, PRIORITIES, NULL), error)) ||
        !check(gnutls_init(&session, role | GNUTLS_NONBLOCK | GNUTLS_NO_TICKETS), error))
        return NULL;
    sbx_connection_add_tls(connection, session);
    return check(gnutls_priority_set(session, priorities), error) &&
                   check(gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, used), error) &&
                   check(gnutls_alpn_set_protocols(session, protocols + !http2, http2 ? 2 : 1, 0),
                         error)
               ? session
               : NULL;
}

static void clear_identity(void *identity)
{
    if (((Identity *)identity)->credentials)
        gnutls_certificate_free_credentials(((Identity *)identity)->credentials);
}

static void release_identity(void *identity)
{
    g_rc_box_release_full(identity, clear_identity);
}

/* The result is borrowed. A program has one authority. */
static Identity *find_identity(SbxAuthority *authority, const SbxEndpoint *host, GError **error)
{
    static GHashTable *by_host;
    by_host = by_host ? by_host
                      : g_hash_table_new_full(g_str_hash, g_str_equal, g_free, release_identity);
    gint64 today = g_get_real_time() / G_TIME_SPAN_DAY;
    Identity *identity = g_hash_table_lookup(by_host, host->host);
    if (identity && identity->day == today)
        return identity;
    identity = g_rc_box_new0(Identity);
    identity->day = today;
    if (!check(gnutls_certificate_allocate_credentials(&identity->credentials), error) ||
        !sbx_authority_issue(authority, host, identity->credentials, error)) {
        release_identity(identity);
        return NULL;
    }
    if (g_hash_table_size(by_host) == IDENTITIES_MAX)
        g_hash_table_remove_all(by_host);
    g_hash_table_insert(by_host, g_strdup(host->host), identity);
    return identity;
}

gboolean sbx_tls_accept(SbxConnection *connection, SbxAuthority *authority, const SbxEndpoint *host,
                        GError **error)
{
    Identity *identity =
        sbx_lazy_load(&sbx_gnutls, error) ? find_identity(authority, host, error) : NULL;
    if (!identity)
        return FALSE;
    sbx_connection_keep(connection, g_rc_box_acquire(identity), release_identity);
    return begin(connection, GNUTLS_SERVER, identity->credentials, TRUE, error) != NULL;
}

SbxTrust *sbx_trust_new(const SbxSettings *settings)
{
    SbxTrust *trust = g_new0(SbxTrust, 1);
    if (*sbx_settings_get(settings, SBX_SETTING_CA_FILE))
        trust->extra_roots = sbx_extra_roots_read(settings);
    return trust;
}

void sbx_trust_free(SbxTrust *trust)
{
    if (trust->credentials)
        gnutls_certificate_free_credentials(trust->credentials);
    g_free(trust->extra_roots);
    g_free(trust);
}

static gboolean load(SbxTrust *trust, GError **error)
{
    if (trust->credentials)
        return TRUE;
    if (!sbx_lazy_load(&sbx_gnutls, error) ||
        !check(gnutls_certificate_allocate_credentials(&trust->credentials), error))
        return FALSE;
    gnutls_certificate_set_x509_system_trust(trust->credentials);
    gnutls_datum_t extra = {(guchar *)trust->extra_roots,
                            trust->extra_roots ? (unsigned)strlen(trust->extra_roots) : 0};
    if (!extra.data ||
        gnutls_certificate_set_x509_trust_mem(trust->credentials, &extra, GNUTLS_X509_FMT_PEM) > 0)
        return TRUE;
    gnutls_certificate_free_credentials(g_steal_pointer(&trust->credentials));
    return sbx_fail(error, SBX_ERROR_INVALID,
                    "the file that the setting network.ca_file names holds no PEM certificate");
}

gboolean sbx_tls_connect(SbxConnection *connection, SbxTrust *trust, const SbxEndpoint *host,
                         gboolean offers_http2, GError **error)
{
    gnutls_session_t session = load(trust, error) ? begin(connection, GNUTLS_CLIENT,
                                                          trust->credentials, offers_http2, error)
                                                  : NULL;
    if (!session)
        return FALSE;
    gnutls_session_set_verify_cert(session, host->host, 0);
    return host->is_address ||
           check(gnutls_server_name_set(session, GNUTLS_NAME_DNS, host->host, strlen(host->host)),
                 error);
}

gboolean sbx_tls_handshake(SbxConnection *connection, GError **error)
{
    gnutls_session_t session = sbx_connection_get_tls(connection);
    int status = 0;
    do
        status = gnutls_handshake(session);
    while (status < 0 && status != GNUTLS_E_AGAIN && !gnutls_error_is_fatal(status));
    if (status == 0 || status == GNUTLS_E_AGAIN)
        return status == 0;
    gnutls_alert_send_appropriate(session, status);
    gnutls_datum_t why = {0};
    if (status != GNUTLS_E_CERTIFICATE_VERIFICATION_ERROR ||
        gnutls_certificate_verification_status_print(gnutls_session_get_verify_cert_status(session),
                                                     GNUTLS_CRT_X509, &why, 0) < 0)
        return check(status, error);
    sbx_error_set(error, SBX_ERROR_FAILED, "%s The setting network.ca_file adds roots.",
                  g_strchomp((char *)why.data));
    gnutls_free(why.data);
    return FALSE;
}

gboolean sbx_tls_chose_http2(const SbxConnection *connection)
{
    gnutls_session_t session = sbx_connection_get_tls(connection);
    gnutls_datum_t chosen = {0};
    return session && gnutls_alpn_get_selected_protocol(session, &chosen) == 0 &&
           chosen.size == protocols[0].size &&
           memcmp(chosen.data, protocols[0].data, chosen.size) == 0;
}
