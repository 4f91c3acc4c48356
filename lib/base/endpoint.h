/* Host names, addresses and ports, each reduced to one spelling. No I/O. */
#pragma once

#include <glib.h>

/* An IPv4 address is held in its IPv4-mapped form, so that the two spellings are one value. */
typedef struct {
    guint8 bytes[16];
} SbxAddress;

/* What an address is to the host, beyond what its value shows. */
typedef enum {
    SBX_ADDRESS_PLAIN,
    SBX_ADDRESS_OF_HOST, /* one of the host's own */
    SBX_ADDRESS_ROUTED,  /* named by network.connect_to */
} SbxAddressRole;

#define SBX_HOST_MAX 253

typedef struct {
    char host[SBX_HOST_MAX + 1]; /* a lower-case ASCII name without a final dot, or the address */
    gboolean is_address;
    SbxAddress address;
    guint16 port; /* 0 if none was given */
} SbxEndpoint;

/* Takes IPv6, and IPv4 in each form that inet_aton() does, such as 2130706433 or 0x7f.1. */
gboolean sbx_address_parse(const char *text, SbxAddress *address);
SbxAddress sbx_address_from_ipv4(guint32 host_order);
gboolean sbx_address_is_ipv4(const SbxAddress *address);
/* `bits` counts from the start of the 16 bytes. */
gboolean sbx_address_in_network(const SbxAddress *address, const SbxAddress *network, guint bits);

/* Splits HOST, HOST:PORT, [V6] or [V6]:PORT. A bare IPv6 address is refused as ambiguous. */
char *sbx_endpoint_split(const char *text, guint16 *port, GError **error);

gboolean sbx_endpoint_init(SbxEndpoint *endpoint, const char *host, guint16 port, GError **error);
void sbx_endpoint_init_address(SbxEndpoint *endpoint, const SbxAddress *address, guint16 port);
gboolean sbx_endpoint_parse(SbxEndpoint *endpoint, const char *text, GError **error);
char *sbx_endpoint_print(const SbxEndpoint *endpoint);

/* Whether it is one of the names that stand for the host's own loopback. */
gboolean sbx_endpoint_is_host_alias(const SbxEndpoint *endpoint);

gboolean sbx_endpoint_is_loopback(const SbxEndpoint *endpoint);

/* This is one entry of the setting network.connect_to. */
typedef struct {
    SbxEndpoint from;
    SbxEndpoint to;
} SbxConnectTo;

/* Returns an array of SbxConnectTo. */
GArray *sbx_connect_to_parse(const char *text, GError **error);
const SbxEndpoint *sbx_connect_to_find(const GArray *connect_to, const SbxEndpoint *destination);
