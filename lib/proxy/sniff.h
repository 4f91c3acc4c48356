/* Tells a protocol by a client's first bytes. Pure. */
#pragma once

#include "base/endpoint.h"

enum {
    SBX_SNIFF_MAX = 65536
};

typedef enum {
    SBX_SNIFFED_TOO_LITTLE,
    SBX_SNIFFED_PART_OF_TLS,
    SBX_SNIFFED_TLS,
    SBX_SNIFFED_BAD_TLS,
    SBX_SNIFFED_HTTP1,
    SBX_SNIFFED_HTTP2,
    SBX_SNIFFED_OTHER,
} SbxSniffed;

/* For TLS, `server_name` gets the name that the client asks for, or an empty host. */
SbxSniffed sbx_sniff(const guint8 *data, gsize size, SbxEndpoint *server_name);
