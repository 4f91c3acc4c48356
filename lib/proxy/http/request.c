/* What happens to every request, in either version, before a server hears of it. */
#include <string.h>

#include "proxy/credentials/injection.h"

static gboolean refuse_malformed(SbxExchange *exchange, const char *cause)
{
    sbx_exchange_reject(exchange, 400, cause);
    return FALSE;
}

static void replace(char **field, char *value)
{
    g_free(*field);
    *field = value;
}

/* Takes the scheme and the authority out of a target that is a whole URL. Host then has no say. */
static gboolean split_url(SbxExchange *exchange, gboolean *is_https)
{
    SbxHead *request = exchange->request;
    *is_https = g_ascii_strncasecmp(request->target, "https://", strlen("https://")) == 0;
    if (!*is_https && g_ascii_strncasecmp(request->target, "http://", strlen("http://")) != 0)
        return FALSE;
    const char *authority = strstr(request->target, "//") + 2;
    const char *rest = authority + strcspn(authority, "/?");
    replace(&request->authority, g_strndup(authority, (gsize)(rest - authority)));
    /* RFC 9112, section 3.2.4: this asks about the server as a whole. */
    const char *start = *rest == '/'                                        ? ""
                        : !*rest && g_str_equal(request->method, "OPTIONS") ? "*"
                                                                            : "/";
    replace(&request->target, g_strconcat(start, rest, NULL));
    return TRUE;
}

static gboolean read_target(SbxExchange *exchange, SbxEndpoint *named)
{
    const SbxSession *session = exchange->session;
    SbxHead *request = exchange->request;
    if (!request->method || !request->target ||
        !sbx_http_is_token(request->method, strlen(request->method)))
        return refuse_malformed(exchange, "its method or its target is malformed");
    for (const char *next = request->target; *next; next++)
        if (g_ascii_iscntrl(*next) || *next == ' ' || *next == '#')
            return refuse_malformed(exchange, "its target holds a blank or a fragment");
    if (g_ascii_strcasecmp(request->method, "CONNECT") == 0)
        return refuse_malformed(exchange, "CONNECT must be the first request to the proxy itself");
    gboolean is_https = FALSE;
    gboolean is_url = split_url(exchange, &is_https);
    if (!is_url && !session->has_destination)
        return refuse_malformed(exchange, "this is a proxy, so the target must be a whole URL");
    if (*request->target != '/' &&
        !(g_str_equal(request->target, "*") && g_str_equal(request->method, "OPTIONS")))
        return refuse_malformed(exchange, "its target is not a path");
    if (!request->authority)
        request->authority = sbx_endpoint_print(&exchange->target.destination);
    if (!g_str_is_ascii(request->authority) || !sbx_endpoint_parse(named, request->authority, NULL))
        return refuse_malformed(exchange, "its host is malformed");
    exchange->secure =
        session->has_destination ? sbx_connection_get_tls(session->connection) != NULL : is_https;
    if (!session->has_destination) {
        exchange->target.destination = *named;
        exchange->target.destination.port = named->port ? named->port : is_https ? 443 : 80;
    }
    sbx_url_path_init(&exchange->path, request->target);
    return TRUE;
}

static SbxDecision decide(const SbxExchange *exchange, SbxPolicyQuery *query)
{
    const SbxNetworkPolicy *policy = exchange->session->proxy->policy;
    const GArray *fields = exchange->request->fields;
    *query = sbx_target_get_query(&exchange->target);
    query->method = exchange->request->method;
    query->path = &exchange->path;
    SbxDecision decision = sbx_network_policy_decide(policy, query);
    for (guint i = 0;
         decision.inspect && decision.verdict == SBX_VERDICT_ALLOWED && i < fields->len; i++) {
        const SbxField *field = &g_array_index(fields, SbxField, i);
        SbxPolicyQuery other = *query;
        other.method = field->value;
        if (!sbx_field_overrides_method(field->name))
            continue;
        SbxDecision instead = sbx_network_policy_decide(policy, &other);
        decision.by_path |= instead.by_path;
        if (instead.verdict != SBX_VERDICT_ALLOWED) {
            *query = other;
            return instead;
        }
    }
    return decision;
}

static void deny(SbxExchange *exchange, const SbxPolicyQuery *query, SbxDecision decision)
{
    g_autofree char *body = sbx_proxy_server_record_denied(exchange->session->proxy,
                                                           &exchange->target, query, decision);
    sbx_exchange_refuse(exchange, 403, body);
}

/* After an upgrade nothing more can be checked, and h2c would carry further requests. */
static void limit_upgrade(SbxHead *request, SbxDecision decision)
{
    const char *wanted = request->upgrade;
    if (wanted && (request->has_body || request->is_old || strcasestr(wanted, "h2") ||
                   strcasestr(wanted, "tls") ||
                   (decision.web_only && g_ascii_strcasecmp(wanted, "websocket") != 0)))
        g_clear_pointer(&request->upgrade, g_free);
}

static void admit(void *data)
{
    SbxExchange *exchange = data;
    SbxProxyServer *proxy = exchange->session->proxy;
    SbxPolicyQuery query;
    SbxDecision decision = decide(exchange, &query);
    if (sbx_proxy_server_hold(proxy, &exchange->target, decision, admit, exchange))
        return;
    if (decision.verdict != SBX_VERDICT_ALLOWED) {
        deny(exchange, &query, decision);
        return;
    }
    sbx_proxy_server_record_allowed(proxy, &exchange->target, &query, decision, NULL);
    /* The server gets the resolved path, so that it cannot read the path differently from the
     * rules. */
    if (decision.by_path)
        replace(&exchange->request->target, g_strdup(exchange->path.clean));
    limit_upgrade(exchange->request, decision);
    if (!sbx_injection_begin(exchange))
        exchange->waits = TRUE;
    sbx_connection_schedule(exchange->downstream);
}

void sbx_request_screen(SbxExchange *exchange)
{
    SbxProxyServer *proxy = exchange->session->proxy;
    const SbxEndpoint *destination = &exchange->target.destination;
    SbxEndpoint named;
    if (!read_target(exchange, &named))
        return;
    if (proxy->exchanges > sbx_settings_get_number(proxy->settings, SBX_SETTING_MAX_CONNECTIONS)) {
        sbx_exchange_reject(
            exchange, 503,
            "it is at its limit of requests at once (the setting network.max_connections)");
    } else if (!g_str_equal(named.host, destination->host) ||
               (named.port && named.port != destination->port)) {
        g_autofree char *other = sbx_endpoint_print(&named);
        g_autofree char *reason = g_strconcat("its Host field names another host, ", other, NULL);
        SbxPolicyQuery query = {destination, .method = exchange->request->method,
                                .path = &exchange->path};
        g_autofree char *body =
            sbx_proxy_server_record_refused(proxy, &exchange->target, &query, reason);
        sbx_exchange_refuse(exchange, 403, body);
    } else {
        admit(exchange);
    }
}

void sbx_request_review(SbxExchange *exchange)
{
    if ((!exchange->waits && !exchange->upstream) || exchange->broken)
        return;
    SbxPolicyQuery query;
    SbxDecision decision = decide(exchange, &query);
    if (decision.verdict == SBX_VERDICT_ALLOWED)
        return;
    deny(exchange, &query, decision);
    sbx_connection_schedule(exchange->upstream);
}
