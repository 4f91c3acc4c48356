#include "proxy/credentials/cache.h"
#include "policy/mask.h"
#include "policy/network-rule.h"
#include "secret/grants.h"
#include "secret/helper.h"
#include "secret/store.h"

static GPtrArray *new_credentials(void)
{
    return g_ptr_array_new_with_free_func((GDestroyNotify)sbx_credential_unref);
}

SbxCredentialCache *sbx_credential_cache_new(const SbxPaths *paths, const char *sandbox_folder,
                                             void (*notify)(const char *text))
{
    SbxCredentialCache cache = {
        .paths = paths,
        .folder = g_strdup(sandbox_folder),
        .stores = {sbx_secret_store_path(paths, NULL),
                   sbx_secret_store_path(paths, sandbox_folder)},
        .stored = new_credentials(),
        .masks = new_credentials(),
        .allowed = g_array_new(FALSE, FALSE, sizeof(SbxPattern)),
        .plan = sbx_plan_new(),
        .phase = SBX_PHASE_RUNTIME,
        .notify = notify,
    };
    return g_memdup2(&cache, sizeof cache);
}

static void add_hosts(GArray *patterns, const GPtrArray *rules)
{
    for (guint i = 0; i < rules->len; i++) {
        g_auto(SbxNetworkRule) rule = {0};
        if (sbx_network_rule_parse(&rule, rules->pdata[i], NULL) &&
            rule.pattern.kind != SBX_MATCH_ANY)
            g_array_append_val(patterns, rule.pattern);
    }
}

static gboolean is_unchanged(const SbxSecret *old, const SbxSecret *secret)
{
    if (!g_str_equal(old->path, secret->path) ||
        !sbx_credential_grant_equal(old->grant, secret->grant))
        return FALSE;
    g_autoptr(JsonObject) before = sbx_secret_describe(old, NULL);
    g_autoptr(JsonObject) after = sbx_secret_describe(secret, NULL);
    return json_object_equal(before, after);
}

/* One that is still there keeps its value, so that a change to another runs no command again. */
static SbxCredential *carry_over(SbxCredentialCache *cache, SbxSecret *secret)
{
    for (guint i = 0; i < cache->stored->len; i++) {
        SbxCredential *old = cache->stored->pdata[i];
        if (is_unchanged(old->secret, secret)) {
            sbx_secret_free(secret);
            return g_rc_box_acquire(old);
        }
    }
    SbxCredential *credential = sbx_credential_new(cache, secret);
    credential->aws_stand_in = g_strdup(SBX_STAND_IN);
    add_hosts(credential->hosts, sbx_secret_get_hosts(secret));
    return credential;
}

void sbx_credential_cache_reload(SbxCredentialCache *cache, SbxSettings *settings,
                                 const GPtrArray *allowed, const SbxPlan *plan, SbxPhase phase)
{
    sbx_plan_unref(cache->plan);
    cache->plan = sbx_plan_ref(plan);
    cache->phase = phase;
    g_clear_pointer(&cache->settings, sbx_settings_free);
    cache->settings = sbx_settings_ref(settings);
    for (gsize i = 0; i < G_N_ELEMENTS(cache->stores); i++)
        cache->marks[i] = sbx_file_mark(cache->stores[i]);
    g_array_set_size(cache->allowed, 0);
    add_hosts(cache->allowed, allowed);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) secrets = sbx_secret_stores_list(cache->paths, cache->folder, &error);
    GPtrArray *stored = new_credentials();
    if (!secrets)
        cache->notify(error->message);
    else
        sbx_secrets_apply_grants(secrets, plan, phase);
    for (guint i = 0; secrets && i < secrets->len; i++)
        g_ptr_array_add(stored, carry_over(cache, g_steal_pointer(&secrets->pdata[i])));
    g_ptr_array_unref(cache->stored);
    cache->stored = stored;
}

gboolean sbx_credential_cache_is_stale(const SbxCredentialCache *cache)
{
    return cache->marks[0] != sbx_file_mark(cache->stores[0]) ||
           cache->marks[1] != sbx_file_mark(cache->stores[1]);
}

static gboolean is_same_mask(const SbxCredential *mask, const SbxSecret *secret,
                             const SbxValue *value)
{
    return mask->secret->kind == secret->kind &&
           g_str_equal(mask->secret->stand_in, secret->stand_in) &&
           g_str_equal(mask->secret->name, secret->name) &&
           g_strcmp0(mask->value->aws_secret, value->aws_secret) == 0 &&
           g_strcmp0(mask->value->aws_token, value->aws_token) == 0;
}

SbxCredential *sbx_credential_cache_add_mask(SbxCredentialCache *cache, SbxSecret *secret,
                                             SbxValue *value, const GPtrArray *hosts)
{
    SbxCredential *mask = sbx_credential_new(cache, secret);
    mask->value = value;
    mask->is_mask = TRUE;
    mask->follows_allows = !hosts;
    if (hosts)
        add_hosts(mask->hosts, hosts);
    for (guint i = 0; i < cache->masks->len; i++)
        if (is_same_mask(cache->masks->pdata[i], secret, value))
            g_ptr_array_remove_index(cache->masks, i--);
    if (cache->masks->len == SBX_MASKED_MAX) {
        sbx_credential_unref(mask);
        return NULL;
    }
    g_ptr_array_insert(cache->masks, 0, mask);
    return mask;
}

