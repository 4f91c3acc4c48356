/* Which secrets a sandbox with kits has, and where they go. */
#include "base/text.h"
#include "secret/secret.h"

static gboolean is_for(JsonObject *grant, const char *service)
{
    return g_strcmp0(sbx_json_get_string(grant, "service"), service) == 0;
}

JsonObject *sbx_plan_find_grant(JsonObject *plan, const char *service, gboolean is_installing)
{
    JsonObject *grant = NULL;
    for (guint i = 0; (grant = sbx_json_object_at(plan, "credentials", i)); i++)
        if (is_for(grant, service) &&
            sbx_json_get_bool(grant, is_installing ? "install" : "runtime", FALSE))
            break;
    return grant;
}

/* A sign-in serves only the kits that name the endpoint that it came from. */
static gboolean fits(const SbxSecret *secret, JsonObject *grant)
{
    JsonObject *oauth = sbx_json_get_object(grant, "oauth");
    if (secret->kind != SBX_SECRET_SIGN_IN)
        return sbx_json_get_bool(grant, "takes_key", FALSE);
    const char *host = secret->service->sign_in->host;
    return oauth && (!*host || g_strcmp0(host, sbx_json_get_string(oauth, "host")) == 0);
}

/* Hosts that the user has named are a limit. */
static gboolean is_permitted(const SbxSecret *secret, const char *host)
{
    SbxEndpoint server;
    SbxPattern pattern;
    for (guint i = 0; i < secret->hosts->len; i++)
        if (sbx_endpoint_parse(&server, host, NULL) &&
            sbx_pattern_parse(&pattern, secret->hosts->pdata[i], NULL) &&
            sbx_pattern_matches(&pattern, &server))
            return TRUE;
    return secret->hosts->len == 0;
}

static void take_grant(SbxSecret *secret, JsonObject *grant, gboolean stands_alone)
{
    GPtrArray *hosts = sbx_strings_new();
    const char *host = NULL;
    JsonObject *rule = NULL;
    if (!stands_alone || sbx_json_count(grant, "hosts") == 0)
        sbx_strings_add_all(hosts, sbx_strv(sbx_secret_get_hosts(secret)));
    for (guint i = 0; (host = sbx_json_string_at(grant, "hosts", i)); i++)
        if (is_permitted(secret, host))
            sbx_strings_add_once(hosts, host);
    for (guint i = 0; (rule = sbx_json_object_at(grant, "inject", i)); i++)
        sbx_strings_add_once(secret->headers, sbx_json_get_string_or(rule, "header", ""));
    if (secret->kind == SBX_SECRET_SIGN_IN && secret->service->definition)
        sbx_secret_set_service(
            secret, sbx_service_define(secret->service->name, sbx_json_get_object(grant, "oauth")),
            TRUE);
    secret->grant = json_object_ref(grant);
    secret->granted_hosts = hosts;
    secret->has_grant_alone = stands_alone;
}

void sbx_secrets_apply_grants(GPtrArray *secrets, JsonObject *plan, gboolean is_installing)
{
    gboolean is_restricted = is_installing || sbx_json_get_bool(plan, "restricted", FALSE);
    for (guint i = secrets->len; i-- > 0;) {
        SbxSecret *secret = secrets->pdata[i];
        const char *service = secret->service ? secret->service->name : NULL;
        JsonObject *grant = sbx_plan_find_grant(plan, service, is_installing);
        gboolean is_given =
            !is_installing &&
            (secret->is_own ||
             (!is_restricted && !(service && sbx_json_lists(plan, "withheld", service))));
        if (grant && secret->service && fits(secret, grant))
            take_grant(secret, grant, !is_given);
        else if (!is_given || (!grant && sbx_plan_find_grant(plan, service, TRUE)))
            g_ptr_array_remove_index(secrets, i);
    }
}
