#include <string.h>

#include "base/text.h"
#include "state/egress.h"

static SbxPlan *load(const char *text, GError **error)
{
    g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
    g_autoptr(JsonObject) stored = sbx_json_parse(json, NULL);
    return sbx_plan_load(stored, error);
}

static JsonObject *read_golden(void)
{
    return sbx_json_read(g_test_get_filename(G_TEST_DIST, "golden", "plan.json", NULL), NULL);
}

static void test_every_key_survives(void)
{
    g_autoptr(JsonObject) stored = read_golden();
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxPlan) plan = sbx_plan_load(stored, &error);
    g_assert_no_error(error);
    g_autoptr(JsonObject) saved = sbx_plan_save(plan);
    g_autofree char *before = sbx_json_print_sorted(stored);
    g_autofree char *after = sbx_json_print_sorted(saved);
    g_assert_cmpstr(after, ==, before);

    g_assert_true(plan->is_restricted);
    g_assert_cmpstr(plan->network[SBX_PHASE_RUNTIME]->deny->pdata[0], ==, "c.test");
    g_assert_nonnull(sbx_plan_find_grant(plan, "github", SBX_PHASE_INSTALL));
    g_assert_null(sbx_plan_find_grant(plan, "github", SBX_PHASE_RUNTIME));
    g_assert_cmpint(((SbxHostPort *)sbx_plan_find(plan->host_ports, "5432"))->host, ==, 15432);
}

static void test_a_fault_is_named(void)
{
    static const char *const faults[][2] = {
        {"{'restrictd': true}", "\"restrictd\" is unknown"},
        {"{'restricted': 'yes'}", "\"restricted\""},
        {"{'network': {'later': {}}}", "\"later\" is unknown"},
        {"{'network': {'runtime': {'deny': 'c.test'}}}", "\"deny\""},
        {"{'ssh_agent': {'runtime': {'sing': ['git']}}}", "\"sing\" is unknown"},
        {"{'withheld': [1]}", "\"withheld\""},
        {"{'docker': ''}", "\"docker\""},
        {"{'install': [{'source': 'kit'}]}", "\"argv\" is missing"},
        {"{'install': ['make']}", "\"install\""},
        {"{'volumes': []}", "\"volumes\""},
        {"{'skill_paths': {'/skills': true}}", "\"skill_paths\""},
        {"{'flush': []}", "\"flush\" is unknown"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(faults); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(load(faults[i][0], &error));
        g_assert_nonnull(strstr(error->message, faults[i][1]));
    }
}

static void test_ssh_bounds(void)
{
    g_autoptr(JsonObject) stored = read_golden();
    g_autoptr(SbxPlan) plan = sbx_plan_load(stored, NULL);
    g_autoptr(SbxPaths) paths = sbx_paths_new("/nonexistent", "/nonexistent", NULL);
    g_autoptr(SbxSettings) settings = sbx_settings_load(paths, NULL);
    g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
    g_autoptr(SbxOptions) options = sbx_options_new(SBX_SANDBOX_VM, "./kit");
    SbxEgress installing = {options, plan, SBX_PHASE_INSTALL};
    SbxEgress running = {options, plan, SBX_PHASE_RUNTIME};

    g_assert_true(sbx_egress_get_ssh_bounds(installing, settings).is_unrestricted);
    SbxSshGrant bounds = sbx_egress_get_ssh_bounds(running, settings);
    g_assert_false(bounds.is_unrestricted);
    g_assert_cmpstr(bounds.logins->pdata[0], ==, "git@b.test");
    g_assert_true(sbx_egress_forwards_ssh_agent(running, settings, policy));

    /* The user's own bounds replace the kit's, and the user's refusal beats every grant. */
    sbx_strings_add(options->ssh_namespaces, "file", NULL);
    g_assert_cmpuint(sbx_egress_get_ssh_bounds(running, settings).logins->len, ==, 0);
    options->ssh_agent = SBX_SSH_AGENT_OFF;
    g_assert_false(sbx_egress_forwards_ssh_agent(installing, settings, policy));
    g_assert_false(sbx_egress_forwards_ssh_agent(running, settings, policy));

    g_autoptr(SbxPlan) without_grant = load("{'restricted': true}", NULL);
    g_autoptr(SbxOptions) plain = sbx_options_new(SBX_SANDBOX_VM, "./kit");
    g_assert_false(sbx_egress_forwards_ssh_agent(
        (SbxEgress){plain, without_grant, SBX_PHASE_RUNTIME}, settings, policy));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/plan/every-key-survives", test_every_key_survives);
    g_test_add_func("/plan/a-fault-is-named", test_a_fault_is_named);
    g_test_add_func("/plan/ssh-bounds", test_ssh_bounds);
    return g_test_run();
}
