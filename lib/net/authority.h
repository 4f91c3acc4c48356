/* The certificate authority of one sandbox, or of one home's `wrap` and `proxy`. Its key stays on
 * the host. */
#pragma once

#include "base/endpoint.h"
#include "config/settings.h"
#include "net/gnutls.h"

typedef struct SbxAuthority SbxAuthority;

/* Makes the folder, with ca.key and ca.crt, unless it exists. Otherwise it reads only the
 * certificate, and GnuTLS is not needed until one is issued. */
SbxAuthority *sbx_authority_open(const char *folder, const char *name, GError **error);
SbxAuthority *sbx_authority_open_shared(const SbxPaths *paths, GError **error);
void sbx_authority_free(SbxAuthority *authority);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxAuthority, sbx_authority_free)

const char *sbx_authority_get_pem(const SbxAuthority *authority);

/* Returns the authority's certificate, those of network.ca_file, and the host's roots. */
char *sbx_authority_dup_bundle(const SbxAuthority *authority, const SbxSettings *settings);

/* Adds a new certificate for `host`, with its key, to a server's credentials. */
gboolean sbx_authority_issue(SbxAuthority *authority, const SbxEndpoint *host,
                             gnutls_certificate_credentials_t credentials, GError **error);
