#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

#define ANY_PLACEHOLDER                                                                            \
    "\\{\\{\\s*\\.(?!(AccessToken|RefreshToken|ExpiresAt|Scopes|PrimaryApiKey|IDToken|AccountID|"  \
    "LastRefresh)\\}\\})"

static JsonObject *get_key(const SbxCapabilityRequest *request)
{
    return sbx_json_get_object(request->config, "apiKey");
}

static JsonObject *get_oauth(const SbxCapabilityRequest *request, const char *member)
{
    JsonObject *oauth = sbx_json_get_object(request->config, "oauth");
    return member ? sbx_json_get_object(oauth, member) : oauth;
}

static const char *get_service(const SbxCapabilityRequest *request)
{
    return sbx_json_get_string(request->config, "service");
}

/* Where the key goes, and then where the token does. */
static GPtrArray *list_hosts(const SbxCapabilityRequest *request)
{
    GPtrArray *hosts = sbx_strings_new();
    JsonObject *rule = NULL;
    const char *host = NULL;
    for (guint i = 0; (rule = sbx_json_object_at(get_key(request), "inject", i)); i++)
        g_ptr_array_add(hosts, g_ascii_strdown(sbx_json_get_string(rule, "domain"), -1));
    for (guint i = 0; (host = sbx_json_string_at(get_oauth(request, NULL), "resourceHosts", i));
         i++)
        g_ptr_array_add(hosts, g_ascii_strdown(host, -1));
    return hosts;
}

static JsonObject *get_structure(const SbxCapabilityRequest *request)
{
    return sbx_json_get_object(get_oauth(request, "credentialFile"), "structure");
}

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    JsonObject *key = get_key(request);
    g_autoptr(GPtrArray) hosts = list_hosts(request);
    g_autofree char *structure = sbx_json_print_sorted(get_structure(request));
    if (!key && !get_oauth(request, NULL))
        return sbx_request_fail(request, NULL, error, "a credential needs apiKey or oauth");
    if (key && !sbx_json_get_string_or(key, "name", NULL) && sbx_json_count(key, "inject") == 0)
        return sbx_request_fail(request, "apiKey", error, "it needs name or inject");
    if (sbx_json_count(request->config, "phase") >
        (guint)(sbx_request_has_phase(request, SBX_PHASE_INSTALL) +
                sbx_request_has_phase(request, SBX_PHASE_RUNTIME)))
        return sbx_request_fail(request, "phase", error, "a phase is given twice");
    for (guint i = 0; i < hosts->len; i++) {
        SbxPattern pattern;
        if (!sbx_pattern_parse(&pattern, hosts->pdata[i], NULL) || pattern.kind == SBX_MATCH_ANY)
            return sbx_request_fail(request, NULL, error, "'%s' is not a host",
                                    (char *)hosts->pdata[i]);
    }
    return !g_regex_match_simple(ANY_PLACEHOLDER, structure, G_REGEX_RAW, 0) ||
           sbx_request_fail(request, "oauth.credentialFile.structure", error,
                            "it has an unknown placeholder");
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++)
        if (sbx_request_has_phase(request, phase))
            sbx_claim(claims, SBX_CLAIM_KEY, NULL, "the %s credential '%s'",
                      sbx_phase_get_name(phase), get_service(request));
}

static gboolean check_among(const SbxCapabilityRequest *request, const GPtrArray *requests,
                            GError **error)
{
    JsonObject *rule = NULL;
    for (guint i = 0; (rule = sbx_json_object_at(get_key(request), "inject", i)); i++) {
        const char *domain = sbx_json_get_string(rule, "domain");
        g_autofree char *key = g_strdup_printf("apiKey.inject[%u].domain", i);
        for (SbxPhase phase = 0; phase < SBX_PHASES; phase++)
            if (sbx_request_has_phase(request, phase) &&
                !sbx_requests_allow_domain(requests, phase, domain))
                return sbx_request_fail(request, key, error,
                                        "the network policy's %s allow list must name %s",
                                        sbx_phase_get_name(phase), domain);
    }
    return TRUE;
}

/* The hosts are our addition: otherwise an update could send a granted secret somewhere new. */
static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    g_autoptr(GPtrArray) hosts = list_hosts(request);
    sbx_strings_add(hosts, sbx_json_get_string(get_oauth(request, "tokenEndpoint"), "host"), NULL);
    if (sbx_request_has_phase(request, SBX_PHASE_INSTALL))
        sbx_json_add_to_set(surface, "credentialsInstall", "%s", get_service(request));
    if (sbx_request_has_phase(request, SBX_PHASE_RUNTIME))
        sbx_json_add_to_set(surface, "credentialsRuntime", "%s", get_service(request));
    for (guint i = 0; i < hosts->len; i++)
        sbx_json_add_to_set(surface, "credentialHosts", "%s %s", get_service(request),
                            (char *)hosts->pdata[i]);
}

/* The result has the form of an entry in services.json. What the kit leaves out comes from the
 * built-in service. */
