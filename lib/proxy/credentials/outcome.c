/* Records what came of an injection: a secret that was used, or a request that was refused. */
#include "proxy/credentials/injection.h"

void sbx_deal_note_use(SbxDeal *deal, SbxUse *use, const char *place)
{
    const SbxExchange *exchange = deal->exchange;
    if (use->place || !exchange->front)
        return;
    g_autofree char *host = sbx_endpoint_print(&exchange->pass.destination);
    use->place = g_strdup(place);
    sbx_audit_add(exchange->session->gate->owner.audit, "secret", "state", "sent", "secret",
                  use->credential->secret->name, "host", host, "place", place, NULL);
}

void sbx_deal_refuse(SbxDeal *deal, guint status, const char *problem)
{
    SbxExchange *exchange = deal->exchange;
    if (!exchange->front)
        return;
    const SbxGateOwner *owner = &exchange->session->gate->owner;
    g_autofree char *host = sbx_endpoint_print(&exchange->pass.destination);
    g_autofree char *text = g_strdup_printf("a request to %s failed: %s", host, problem);
    g_autofree char *body = g_strdup_printf("The proxy cannot pass this request on: %s\n", problem);
    sbx_audit_add(owner->audit, "failure", "host", host, "reason", problem, NULL);
    owner->notify(text);
    sbx_exchange_refuse(exchange, status, body);
    sbx_wire_poke(exchange->back);
}
