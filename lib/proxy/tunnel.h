/* One client's connection, from its first byte until it is spliced, opened or refused. */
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

/* Each returns FALSE if it must be freed: it is idle, or the rules no longer allow it. */
gboolean sbx_tunnel_check_time(SbxTunnel *tunnel, gint64 now);
gboolean sbx_tunnel_review(SbxTunnel *tunnel);

/* For entry.c. */
gboolean sbx_tunnel_admit(SbxTunnel *tunnel);
gboolean sbx_tunnel_open_session(SbxTunnel *tunnel, gboolean has_destination, gboolean is_http2);
gboolean sbx_tunnel_expects_web(const SbxTunnel *tunnel);
/* Sends what was written, and ends. */
gboolean sbx_tunnel_say_goodbye(SbxTunnel *tunnel);
/* For when input has not come. Ends the tunnel, unless it may still come. */
gboolean sbx_tunnel_wait(SbxTunnel *tunnel, gssize peeked);

/* In entry.c: the first stage for a client that knows of the proxy, and the reply that it is owed.
 * The reply says whether the tunnel goes on. */
gboolean sbx_entry_read(SbxTunnel *tunnel);
gboolean sbx_entry_reply(SbxTunnel *tunnel);