static JsonObject *describe_sign_in(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    static const char *const keys[][4] = {
        {"host", "tokenEndpoint", "host", ""},
        {"path", "tokenEndpoint", "path", "/"},
        {"access", "sentinels", "accessToken", "oat-proxy-managed"},
        {"refresh", "sentinels", "refreshToken", "ort-proxy-managed"}};
    JsonObject *known = sbx_json_get_object(host->sign_ins, get_service(request));
    JsonObject *sign_in = json_object_new();
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++)
        json_object_set_string_member(
            sign_in, keys[i][0],
            sbx_json_get_string_or(get_oauth(request, keys[i][1]), keys[i][2],
                                   sbx_json_get_string_or(known, keys[i][0], keys[i][3])));
    return sign_in;
}

static const char *find_oauth_fault(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    JsonObject *fields = get_oauth(request, "responseFields");
    JsonObject *structure = get_structure(request);
    g_autoptr(JsonObject) sign_in = describe_sign_in(request, host);
    g_autofree char *wanted = sbx_json_print_sorted(sign_in);
    JsonObject *known = sbx_json_get_object(host->sign_ins, get_service(request));
    g_autofree char *built_in = known ? sbx_json_print_sorted(known) : NULL;
    if (sbx_json_get_bool(get_oauth(request, NULL), "passthrough", FALSE))
        return "passthrough would hand the real token in";
    if (sbx_json_get(host->sign_ins, get_service(request)) &&
        (!built_in || !g_str_equal(wanted, built_in)))
        return "its token endpoint or sentinels are not the built-in service's";
    if (!sbx_text_is_one_of(sbx_json_get_string_or(fields, "accessToken", "accessToken"),
                            "access_token accessToken") ||
        !sbx_text_is_one_of(sbx_json_get_string_or(fields, "refreshToken", "refreshToken"),
                            "refresh_token refreshToken"))
        return "its responseFields are not ones that we read";
    return sbx_json_mentions(structure, "{{.IDToken}}") ? "{{.IDToken}} is not supported" : NULL;
}

static JsonObject *find_sign_in(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    g_autofree char *name = g_strconcat(get_service(request), ".oauth", NULL);
    return get_oauth(request, NULL) ? sbx_json_get_object(host->secrets, name) : NULL;
}

static char *refuse(const SbxCapabilityRequest *request, const SbxKitHost *host)
{
    const char *fault = get_oauth(request, NULL) ? find_oauth_fault(request, host) : NULL;
    gboolean is_bound = (get_key(request) && sbx_json_get(host->secrets, get_service(request))) ||
                        find_sign_in(request, host);
    /* Its user signs in from inside, which needs the grant. */
    gboolean can_sign_in = request->is_optional && get_oauth(request, "tokenEndpoint");
    if (fault || is_bound || can_sign_in)
        return g_strdup(fault);
    return g_strdup_printf("no secret is stored for it; run: sbx secret set %s%s",
                           get_service(request), get_key(request) ? "" : " --oauth");
}

static void add_rule(GPtrArray *rules, JsonObject *given)
{
    const char *scheme = sbx_json_get_string_or(given, "scheme", "");
    const char *user = sbx_json_get_string_or(given, "username", NULL);
    gboolean is_bearer =
        g_ascii_strcasecmp(scheme, "bearer") == 0 || !sbx_json_get_string_or(given, "header", NULL);
    SbxHeaderRule rule = {
        .host = g_ascii_strdown(sbx_json_get_string(given, "domain"), -1),
        .header = g_ascii_strdown(sbx_json_get_string_or(given, "header", "authorization"), -1),
    };
    if (user || g_ascii_strcasecmp(scheme, "basic") == 0)
        rule.user = g_strdup(user ? user : "");
    else
        rule.format =
            g_strdup(sbx_json_get_string_or(given, "format", is_bearer ? "Bearer %s" : "%s"));
    sbx_plan_append(rules, rule);
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    SbxCredentialGrant grant = {
        .service = g_strdup(get_service(request)),
        .hosts = list_hosts(request),
        .variables = sbx_strings_new(),
        .takes_key = get_key(request) != NULL,
        .header_rules = g_ptr_array_new(),
        .oauth = get_oauth(request, NULL) ? describe_sign_in(request, host) : NULL,
    };
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++)
        grant.in_phase[phase] = sbx_request_has_phase(request, phase);
    sbx_strings_add(grant.variables, sbx_json_get_string_or(get_key(request), "name", NULL), NULL);
    JsonObject *rule = NULL;
    for (guint i = 0; (rule = sbx_json_object_at(get_key(request), "inject", i)); i++)
        add_rule(grant.header_rules, rule);
    sbx_plan_append(plan->credentials, grant);

    JsonObject *file = get_oauth(request, "credentialFile");
    if (!file || !find_sign_in(request, host) || !sbx_request_has_phase(request, SBX_PHASE_RUNTIME))
        return;
    g_autofree char *source = sbx_request_dup_source(request);
    g_autofree char *text =
        sbx_credential_file_render(file, grant.oauth, find_sign_in(request, host));
    sbx_plan_add_action(plan, SBX_STAGE_FILES, source, "write", sbx_json_get_string(file, "path"),
                        "600", "replace", text, NULL);
}

const SbxCapability sbx_credential_1 = {"credential@1", check,  claim, check_among,
                                        describe,       refuse, apply};
