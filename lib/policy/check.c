#include "policy/check.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/policy.h"

enum {
    TARGET_MAX = 65536
};

static gboolean read_target(SbxCheck *check, const char *target, GError **error)
{
    const char *scheme = g_uri_peek_scheme(target);
    const char *start = strstr(target, "://");
    gboolean is_url = scheme && start == target + strlen(scheme);
    if (is_url && !sbx_text_is_one_of(scheme, "http https"))
        return sbx_fail(error, SBX_ERROR_INVALID, "give an http(s) URL or HOST:PORT, not '%s'",
                        target);
    start = is_url ? start + strlen("://") : target;
    const char *rest = start + strcspn(start, "/?#");
    g_autofree char *authority = g_strndup(start, (gsize)(rest - start));
    const char *at = strrchr(authority, '@');
    if (!sbx_endpoint_parse(&check->destination, at ? at + 1 : authority, error))
        return FALSE;
    if (!check->destination.port)
        check->destination.port = is_url && g_str_equal(scheme, "http") ? 80 : 443;
    g_autofree char *path =
        g_strdup_printf("%s%.*s", *rest == '/' ? "" : "/", (int)strcspn(rest, "?#"), rest);
    sbx_url_path_init(&check->path, path);
    return TRUE;
}

gboolean sbx_check_init(SbxCheck *check, const char *method, const char *target, GError **error)
{
    if (!sbx_check_given(target, "the target", error))
        return FALSE;
    if (strlen(target) > TARGET_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "the target is over the limit of 64 KiB");
    if (method && !g_regex_match_simple("^[A-Za-z-]{1,32}\\z", method, G_REGEX_RAW, 0))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is not one HTTP method", method);
    if (!read_target(check, target, error))
        return FALSE;
    check->method = method ? g_ascii_strup(method, -1) : NULL;
    check->query = (SbxPolicyQuery){&check->destination, .method = check->method,
                                    .path = method ? &check->path : NULL};
    return TRUE;
}

void sbx_check_clear(SbxCheck *check)
{
    g_free(check->method);
    sbx_url_path_clear(&check->path);
}

void sbx_check_set_address(SbxCheck *check, const SbxAddress *address, SbxAddressRole role)
{
    sbx_endpoint_init_address(&check->address, address, check->destination.port);
    check->query.address = &check->address;
    check->query.role = role;
}

gboolean sbx_check_passes(const SbxCheck *check, const SbxNetworkPolicy *policy)
{
    return sbx_network_policy_decide(policy, &check->query).verdict == SBX_VERDICT_ALLOWED;
}

JsonObject *sbx_check_describe(const SbxCheck *check, const SbxNetworkPolicy *policy, gboolean asks,
                               const char *sandbox)
{
    const SbxPolicyQuery *query = &check->query;
    SbxDecision decision = sbx_network_policy_decide(policy, query);
    gboolean allowed = decision.verdict == SBX_VERDICT_ALLOWED;
    const SbxScopedRule *rule = decision.rule;
    g_autofree char *host = sbx_endpoint_print(&check->destination);
    g_autofree char *reason = sbx_decision_explain(policy, query, decision);
    g_autofree char *id = rule ? sbx_scoped_rule_dup_id(rule) : NULL;
    g_autofree char *advice = sbx_decision_advise(policy, query, decision, sandbox);
    g_autofree char *fix = advice ? g_strconcat("sbx ", advice, NULL) : NULL;
    g_autofree char *path = check->method ? g_utf8_make_valid(check->path.decoded, -1) : NULL;
    JsonObject *object = json_object_new();
    json_object_set_string_member(object, "decision",
                                  allowed                                          ? "allow"
                                  : asks && sbx_decision_is_open(policy, decision) ? "ask"
                                                                                   : "deny");
    json_object_set_boolean_member(object, "allowed", allowed);
    json_object_set_string_member(object, "host", host);
    json_object_set_string_member(object, "address", query->address ? check->address.host : NULL);
    json_object_set_string_member(object, "method", check->method);
    json_object_set_string_member(object, "path", path);
    json_object_set_string_member(object, "reason", reason);
    json_object_set_string_member(object, "rule", rule ? rule->match.text : NULL);
    json_object_set_string_member(object, "id", id);
    json_object_set_string_member(object, "source",
                                  rule ? sbx_origin_get_name(rule->origin) : NULL);
    json_object_set_boolean_member(object, "web_only", decision.web_only);
    json_object_set_boolean_member(object, "inspected", decision.inspect);
    json_object_set_string_member(object, "fix", fix);
    return object;
}

static SbxNetworkPolicy *gather(const SbxPolicy *policy)
{
    g_autoptr(GPtrArray) rules = sbx_policy_merge(policy);
    SbxNetworkPolicy *network = sbx_network_policy_new();
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        gboolean allows = rule->kind == SBX_POLICY_ALLOW_NETWORK;
        if (!rule->ignored && (allows || rule->kind == SBX_POLICY_DENY_NETWORK))
            sbx_network_policy_add(network, SBX_ORIGIN_SANDBOX,
                                   allows ? SBX_RULE_ALLOW : SBX_RULE_DENY,
                                   (const char *[]){rule->value, NULL}, NULL);
    }
    return network;
}

char *sbx_policy_check_network(const SbxPolicy *policy, const char *method, const char *target,
                               const char *address, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_auto(SbxCheck) check = {0};
    if (!sbx_check_init(&check, method, target, error))
        return NULL;
    SbxAddress given = check.destination.address;
    if (address && !sbx_address_parse(address, &given)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "'%s' is not an address", address);
        return NULL;
    }
    if (address || check.destination.is_address)
        sbx_check_set_address(&check,
                              check.destination.is_address ? &check.destination.address : &given,
                              SBX_ADDRESS_PLAIN);
    g_autoptr(SbxNetworkPolicy) network = gather(policy);
    g_autoptr(JsonObject) answer = sbx_check_describe(&check, network, FALSE, NULL);
    json_object_set_null_member(answer, "fix");
    return sbx_json_print_object(answer);
}
