/* What the parts of the proxy share. */
#pragma once

#include "base/watch.h"
#include "proxy/dns/resolver.h"
#include "proxy/proxy.h"

struct SbxProxyServer {
    SbxProxyOwner owner;
    SbxNetworkPolicy *policy;
    SbxSettings *settings;
    gboolean asks;
    GPtrArray *dry_runs; /* NULL unless `verify` runs */
    GArray *connect_to;
    GPtrArray *trusts; /* the last is in force; connections may still use the others */
    SbxNames *names;   /* NULL without a gateway */
    SbxResolver *resolver;
    SbxListener *listener;
    char *token; /* NULL with a gateway */
    GHashTable *tunnels;
    guint sweep_timer;
    guint exchanges;
    GPtrArray *questions;
};

/* What is known of where a connection or a request is going. */
typedef struct {
    SbxEndpoint destination;
    const char *entry; /* "transparent", "connect", "socks5" or "http" */
    gboolean asked;
    gboolean approved;
    gboolean has_address;
    SbxEndpoint address; /* the one last vetted, or the one connected to */
    SbxAddressRole role;
} SbxTarget;

/* The query borrows from the target. */
SbxPolicyQuery sbx_target_get_query(const SbxTarget *target);
SbxDecision sbx_proxy_server_decide(const SbxProxyServer *proxy, const SbxTarget *target);

gint64 sbx_proxy_server_get_timeout_us(const SbxProxyServer *proxy, SbxSetting timeout);
/* Turns an address that our resolver gave out back into its name. */
void sbx_proxy_server_restore_name(const SbxProxyServer *proxy, SbxEndpoint *destination);

/* These are in record.c. Each writes an audit record, which is a request's if the query has a
 * method. `handling` is how an allowed connection is passed on. A refusal returns the body for the
 * client. */
void sbx_proxy_server_record_allowed(SbxProxyServer *proxy, const SbxTarget *target,
                                     const SbxPolicyQuery *query, SbxDecision decision,
                                     const char *handling);
char *sbx_proxy_server_record_denied(SbxProxyServer *proxy, const SbxTarget *target,
                                     const SbxPolicyQuery *query, SbxDecision decision);
/* Records a refusal that no rule caused. */
char *sbx_proxy_server_record_refused(SbxProxyServer *proxy, const SbxTarget *target,
                                      const SbxPolicyQuery *query, const char *reason);
char *sbx_proxy_server_record_failure(SbxProxyServer *proxy, const SbxTarget *target,
                                      const char *problem);

/* These are in approvals.c. The first holds an unlisted destination for the user's answer, unless
 * it returns FALSE. The target is then updated, and `released` is called once, from the loop. */
gboolean sbx_proxy_server_hold(SbxProxyServer *proxy, SbxTarget *target, SbxDecision decision,
                               GSourceOnceFunc released, void *data);
void sbx_proxy_server_unhold(SbxProxyServer *proxy, const SbxTarget *target);
void sbx_proxy_server_review_questions(SbxProxyServer *proxy);
void sbx_proxy_server_drop_questions(SbxProxyServer *proxy);

/* These are in dry-run.c. The second takes the connection. */
gboolean sbx_proxy_server_is_dry_run(const SbxProxyServer *proxy, int client);
void sbx_proxy_server_answer_dry_run(SbxProxyServer *proxy, int client,
                                     const SbxEndpoint *destination);
