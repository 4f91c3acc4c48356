/* A sandbox's one way out. It decides on each connection and request, records that, and passes them
 * on or refuses them. It runs in the default main context. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "ipc/socket.h"
#include "net/authority.h"
#include "policy/network.h"
#include "proxy/credentials/cache.h"

typedef struct SbxProxyServer SbxProxyServer;

/* All borrowed. */
typedef struct {
    const char *name;
    const char *advice_scope; /* the sandbox to name in advice, or NULL for the global rules */
    const char *made_by;      /* of a throwaway sandbox: the command to give options to; or NULL */
    SbxAuthority *authority;
    SbxAudit *audit;
    /* Called before each connection, to give the proxy new rules or settings if there are any. */
    void (*refresh)(void);
    /* Each text is one line, with the command that would allow it. */
    void (*denied)(const char *destination, const char *text);
    void (*asked)(const char *id, const char *destination, const char *text);
    SbxCredentialCache *cache;
    /* Brings the credential cache up to date, and cuts nothing. */
    void (*refresh_secrets)(void);
    /* One line for the user, who is told each once. */
    void (*notify)(const char *text);
} SbxProxyOwner;

/* Configure it before it serves. */
SbxProxyServer *sbx_proxy_server_new(const SbxProxyOwner *owner);
void sbx_proxy_server_free(SbxProxyServer *proxy);

/* Takes the policy and the settings. Cuts what they no longer allow, and releases what they now
 * decide. With `asks`, a connection to an unlisted host is held for an answer. */
void sbx_proxy_server_configure(SbxProxyServer *proxy, SbxNetworkPolicy *policy,
                                SbxSettings *settings, gboolean asks);

/* Cuts the spliced connections to hosts that now have a secret. */
void sbx_proxy_server_review(SbxProxyServer *proxy);

/* Each takes the sockets: a sandbox's gateway, or a listener for clients that know of the proxy. Of
 * those, another user's must present the token. */
void sbx_proxy_server_serve_netns(SbxProxyServer *proxy, SbxNetnsSockets *netns);
void sbx_proxy_server_serve_listener(SbxProxyServer *proxy, int fd, const char *token);

/* The servers, as HOST:PORT, at which the rules let SSH pass: those that the sandbox is connected
 * to, or without a sandbox, also those that the rules name. */
GPtrArray *sbx_proxy_server_list_ssh_servers(const SbxProxyServer *proxy);

/* While it is set, a connection from a dry run port is told 'y' or 'n', and goes no further. */
void sbx_proxy_server_set_dry_run(SbxProxyServer *proxy, gboolean is_dry_run);

/* Adds an object for each question that waits. */
void sbx_proxy_server_list_questions(const SbxProxyServer *proxy, JsonArray *rows);

/* Returns FALSE if no such question waits. */
gboolean sbx_proxy_server_answer(SbxProxyServer *proxy, const char *id, gboolean approved);
