/* Records what came of an injection: a secret that was used, or a request that was refused. */
#include "proxy/credentials/injection.h"

void sbx_injection_note_use(SbxInjection *injection, SbxUse *use, const char *place)
{
    const SbxExchange *exchange = injection->exchange;
    if (use->place || !exchange->downstream)
        return;
    g_autofree char *host = sbx_endpoint_print(&exchange->target.destination);
    use->place = g_strdup(place);
    sbx_audit_add(exchange->session->proxy->owner.audit, "secret", "state", "sent", "secret",
                  use->credential->secret->name, "host", host, "place", place, NULL);
}

void sbx_injection_refuse(SbxInjection *injection, guint status, const char *problem)
{
    SbxExchange *exchange = injection->exchange;
    if (!exchange->downstream)
        return;
    const SbxProxyOwner *owner = &exchange->session->proxy->owner;
    g_autofree char *host = sbx_endpoint_print(&exchange->target.destination);
    g_autofree char *text = g_strdup_printf("a request to %s failed: %s", host, problem);
    g_autofree char *body = g_strdup_printf("The proxy cannot pass this request on: %s\n", problem);
    sbx_audit_add(owner->audit, "failure", "host", host, "reason", problem, NULL);
    owner->notify(text);
    sbx_exchange_refuse(exchange, status, body);
    sbx_connection_schedule(exchange->upstream);
}
