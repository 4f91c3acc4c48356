/* One network pattern: a name, a wildcard, an address or a network, with or without a port. */
#pragma once

#include "base/endpoint.h"

typedef enum {
    SBX_MATCH_ANY,       /* ** */
    SBX_MATCH_NAME,      /* example.com */
    SBX_MATCH_ONE_LABEL, /* *.example.com */
    SBX_MATCH_ANY_DEPTH, /* **.example.com */
    SBX_MATCH_NETWORK,   /* 192.0.2.1, 192.0.2.0/24, [2001:db8::/32] */
} SbxMatchKind;

typedef struct {
    SbxMatchKind kind;
    SbxEndpoint endpoint;
    guint bits; /* of a network, counted in the 16-byte form */
} SbxPattern;

gboolean sbx_pattern_parse(SbxPattern *pattern, const char *text, GError **error);

/* The one spelling of the pattern, which parses to the same value. */
char *sbx_pattern_print(const SbxPattern *pattern);

gboolean sbx_pattern_matches(const SbxPattern *pattern, const SbxEndpoint *destination);