static gboolean is_for(const SbxCredential *credential, const SbxEndpoint *destination)
{
    const GArray *hosts =
        credential->follows_allows ? credential->cache->allowed : credential->hosts;
    SbxEndpoint named = *destination;
    if (sbx_endpoint_is_host_alias(&named))
        g_strlcpy(named.host, "localhost", sizeof named.host);
    for (guint i = 0; i < hosts->len; i++)
        if (sbx_pattern_matches(&g_array_index(hosts, SbxPattern, i), &named))
            return TRUE;
    return FALSE;
}

GPtrArray *sbx_credential_cache_find(const SbxCredentialCache *cache,
                                     const SbxEndpoint *destination)
{
    GPtrArray *found = NULL;
    for (guint i = 0; i < cache->stored->len + cache->masks->len; i++) {
        SbxCredential *credential = i < cache->stored->len
                                        ? cache->stored->pdata[i]
                                        : cache->masks->pdata[i - cache->stored->len];
        if (!is_for(credential, destination))
            continue;
        found = found ? found : new_credentials();
        g_ptr_array_add(found, g_rc_box_acquire(credential));
    }
    return found;
}

const SbxService *sbx_credential_cache_find_token_service(const SbxCredentialCache *cache,
                                                          const char *host)
{
    const SbxService *service = sbx_service_find_by_token_host(host, NULL);
    for (guint i = 0; !service && i < cache->plan->credentials->len; i++) {
        const SbxCredentialGrant *grant = cache->plan->credentials->pdata[i];
        JsonObject *oauth = grant->oauth;
        const char *name = grant->service;
        if (g_ascii_strcasecmp(sbx_json_get_string_or(oauth, "host", "-"), host) == 0 &&
            !sbx_service_find(name, NULL))
            service = sbx_service_define(name, oauth);
    }
    return service;
}

static gboolean is_withheld(const SbxCredentialCache *cache, const SbxService *service)
{
    return sbx_plan_withholds(cache->plan, service->name);
}

gboolean sbx_credential_cache_covers(const SbxCredentialCache *cache,
                                     const SbxEndpoint *destination)
{
    g_autoptr(GPtrArray) found = sbx_credential_cache_find(cache, destination);
    const SbxService *service = sbx_credential_cache_find_token_service(cache, destination->host);
    /* Opening TLS breaks programs with roots of their own, so a busy host is spared in the sandbox
     * of an agent that never signs in there. */
    return found || (service && !(service->sign_in->is_busy && is_withheld(cache, service)));
}

gboolean sbx_credential_cache_has(const SbxCredentialCache *cache, const char *name)
{
    for (guint i = 0; i < cache->stored->len; i++)
        if (g_str_equal(((SbxCredential *)cache->stored->pdata[i])->secret->name, name))
            return TRUE;
    return FALSE;
}

SbxCredential *sbx_credential_cache_find_sign_in(const SbxCredentialCache *cache,
                                                 const SbxService *service)
{
    for (guint i = 0; i < cache->stored->len; i++) {
        SbxCredential *credential = cache->stored->pdata[i];
        if (credential->secret->kind == SBX_SECRET_SIGN_IN &&
            g_str_equal(credential->secret->service->name, service->name))
            return g_rc_box_acquire(credential);
    }
    return NULL;
}

SbxCredential *sbx_credential_cache_sign_in(SbxCredentialCache *cache, const SbxCapture *capture)
{
    const SbxService *service = capture->service;
    g_autofree char *name =
        g_strconcat(service->name, capture->is_key ? NULL : SBX_OAUTH_SUFFIX, NULL);
    SbxCredential *credential = sbx_credential_new(cache, sbx_secret_new_named(name));
    SbxMessage *request = sbx_secret_helper_new_request(SBX_MSG_SIGN_IN, cache->stores[0], name);
    sbx_message_set_text(request, SBX_KEY_OWN_STORE, cache->stores[1]);
    sbx_message_set_text(request, SBX_KEY_CLIENT_ID, capture->client_id);
    sbx_message_set_text(request, SBX_KEY_CLIENT_SECRET, capture->client_secret);
    sbx_message_set_number(request, SBX_KEY_IS_AUXILIARY, capture->is_auxiliary);
    g_autoptr(JsonObject) endpoint = sbx_sign_in_describe(service->sign_in);
    g_autofree char *printed = sbx_json_print_line(endpoint);
    sbx_message_set_text(request, SBX_KEY_ENDPOINT, printed);
    /* A kit without the grant must not choose the account of other sandboxes. */
    sbx_message_set_number(request, SBX_KEY_IS_OWN,
                           service->sign_in->stays_own || is_withheld(cache, service) ||
                               (cache->plan->is_restricted &&
                                !sbx_plan_find_grant(cache->plan, service->name, cache->phase)));
    sbx_message_set_number(request, SBX_KEY_AS_FORM, capture->as_form);
    sbx_credential_ask(credential, request, capture->value);
    return credential;
}
