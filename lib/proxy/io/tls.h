/* Begins TLS on a connection, as the server that the sandbox sees or as the real server's client.
 */
#pragma once

#include "net/authority.h"
#include "proxy/io/connection.h"

gboolean sbx_tls_accept(SbxConnection *connection, SbxAuthority *authority, const SbxEndpoint *host,
                        GError **error);

/* The system's roots, and those of network.ca_file. They are loaded on first use. */
typedef struct SbxTrust SbxTrust;
SbxTrust *sbx_trust_new(const SbxSettings *settings);
void sbx_trust_free(SbxTrust *trust);

/* `trust` must outlast the connection, and `host` the handshake. */
gboolean sbx_tls_connect(SbxConnection *connection, SbxTrust *trust, const SbxEndpoint *host,
                         gboolean offers_http2, GError **error);

/* Returns TRUE once the handshake is done. Otherwise it waits for input, unless it sets the error.
 */
gboolean sbx_tls_handshake(SbxConnection *connection, GError **error);

gboolean sbx_tls_chose_http2(const SbxConnection *connection);
