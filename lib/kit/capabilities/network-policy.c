#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

enum {
    RULES_MAX = 2000
};

typedef gboolean (*EntryFunc)(SbxPhase phase, const char *list, const char *host, JsonObject *entry,
                              void *data);

/* `entry` is NULL unless it has methods. Stops at the first FALSE. */
static gboolean visit_list(JsonObject *config, SbxPhase phase, const char *list, EntryFunc visit,
                           void *data)
{
    JsonObject *rules = sbx_json_get_object(config, sbx_phase_get_name(phase));
    for (guint i = 0; i < sbx_json_count(rules, list); i++) {
        JsonObject *entry = sbx_json_object_at(rules, list, i);
        gboolean is_bounded = sbx_json_get(entry, "methods") || sbx_json_get(entry, "paths");
        for (guint j = 0; j < (entry ? sbx_json_count(entry, "hosts") : 1); j++) {
            g_autofree char *host = g_ascii_strdown(entry ? sbx_json_string_at(entry, "hosts", j)
                                                          : sbx_json_string_at(rules, list, i),
                                                    -1);
            if (!visit(phase, list, host, is_bounded ? entry : NULL, data))
                return FALSE;
        }
    }
    return TRUE;
}

static gboolean visit_all(JsonObject *config, EntryFunc visit, void *data)
{
    for (SbxPhase phase = 0; phase < SBX_PHASES; phase++)
        if (!visit_list(config, phase, "allow", visit, data) ||
            !visit_list(config, phase, "deny", visit, data))
            return FALSE;
    return TRUE;
}

static const char *get_path(JsonObject *entry, guint index)
{
    return index == 0 && !sbx_json_get(entry, "paths") ? SBX_ANY_PATH
                                                       : sbx_json_string_at(entry, "paths", index);
}

/* Translates an entry into our own rule syntax. */
static GPtrArray *write_rules(const char *host, JsonObject *entry)
{
    GPtrArray *rules = sbx_strings_new();
    g_autoptr(GPtrArray) methods = sbx_json_dup_strings(entry, "methods");
    g_autofree char *joined = methods ? g_strjoinv(",", (char **)methods->pdata) : NULL;
    g_autofree char *pattern =
        g_strconcat(sbx_text_matches(host, "\\*(:.*)?") ? "*" : "", host, NULL);
    if (!entry)
        sbx_strings_add(rules, pattern, NULL);
    for (guint i = 0; joined && get_path(entry, i); i++)
        sbx_strings_add_printf(rules, "%s %s %s", joined, pattern, get_path(entry, i));
    return rules;
}

typedef struct {
    const SbxCapabilityRequest *request;
    GError **error;
    guint count;
} Check;

static gboolean check_entry(SbxPhase phase, const char *list, const char *host, JsonObject *entry,
                            void *data)
{
    Check *check = data;
    g_autofree char *key = sbx_path_of_member(sbx_phase_get_name(phase), list);
    guint methods = sbx_json_count(entry, "methods");
    check->count += MAX(methods, 1) * MAX(sbx_json_count(entry, "paths"), 1);
    const char *fault =
        check->count > RULES_MAX ? "it is over the limit of 2,000 rules"
        : entry && methods == 0  ? "paths needs methods"
        : methods > 1 && sbx_json_lists(entry, "methods", "ANY") ? "ANY stands alone"
        : entry && *list == 'a' && strchr(host, '*') ? "an allow with methods takes no wildcard"
        : strpbrk(host, ", \t\n")                    ? "it is not one host"
                                                     : NULL;
    g_autoptr(GPtrArray) rules = fault ? sbx_strings_new() : write_rules(host, entry);
    g_autoptr(GError) cause = NULL;
    for (guint i = 0; !cause && i < rules->len; i++) {
        g_auto(SbxNetworkRule) rule = {0};
        sbx_network_rule_parse(&rule, rules->pdata[i], &cause);
    }
    return (!fault && !cause) || sbx_request_fail(check->request, key, check->error, "'%s': %s",
                                                  host, fault ? fault : cause->message);
}

static gboolean check(const SbxCapabilityRequest *request, GError **error)
{
    return visit_all(request->config, check_entry, &(Check){request, error});
}

static void claim(const SbxCapabilityRequest *request, SbxClaims *claims)
{
    sbx_claim(claims, SBX_CLAIM_KEY, "", "a network policy");
}

static gboolean describe_entry(SbxPhase phase, const char *list, const char *host,
                               JsonObject *entry, void *surface)
{
    const char *phase_word = phase == SBX_PHASE_INSTALL ? "Install" : "Runtime";
    const char *list_word = *list == 'a' ? "Allow" : "Deny";
    g_autofree char *hosts = g_strconcat("network", phase_word, list_word, NULL);
    g_autofree char *requests = g_strconcat("network", phase_word, "HTTP", list_word, NULL);
    if (!entry)
        sbx_json_add_to_set(surface, hosts, "%s", host);
    for (guint i = 0; i < MAX(sbx_json_count(entry, "methods"), 1); i++)
        for (guint j = 0; get_path(entry, j); j++)
            sbx_json_add_to_set(surface, requests, "%s %s%s",
                                entry ? sbx_json_string_at(entry, "methods", i) : SBX_ANY_METHOD,
                                host, get_path(entry, j));
    return TRUE;
}

static void describe(const SbxCapabilityRequest *request, JsonObject *surface)
{
    visit_all(request->config, describe_entry, surface);
}

static gboolean apply_entry(SbxPhase phase, const char *list, const char *host, JsonObject *entry,
                            void *data)
{
    SbxNetworkGrant **grant = &((SbxPlan *)data)->network[phase];
    if (!*grant) {
        *grant = g_new(SbxNetworkGrant, 1);
        **grant = (SbxNetworkGrant){.allow = sbx_strings_new(), .deny = sbx_strings_new()};
    }
    g_autoptr(GPtrArray) rules = write_rules(host, entry);
    for (guint i = 0; i < rules->len; i++)
        sbx_strings_add_sorted(g_str_equal(list, "allow") ? (*grant)->allow : (*grant)->deny,
                               rules->pdata[i]);
    return TRUE;
}

static void apply(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan)
{
    visit_all(request->config, apply_entry, plan);
}

static gboolean differs(SbxPhase phase, const char *list, const char *host, JsonObject *entry,
                        void *domain)
{
    g_autofree char *name = g_strndup(host, strcspn(host, ":"));
    return !sbx_text_is_one_of(name, "* **") && !g_str_equal(name, domain);
}

gboolean sbx_requests_allow_domain(const GPtrArray *requests, SbxPhase phase, const char *domain)
{
    g_autofree char *name = g_ascii_strdown(domain, (gssize)strcspn(domain, ":"));
    for (guint i = 0; i < requests->len; i++) {
        const SbxCapabilityRequest *request = requests->pdata[i];
        if (sbx_request_is(request, "network-policy@") &&
            !visit_list(request->config, phase, "allow", differs, name))
            return TRUE;
    }
    return FALSE;
}

const SbxCapability sbx_network_policy_1 = {"network-policy@1", check, claim, NULL,
                                            describe,           NULL,  apply};
const SbxCapability sbx_network_policy_2 = {"network-policy@2", check, claim, NULL,
                                            describe,           NULL,  apply};
