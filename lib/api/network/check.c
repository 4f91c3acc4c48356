/* Asks what the proxy would ask, in the same order: of the name, and then of each address. */
#include "api/network/check.h"

#include <sandbox/network.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "client/handle.h"
#include "ipc/child.h"
#include "net/dial.h"
#include "net/route.h"
#include "policy/check.h"
#include "state/egress.h"

static gboolean try_address(SbxCheck *check, const SbxNetworkPolicy *policy, const SbxRoute *route,
                            const SbxAddress *address)
{
    sbx_check_set_address(check, address, sbx_address_get_role(address, route->role));
    check->address.port = route->target.port;
    return sbx_check_passes(check, policy);
}

/* A program does the lookup, since the C library's own can be neither cancelled nor timed. */
static GPtrArray *look_up(const char *name, SbxWait wait, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("getent", "libc-bin", error);
    if (!launch)
        return NULL;
    sbx_strings_add(launch->argv, "--no-idn", "ahosts", name, NULL);
    GPtrArray *lines = sbx_launch_read_lines(launch, "the lookup", wait, NULL);
    if (!lines && !sbx_wait_check(wait, error)) {
        sbx_error_add_prefix(error, "looking up %s", name);
        return NULL;
    }
    return lines ? lines : sbx_strings_new();
}

/* Leaves the first address that passes in the check, or else the last. `note` may get a remark. */
static gboolean follow(SbxCheck *check, const SbxNetworkPolicy *policy, const SbxSettings *settings,
                       SbxCancel *cancel, const char **note, GError **error)
{
    g_autoptr(GArray) connect_to =
        sbx_connect_to_parse(sbx_settings_get(settings, SBX_SETTING_CONNECT_TO), NULL);
    SbxRoute route;
    if (!sbx_route_choose(&route, settings, connect_to, &check->destination, error))
        return FALSE;
    g_clear_pointer(&route.upstream, sbx_upstream_proxy_free);
    if (route.target.is_address) {
        try_address(check, policy, &route, &route.target.address);
        return TRUE;
    }
    if (!route.sees_address) {
        *note = "the upstream proxy looks the name up";
        return TRUE;
    }
    g_autoptr(GPtrArray) lines = look_up(
        route.target.host, sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel), error);
    for (guint i = 0; lines && i < lines->len; i++) {
        g_autofree char *first = g_strndup(lines->pdata[i], strcspn(lines->pdata[i], " %"));
        SbxAddress address;
        if (sbx_address_parse(first, &address) && try_address(check, policy, &route, &address))
            break;
    }
    *note = check->query.address ? NULL : "the name does not resolve on the host";
    return lines != NULL;
}

/* Returns the rules of that scope, and leaves in `check` the query that decides. */
static SbxNetworkPolicy *run_check(SbxCheck *check, SbxClient *client, const SbxSandbox *scope,
                                   gboolean *asks, const char **note, SbxCancel *cancel,
                                   GError **error)
{
    g_autoptr(SbxRecord) record = scope ? sbx_sandbox_load_record(scope, error) : NULL;
    if (scope && !record)
        return NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(client->paths, error);
    if (!settings)
        return NULL;
    SbxEgress egress = sbx_egress_of_record(record, SBX_PHASE_RUNTIME);
    g_autoptr(SbxNetworkPolicy) policy = sbx_egress_build_policy(egress, client->paths, error);
    if (!policy)
        return NULL;
    if (sbx_check_passes(check, policy) && !follow(check, policy, settings, cancel, note, error))
        return NULL;
    *asks = sbx_egress_asks(egress, settings);
    return g_steal_pointer(&policy);
}

gboolean sbx_network_check_not_denied(const SbxSandbox *sandbox, const char *method,
                                      const char *url, GError **error)
{
    g_auto(SbxCheck) check = {0};
    gboolean asks;
    const char *note;
    g_autoptr(SbxNetworkPolicy) policy = NULL;
    if (sbx_check_init(&check, method, url, NULL))
        policy = run_check(&check, sandbox->client, sandbox, &asks, &note, NULL, NULL);
    if (!policy)
        return sbx_fail(error, SBX_ERROR_REFUSED, "the network rules cannot be applied to its URL");
    SbxDecision decision = sbx_network_policy_decide(policy, &check.query);
    if (decision.rule && decision.verdict != SBX_VERDICT_ALLOWED)
        return sbx_fail(error, SBX_ERROR_REFUSED, "the network rule '%s' blocks it",
                        decision.rule->match.text);
    return TRUE;
}

char *sbx_network_check(SbxClient *client, SbxSandbox *scope, const char *method,
                        const char *target, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_auto(SbxCheck) check = {0};
    if (!sbx_check_init(&check, method, target, error))
        return NULL;
    gboolean asks;
    const char *note = NULL;
    g_autoptr(SbxNetworkPolicy) policy =
        run_check(&check, client, scope, &asks, &note, cancel, error);
    if (!policy)
        return NULL;
    g_autoptr(JsonObject) answer =
        sbx_check_describe(&check, policy, asks, scope ? scope->name : NULL);
    json_object_set_string_member(answer, "note", note);
    return sbx_json_print_object(answer);
}
