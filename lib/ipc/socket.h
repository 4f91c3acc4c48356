/* UNIX sockets at paths of any length, and TCP on loopback. All are non-blocking. */
#pragma once

#include <glib.h>

/* Replaces a stale socket file. */
int sbx_socket_listen(const char *path, GError **error);

/* Sets errno on failure. */
int sbx_socket_connect(const char *path);

/* `port` may be 0, and gets the one that was taken. These two set errno on failure. */
int sbx_socket_listen_tcp(const char *address, guint16 *port);
/* Connects to the first of these local addresses that does not refuse at once. */
int sbx_socket_connect_tcp(const char *const *addresses, guint16 port);

/* Whether the peer has our uid and our user namespace. Jails share the uid, so it is not enough. */
gboolean sbx_socket_peer_is_us(int fd);

/* A reset makes the peer see an error, so that it does not take a cut stream for a whole one. */
void sbx_socket_reset_on_close(int fd);

/* Non-blocking sockets that live in the jail's network, for the proxy to serve from outside. */
typedef struct {
    int connections; /* every TCP connection but DNS */
    int dns_udp;
    int dns_tcp;
} SbxNetnsSockets;
