/* Connects to a host from the host's network. Each address is vetted just before it is dialled, so
 * the address that was checked is the one that is used. */
#pragma once

#include <netinet/in.h>

#include "base/endpoint.h"

typedef struct SbxDial SbxDial;

typedef struct {
    gboolean (*vet)(const SbxEndpoint *address, void *data);
    /* Called once, from the loop, and may free the dial. It takes `fd`. Without one, `problem` says
     * why, or is NULL if no address passed the vetting. */
    void (*done)(int fd, const SbxEndpoint *address, const char *problem, void *data);
} SbxDialHandlers;

SbxDial *sbx_dial_new(const SbxEndpoint *target, const SbxDialHandlers *handlers, void *data);
void sbx_dial_free(SbxDial *dial);

/* Finds out whether one of the host's interfaces has it, unless it is `known` to be routed. */
SbxAddressRole sbx_address_get_role(const SbxAddress *address, SbxAddressRole known);

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
} SbxSocketAddress;

/* Returns its size. */
socklen_t sbx_socket_address_init(SbxSocketAddress *out, const SbxEndpoint *address);
