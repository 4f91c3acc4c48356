/* A tunnel is one client's connection, from its first byte until it is spliced, opened or refused.
 *
 * It is a state machine, and each state is a stage function. The connection's handler calls the
 * current stage until one returns FALSE, which means that it waits or has handed the connection on.
 *
 *   sbx_entry_read    Reads CONNECT, SOCKS5 or plain HTTP. A captured connection skips this.
 *   sbx_tunnel_admit  Asks the rules, and waits while the user is asked for approval.
 *   await_uplink      Connects to the server. On a web port this comes after sniff.
 *   sniff             Reads the client's first bytes, to tell TLS and HTTP from the rest.
 *   await_handshake   Completes TLS with the client, if the connection is to be opened.
 *   linger            Sends the last reply, and closes.
 *
 * A tunnel ends in a pump, which splices, or in a session, which reads requests. A refused tunnel
 * also goes through sniff, so that the client gets the refusal in its own protocol. */
#pragma once

#include "proxy/http/session.h"
#include "proxy/io/pump.h"

typedef struct SbxTunnel SbxTunnel;

/* Returns whether to go on at once with the stage that it has set. */
typedef gboolean (*SbxTunnelStage)(SbxTunnel *tunnel);

typedef enum {
    SBX_OWES_NOTHING,
    SBX_OWES_CONNECT_REPLY,
    SBX_OWES_SOCKS_REPLY,
} SbxOwed;

struct SbxTunnel {
    SbxProxyServer *proxy;
    SbxConnection *connection;
    SbxTarget target;
    SbxOwed owes;
    SbxTunnelStage stage;
    gint64 deadline;         /* of the stage, or 0 */
    gboolean has_web_client; /* by its CONNECT */
    gboolean needs_token;
    gboolean is_late;
    gboolean is_held;
    gboolean is_over;
    gboolean is_opaque; /* neither HTTP nor TLS */
    gboolean has_begun; /* to send */
    gboolean server_spoke;
    SbxHttp1Reader reader;
    SbxRefusal refusal;
    SbxUplink *uplink;
    SbxPump *pump;
    SbxSession *session;
};

/* Takes `fd`. Without a destination the client names one, as to any proxy. A tunnel that has ended
 * removes itself from the proxy. */
SbxTunnel *sbx_tunnel_new(SbxProxyServer *proxy, int fd, const SbxEndpoint *destination,
                          gboolean is_too_many);
void sbx_tunnel_free(SbxTunnel *tunnel);

/* Each returns FALSE if the tunnel must be freed, because it is idle or the rules no longer allow
 * it. */
gboolean sbx_tunnel_check_time(SbxTunnel *tunnel, gint64 now);
gboolean sbx_tunnel_review(SbxTunnel *tunnel);

/* The stages in entry.c use these. */
gboolean sbx_tunnel_admit(SbxTunnel *tunnel);
gboolean sbx_tunnel_open_session(SbxTunnel *tunnel, gboolean is_http2);
gboolean sbx_tunnel_expects_web(const SbxTunnel *tunnel);
/* Sends what was written, and ends. */
gboolean sbx_tunnel_say_goodbye(SbxTunnel *tunnel);
/* A stage calls this when its input has not come. It ends the tunnel, unless the input may still
 * come. */
gboolean sbx_tunnel_wait(SbxTunnel *tunnel, gssize peeked);

/* These are in entry.c. The first is the opening stage for a client that knows of the proxy. The
 * second sends the reply that the client is owed, and returns whether the tunnel goes on. */
gboolean sbx_entry_read(SbxTunnel *tunnel);
gboolean sbx_entry_reply(SbxTunnel *tunnel);
