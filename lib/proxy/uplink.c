#include "proxy/uplink.h"

#include "net/route.h"

enum {
    HANDSHAKES_TIMEOUT_MS = 30000
};

gboolean sbx_uplink_fail(SbxUplink *uplink, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    uplink->problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    uplink->is_done = TRUE;
    return FALSE;
}

static void finish(void *data)
{
    SbxUplink *uplink = data;
    sbx_timer_clear(&uplink->timer);
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    uplink->is_done = TRUE;
    /* Asked again, as the rules may have changed meanwhile. */
    if (uplink->problem ||
        sbx_gate_decide(uplink->gate, &uplink->pass).verdict != SBX_VERDICT_ALLOWED)
        sbx_wire_clear(&uplink->wire);
    if (uplink->wire)
        sbx_wire_set_handler(uplink->wire, NULL, NULL);
    uplink->done(uplink->data);
}

static void time_out(void *uplink)
{
    sbx_uplink_fail(uplink, "the handshake timed out");
    finish(uplink);
}

static gboolean shake_hands(SbxUplink *uplink, const char *peer)
{
    g_autoptr(GError) error = NULL;
    return sbx_tls_handshake(uplink->wire, &error) ||
           (error && sbx_uplink_fail(uplink, "%s%s", peer, error->message));
}

static gboolean await_server(SbxUplink *uplink)
{
    if (shake_hands(uplink, ""))
        uplink->is_done = TRUE;
    return FALSE;
}

static gboolean await_parent(SbxUplink *uplink)
{
    if (!shake_hands(uplink, "the upstream proxy: "))
        return FALSE;
    uplink->step = sbx_uplink_greet_parent;
    return TRUE;
}

static gboolean begin_tls(SbxUplink *uplink, const SbxEndpoint *host, gboolean offers_http2,
                          SbxUplinkStep next)
{
    g_autoptr(GError) error = NULL;
    const GPtrArray *trusts = uplink->gate->trusts;
    uplink->step = next;
    return sbx_tls_connect(uplink->wire, trusts->pdata[trusts->len - 1], host, offers_http2,
                           &error) ||
           sbx_uplink_fail(uplink, "%s", error->message);
}

gboolean sbx_uplink_reach_server(SbxUplink *uplink)
{
    uplink->is_done = uplink->use < SBX_UPLINK_TLS_HTTP1;
    return !uplink->is_done && begin_tls(uplink, &uplink->pass.destination,
                                         uplink->use == SBX_UPLINK_TLS, await_server);
}

static gboolean secure_parent(SbxUplink *uplink)
{
    return begin_tls(uplink, &uplink->parent->server, FALSE, await_parent);
}

static void advance(void *data)
{
    SbxUplink *uplink = data;
    while (uplink->step(uplink)) {
    }
    if (uplink->is_done)
        finish(uplink);
}

static gboolean vet(const SbxEndpoint *address, void *data)
{
    SbxUplink *uplink = data;
    SbxPass *pass = &uplink->pass;
    pass->has_address = TRUE;
    pass->address = *address;
    pass->role = sbx_address_get_role(&address->address, pass->role);
    return sbx_gate_decide(uplink->gate, pass).verdict == SBX_VERDICT_ALLOWED;
}

static void on_dialled(int fd, const SbxEndpoint *address, const char *problem, void *data)
{
    SbxUplink *uplink = data;
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    if (problem)
        sbx_uplink_fail(uplink, "%s%s", uplink->parent ? "the upstream proxy: " : "", problem);
    if (fd < 0) {
        finish(uplink);
        return;
    }
    if (!uplink->parent)
        vet(address, uplink);
    uplink->step = !uplink->parent                            ? sbx_uplink_reach_server
                   : uplink->parent->kind == SBX_PARENT_HTTPS ? secure_parent
                                                              : sbx_uplink_greet_parent;
    uplink->wire = sbx_wire_new(fd);
    uplink->timer = g_timeout_add_once(HANDSHAKES_TIMEOUT_MS, time_out, uplink);
    sbx_wire_set_handler(uplink->wire, advance, uplink);
}

/* The user chose the upstream proxy, so its address needs no rule. */
static gboolean accept_any(const SbxEndpoint *address, void *data)
{
    return TRUE;
}

static void dial_parent(SbxUplink *uplink)
{
    static const SbxDialHandlers handlers = {accept_any, on_dialled};
    uplink->dial = sbx_dial_new(&uplink->parent->server, &handlers, uplink);
}

static gboolean is_vetted(const SbxUplink *uplink)
{
    return uplink->pass.has_address &&
           sbx_gate_decide(uplink->gate, &uplink->pass).verdict == SBX_VERDICT_ALLOWED;
}

/* Keeps the first address that passes, and has none dialled. */
static gboolean vet_only(const SbxEndpoint *address, void *uplink)
{
    if (!is_vetted(uplink))
        vet(address, uplink);
    return FALSE;
}

static void on_looked_up(int fd, const SbxEndpoint *address, const char *problem, void *data)
{
    SbxUplink *uplink = data;
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    if (problem)
        sbx_uplink_fail(uplink, "%s", problem);
    if (is_vetted(uplink))
        dial_parent(uplink);
    else
        finish(uplink);
}

static void begin(SbxUplink *uplink)
{
    static const SbxDialHandlers direct = {vet, on_dialled};
    static const SbxDialHandlers looking_up = {vet_only, on_looked_up};
    const SbxGate *gate = uplink->gate;
    g_autoptr(GError) error = NULL;
    SbxWay way;
    gboolean known =
        sbx_way_choose(&way, gate->settings, gate->routes, &uplink->pass.destination, &error);
    uplink->pass.role = way.role;
    uplink->parent = way.parent;
    if (!known) {
        sbx_uplink_fail(uplink, "%s", error->message);
        uplink->timer = g_timeout_add_once(0, finish, uplink);
    } else if (way.sees_address) {
        uplink->dial = sbx_dial_new(&way.target, way.parent ? &looking_up : &direct, uplink);
    } else {
        dial_parent(uplink);
    }
}

SbxUplink *sbx_uplink_new(SbxGate *gate, const SbxPass *pass, SbxUplinkUse use,
                          GSourceOnceFunc done, void *data)
{
    SbxUplink *uplink = g_new(SbxUplink, 1);
    *uplink = (SbxUplink){gate, *pass, use, .done = done, .data = data};
    uplink->pass.has_address = FALSE;
    begin(uplink);
    /* Its owner learns of the end only through `done`. */
    uplink->is_done = FALSE;
    return uplink;
}

void sbx_uplink_free(SbxUplink *uplink)
{
    sbx_timer_clear(&uplink->timer);
    g_clear_pointer(&uplink->dial, sbx_dial_free);
    g_clear_pointer(&uplink->parent, sbx_parent_free);
    sbx_wire_clear(&uplink->wire);
    g_free(uplink->problem);
    g_free(uplink);
}

char *sbx_uplink_explain(SbxUplink *uplink, guint *status)
{
    SbxQuestion question = sbx_pass_get_question(&uplink->pass);
    SbxDecision decision = sbx_network_policy_decide(uplink->gate->policy, &question);
    gboolean denied = !uplink->problem && decision.verdict != SBX_VERDICT_ALLOWED;
    *status = denied ? 403 : 502;
    return denied ? sbx_gate_record_denied(uplink->gate, &uplink->pass, &question, decision)
                  : sbx_gate_record_failure(uplink->gate, &uplink->pass,
                                            uplink->problem ? uplink->problem : "try again");
}
