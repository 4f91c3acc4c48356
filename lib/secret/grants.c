#include "secret/grants.h"
#include "base/endpoint.h"
#include "base/text.h"
#include "policy/pattern.h"
#include "secret/secret.h"

/* A sign-in serves only the kits that name the endpoint that it came from. */
static gboolean fits(const SbxSecret *secret, const SbxCredentialGrant *grant)
{
    if (secret->kind != SBX_SECRET_SIGN_IN)
        return grant->takes_key;
    const char *host = secret->service->sign_in->host;
    return grant->oauth &&
           (!*host || g_strcmp0(host, sbx_json_get_string(grant->oauth, "host")) == 0);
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

static void take_grant(SbxSecret *secret, const SbxCredentialGrant *grant)
{
    GPtrArray *hosts = sbx_strings_new();
    if (!secret->has_grant_alone || grant->hosts->len == 0)
        sbx_strings_add_all(hosts, sbx_strv(sbx_secret_get_hosts(secret)));
    for (guint i = 0; i < grant->hosts->len; i++)
        if (is_permitted(secret, grant->hosts->pdata[i]))
            sbx_strings_add_once(hosts, grant->hosts->pdata[i]);
    for (guint i = 0; i < grant->header_rules->len; i++)
        sbx_strings_add_once(secret->headers,
                             ((SbxHeaderRule *)grant->header_rules->pdata[i])->header);
    if (secret->kind == SBX_SECRET_SIGN_IN && secret->service->definition)
        sbx_secret_set_service(secret, sbx_service_define(secret->service->name, grant->oauth),
                               TRUE);
    secret->grant = grant;
    secret->granted_hosts = hosts;
}

static gboolean is_given_without_grant(const SbxSecret *secret, const SbxPlan *plan, SbxPhase phase)
{
    if (phase == SBX_PHASE_INSTALL)
        return FALSE;
    if (secret->is_own)
        return TRUE;
    return !plan->is_restricted &&
           !(secret->service && sbx_plan_withholds(plan, secret->service->name));
}

void sbx_secrets_apply_grants(GPtrArray *secrets, const SbxPlan *plan, SbxPhase phase)
{
    for (guint i = secrets->len; i-- > 0;) {
        SbxSecret *secret = secrets->pdata[i];
        const char *service = secret->service ? secret->service->name : NULL;
        const SbxCredentialGrant *grant = sbx_plan_find_grant(plan, service, phase);
        gboolean is_given = is_given_without_grant(secret, plan, phase);
        gboolean is_for_install_only =
            !grant && sbx_plan_find_grant(plan, service, SBX_PHASE_INSTALL);
        if (grant && secret->service && fits(secret, grant)) {
            secret->plan = sbx_plan_ref(plan);
            secret->has_grant_alone = !is_given;
            take_grant(secret, grant);
        } else if (!is_given || is_for_install_only) {
            g_ptr_array_remove_index(secrets, i);
        }
    }
}
