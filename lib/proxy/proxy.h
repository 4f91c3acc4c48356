/* A sandbox's one way out. It decides on each connection and request, records that, and passes them
 * on or refuses them. It runs in the default main context. */
#pragma once

#include "audit/audit.h"
#include "config/settings.h"
#include "jail/enter.h"
#include "net/authority.h"
#include "policy/network.h"
#include "proxy/credentials/cache.h"

typedef struct SbxGate SbxGate;

/* All borrowed. */
typedef struct {
    const char *name;
    const char *advice_scope; /* the sandbox to name in advice, or NULL for the global rules */
    const char *made_by;      /* of a throwaway sandbox: the command to give options to; or NULL */
    SbxAuthority *authority;
    SbxAudit *audit;
    /* Called before each connection, to give the gate new rules or settings if there are any. */
    void (*refresh)(void);
    /* Each text is one line, with the command that would allow it. */
    void (*denied)(const char *destination, const char *text);
    void (*asked)(const char *id, const char *destination, const char *text);
    SbxWallet *wallet;
    /* Brings the wallet up to date, and cuts nothing. */
    void (*refresh_secrets)(void);
    /* One line for the user, who is told each once. */
    void (*notify)(const char *text);
} SbxGateOwner;

/* Configure it before it serves. */
SbxGate *sbx_gate_new(const SbxGateOwner *owner);
void sbx_gate_free(SbxGate *gate);

/* Takes the policy and the settings. Cuts what they no longer allow, and releases what they now
 * decide. With `asks`, a connection to an unlisted host is held for an answer. */
void sbx_gate_configure(SbxGate *gate, SbxNetworkPolicy *policy, SbxSettings *settings,
                        gboolean asks);

/* Cuts the spliced connections to hosts that now have a secret. */
void sbx_gate_review(SbxGate *gate);

/* Each takes the sockets: a sandbox's gateway, or a listener for clients that know of the proxy. Of
 * those, another user's must present the token. */
void sbx_gate_serve_gateway(SbxGate *gate, SbxGateway *gateway);
void sbx_gate_serve_listener(SbxGate *gate, int fd, const char *token);

/* The servers, as HOST:PORT, at which the rules let SSH pass: those that the sandbox is connected
 * to, or without a sandbox, also those that the rules name. */
GPtrArray *sbx_gate_list_ssh_servers(const SbxGate *gate);

/* While it is set, a connection from a rehearsal port is told 'y' or 'n', and goes no further. */
void sbx_gate_set_rehearsing(SbxGate *gate, gboolean rehearsing);

/* Adds an object for each question that waits. */
void sbx_gate_list_questions(const SbxGate *gate, JsonArray *rows);

/* FALSE if no such question waits. */
gboolean sbx_gate_answer(SbxGate *gate, const char *id, gboolean approved);
