/* An uplink makes one connection to a server. It looks up the name and checks each address against
 * the rules, or goes through an upstream proxy. It then adds TLS if that is wanted. Like a tunnel,
 * it is a chain of step functions, each of which sets the next. */
#pragma once

#include "config/upstream-proxy.h"
#include "net/dial.h"
#include "proxy/http/http1.h"
#include "proxy/proxy-private.h"

typedef enum {
    SBX_UPLINK_BYTES,
    SBX_UPLINK_HTTP, /* plain HTTP/1, which an HTTP proxy takes without a tunnel */
    SBX_UPLINK_TLS_HTTP1,
    SBX_UPLINK_TLS, /* either version */
} SbxUplinkUse;

typedef struct SbxUplink SbxUplink;
typedef gboolean (*SbxUplinkStep)(SbxUplink *uplink);

struct SbxUplink {
    SbxProxyServer *proxy;
    SbxTarget target;
    SbxUplinkUse use;
    /* Once it is done, there is a connection, or a problem, or neither if the rules refuse the
     * address.
     */
    gboolean is_done;
    SbxConnection *connection;
    char *problem;
    gboolean ends_at_upstream_proxy; /* requests need their whole URL, and sbx_uplink_authorize() */

    SbxUpstreamProxy *upstream_proxy;
    SbxDial *dial;
    SbxUplinkStep step;
    SbxHttp1Reader reader;
    guint timer;
    GSourceOnceFunc done;
    void *data;
};

/* `done` is called once, from the loop. It may free the uplink, or give the connection a handler.
 */
SbxUplink *sbx_uplink_new(SbxProxyServer *proxy, const SbxTarget *target, SbxUplinkUse use,
                          GSourceOnceFunc done, void *data);
void sbx_uplink_free(SbxUplink *uplink);

/* For one without a connection: records why, and returns the status and body to tell the client. */
char *sbx_uplink_explain(SbxUplink *uplink, guint *status);

/* These are in upstream-proxy.c. A step returns whether to go on at once with the step that it has
 * set. */
gboolean sbx_uplink_greet_upstream_proxy(SbxUplink *uplink);
void sbx_uplink_authorize(const SbxUplink *uplink, GString *lines);

/* Those steps use these. */
gboolean sbx_uplink_reach_server(SbxUplink *uplink);
gboolean sbx_uplink_fail(SbxUplink *uplink, const char *format, ...) G_GNUC_PRINTF(2, 3);
