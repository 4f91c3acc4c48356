/* The parts of SOCKS5 (RFC 1928) that a client and a server share. Pure. */
#pragma once

#include "base/endpoint.h"

enum {
    SBX_SOCKS_VERSION = 5,
    SBX_SOCKS_NO_AUTHENTICATION = 0,
    SBX_SOCKS_PASSWORD = 2,
    SBX_SOCKS_NO_METHOD = 0xff,
    SBX_SOCKS_CONNECT = 1,
    SBX_SOCKS_PASSWORD_VERSION = 1,
    /* Replies. */
    SBX_SOCKS_SUCCEEDED = 0,
    SBX_SOCKS_FAILED = 1,
    SBX_SOCKS_NOT_ALLOWED = 2,
    SBX_SOCKS_UNREACHABLE = 4,
    SBX_SOCKS_UNSUPPORTED = 7,
};

/* A request and a reply have one form: version, code, zero, address and port. Returns its size, 0
 * if it is not whole yet, or -1 if it is malformed. `endpoint` has an empty host if that is bad. */
gssize sbx_socks_read(const guint8 *data, gsize size, SbxEndpoint *endpoint);
GByteArray *sbx_socks_write(guint8 code, const SbxEndpoint *endpoint);
