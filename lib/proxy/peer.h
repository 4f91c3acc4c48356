/* Who may use a proxy that runs without a sandbox: its owner, or whoever has its token. */
#pragma once

#include <glib.h>

/* Whether the other end of a TCP connection is a socket of this user, on this machine. */
gboolean sbx_peer_is_owner(int fd);

gboolean sbx_token_matches(const char *token, const void *given, gsize size);
/* Whether a Proxy-Authorization value, which may be NULL, has the token as its password. */
gboolean sbx_token_is_presented(const char *token, const char *authorization);
