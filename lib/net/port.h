/* A port of the host that leads to one in a sandbox. No I/O. */
#pragma once

#include <arpa/inet.h>

#include "config/json.h"

enum {
    SBX_PORTS_MAX = 256
};

typedef struct {
    char address[INET6_ADDRSTRLEN]; /* "" for both loopback addresses */
    gboolean has_address;           /* or else that is the default */
    guint16 outer;                  /* 0 for a free one */
    guint16 inner;
} SbxPort;

gboolean sbx_port_parse(SbxPort *port, const char *text, GError **error);
char *sbx_port_print(const SbxPort *port);

/* The addresses to listen on, up to a NULL. The first may be the port's own. */
void sbx_port_list_addresses(const SbxPort *port, const char *addresses[3]);

/* Adds its row of a listing. */
JsonObject *sbx_port_describe(const SbxPort *port, const char *address, guint16 outer,
                              JsonArray *rows);
