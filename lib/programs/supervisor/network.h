/* The proxy, joined to this sandbox's rules, the settings and the log. */
#pragma once

#include "proxy/proxy.h"
#include "state/egress.h"
#include "state/spec.h"

/* Comes first. */
void sbx_network_open_credentials(void);
SbxCredentialCache *sbx_network_get_credentials(void);
/* Call this after a change to the credential cache. */
void sbx_network_review(void);

/* The sandbox's rules as they were last edited, in the current phase. */
SbxEgress sbx_network_get_egress(void);
gboolean sbx_network_forwards_ssh_agent(void);

/* Reads the CA, which the rest needs, and makes it at the first start. */
gboolean sbx_network_load(GError **error);

/* Takes the gateway's sockets. */
gboolean sbx_network_start(SbxNetnsSockets *netns, GError **error);
/* For a proxy without a sandbox, which gets its listener later. */
gboolean sbx_network_start_alone(GError **error);
void sbx_network_stop(void);

/* Returns NULL before the proxy has started. */
SbxProxyServer *sbx_network_get_proxy(void);

/* 1 when a `verify` begins, and -1 when it ends. */
void sbx_network_count_dry_run(int change);

/* Reads the rules again. If its own cannot be read, the sandbox stops. */
gboolean sbx_network_reload(GError **error);
/* Opens or closes what kits have been granted for their install hooks. */
gboolean sbx_network_enter_phase(SbxPhase next, GError **error);
gboolean sbx_network_closes_host_port(guint16 port);
/* Follows the settings, shared rules and secrets, if a file of theirs has changed. */
void sbx_network_refresh(void);

const SbxAuthority *sbx_network_get_authority(void);
