/* What the parts of the proxy share. */
#pragma once

#include "base/watch.h"
#include "proxy/dns/resolver.h"
#include "proxy/io/tls.h"
#include "proxy/proxy.h"

struct SbxGate {
    SbxGateOwner owner;
    SbxNetworkPolicy *policy;
    SbxSettings *settings;
    gboolean asks;
    GPtrArray *rehearsals; /* NULL unless `verify` runs */
    GArray *routes;
    GPtrArray *trusts; /* the last is in force; wires may still use the others */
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
} SbxPass;

/* Borrows from the pass. */
SbxQuestion sbx_pass_get_question(const SbxPass *pass);
SbxDecision sbx_gate_decide(const SbxGate *gate, const SbxPass *pass);

gint64 sbx_gate_get_timeout_us(const SbxGate *gate, SbxSetting timeout);
/* Turns an address that our resolver gave out back into its name. */
void sbx_gate_restore_name(const SbxGate *gate, SbxEndpoint *destination);

/* In record.c. Each writes an audit record: a request's if the question has a method. `handling` is
 * how an allowed connection is passed on. A refusal returns the body for the client. */
void sbx_gate_record_allowed(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                             SbxDecision decision, const char *handling);
char *sbx_gate_record_denied(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                             SbxDecision decision);
/* For a refusal that is no rule's. */
char *sbx_gate_record_refused(SbxGate *gate, const SbxPass *pass, const SbxQuestion *question,
                              const char *reason);
char *sbx_gate_record_failure(SbxGate *gate, const SbxPass *pass, const char *problem);

/* In questions.c. Holds an unlisted destination for the user's answer, unless it returns FALSE. The
 * pass is then updated, and `released` is called once, from the loop. */
gboolean sbx_gate_hold(SbxGate *gate, SbxPass *pass, SbxDecision decision, GSourceOnceFunc released,
                       void *data);
void sbx_gate_unhold(SbxGate *gate, const SbxPass *pass);
void sbx_gate_review_questions(SbxGate *gate);
void sbx_gate_drop_questions(SbxGate *gate);

/* In rehearsal.c. The second takes the connection. */
gboolean sbx_gate_is_rehearsal(const SbxGate *gate, int client);
void sbx_gate_rehearse(SbxGate *gate, int client, const SbxEndpoint *destination);
