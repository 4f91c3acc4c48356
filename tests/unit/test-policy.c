#include <string.h>

#include "base/text.h"
#include "policy/network-rule.h"
#include "policy/network.h"

static SbxEndpoint endpoint(const char *text)
{
    SbxEndpoint parsed;
    g_assert_true(sbx_endpoint_parse(&parsed, text, NULL));
    return parsed;
}

static SbxVerdict verdict(const char *allow, const char *deny, const char *destination,
                          const char *address, SbxAddressRole role)
{
    g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
    g_auto(GStrv) allows = sbx_text_split_list(allow);
    g_auto(GStrv) denies = sbx_text_split_list(deny);
    g_assert_true(sbx_network_policy_add(policy, SBX_ORIGIN_SANDBOX, SBX_RULE_ALLOW,
                                         (const char **)allows, NULL));
    g_assert_true(sbx_network_policy_add(policy, SBX_ORIGIN_GLOBAL, SBX_RULE_DENY,
                                         (const char **)denies, NULL));
    SbxEndpoint wanted = endpoint(destination);
    SbxEndpoint dialled = endpoint(address ? address : destination);
    return sbx_network_policy_decide(policy,
                                     &(SbxPolicyQuery){&wanted, address ? &dialled : NULL, role})
        .verdict;
}

static void test_spellings(void)
{
    static const char *const cases[][2] = {
        {"Example.COM.", "example.com"},
        {"BÜCHER.example:443", "xn--bcher-kva.example:443"},
        {"*.Example.com", "*.example.com"},
        {"**.example.com.:80", "**.example.com:80"},
        {"**:22", "**:22"},
        {"2130706433", "127.0.0.1"},
        {"0x7f.1:80", "127.0.0.1:80"},
        {"[::ffff:192.0.2.1]:1", "192.0.2.1:1"},
        {"[0:0::1]:443", "[::1]:443"},
        {"192.0.2.77/24", "192.0.2.0/24"},
        {"192.0.2.0/25:80", "192.0.2.0/25:80"},
        {"2001:DB8::1/32", "[2001:db8::/32]"},
        {"[2001:db8::/32]:443", "[2001:db8::/32]:443"},
        {"Host.Docker.Internal:80", "localhost:80"},
        {"post,get  A.test:443 //a/./%62/", "GET,POST a.test:443 /a/b"},
        {"ANY a.test /a%20b/**", "ANY a.test /a%20b/**"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (int side = 0; side < 2; side++) {
            g_autoptr(GPtrArray) rules = sbx_network_rules_normalize(cases[i][side], NULL);
            g_assert_cmpstr(rules ? rules->pdata[0] : NULL, ==, cases[i][1]);
        }
    }
}

static void test_bad_patterns(void)
{
    static const char *const cases[][2] = {
        {"::1:443", "ambiguous"},
        {"[::1", "brackets"},
        {"[a.test]", "brackets"},
        {"*", "wildcard"},
        {"a.*.test", "wildcard"},
        {"*.192.0.2.1", "wildcard"},
        {"a.test:", "port"},
        {"a.test:65536", "port"},
        {"a.test:+1", "port"},
        {"a.test/path", "path"},
        {"http://a.test", "URL"},
        {"192.0.2.0/33", "prefix"},
        {"a..test", "not a host"},
        {"a b", "not a host"},
        {"192.0.2.256", "not a host"},
        {"192.0.2.1 x", "not a host"},
        {":80", "not a host"},
        {"\xff.test", "not a host"},
        {" , ", "empty"},
        {"DELET a.test /", "not an HTTP method"},
        {"ANY,GET a.test /", "either"},
        {"GET 192.0.2.1 /", "a name"},
        {"GET a.test /a?b=c", "query"},
        {"GET a.test /a%2fb", "encoded slash"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(sbx_network_rules_normalize(cases[i][0], &error));
        g_assert_cmpstr(strstr(error->message, cases[i][1]) ? cases[i][0] : "", ==, cases[i][0]);
    }
}

static void test_matching(void)
{
    static const struct {
        const char *pattern;
        const char *destination;
        gboolean matches;
    } cases[] = {
        {"a.test", "A.test.:1", TRUE},
        {"a.test", "b.a.test:1", FALSE},
        {"a.test:443", "a.test:444", FALSE},
        {"*.a.test", "b.a.test:1", TRUE},
        {"*.a.test", "c.b.a.test:1", FALSE},
        {"*.a.test", "a.test:1", FALSE},
        {"**.a.test", "c.b.a.test:1", TRUE},
        {"**.a.test", "a.test:1", FALSE},
        {"**.a.test", "xa.test:1", FALSE},
        {"**.a.test", "b.a.test.evil:1", FALSE},
        {"**", "192.0.2.1:1", TRUE},
        {"192.0.2.0/25", "192.0.2.127:1", TRUE},
        {"192.0.2.0/25", "192.0.2.128:1", FALSE},
        {"192.0.2.1", "[::ffff:c000:201]:1", TRUE},
        {"::/0", "192.0.2.1:1", FALSE},
        {"0.0.0.0/0", "a.test:1", FALSE},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("%s on %s", cases[i].pattern, cases[i].destination);
        g_assert_cmpint(verdict(cases[i].pattern, "", cases[i].destination, NULL, 0), ==,
                        cases[i].matches ? SBX_VERDICT_ALLOWED : SBX_VERDICT_UNLISTED);
        g_assert_cmpint(verdict("**", cases[i].pattern, cases[i].destination, NULL, 0), ==,
                        cases[i].matches ? SBX_VERDICT_DENIED : SBX_VERDICT_ALLOWED);
    }
}

static void test_internal_addresses(void)
{
    static const char *const internal[] = {"127.0.0.1:80",
                                           "0.0.0.0:80",
                                           "10.1.2.3:80",
                                           "172.31.0.1:80",
                                           "192.168.0.1:80",
                                           "169.254.169.254:80",
                                           "100.64.0.1:80",
                                           "198.18.0.1:80",
                                           "224.0.0.1:80",
                                           "[::1]:80",
                                           "[::]:80",
                                           "[fe80::1]:80",
                                           "[fd00::1]:80",
                                           "[::ffff:127.0.0.1]:80",
                                           "[64:ff9b::a00:1]:80",
                                           "[2002:7f00:1::]:80"};
    for (gsize i = 0; i < G_N_ELEMENTS(internal); i++) {
        const char *address = internal[i];
        g_assert_cmpint(verdict("**", "", "a.test:80", address, 0), ==, SBX_VERDICT_INTERNAL);
        g_assert_cmpint(verdict("**", "", address, address, 0), ==, SBX_VERDICT_INTERNAL);
        g_assert_cmpint(verdict(address, "", address, address, 0), ==, SBX_VERDICT_ALLOWED);
        g_assert_cmpint(verdict(address, "", "a.test:80", address, 0), ==, SBX_VERDICT_UNLISTED);
        g_assert_cmpint(verdict("a.test", "", "a.test:80", address, SBX_ADDRESS_ROUTED), ==,
                        SBX_VERDICT_ALLOWED);
    }
    static const char *const public[] = {"192.0.2.1:80", "172.32.0.1:80", "[2001:db8::1]:80"};
    for (gsize i = 0; i < G_N_ELEMENTS(public); i++) {
        g_assert_cmpint(verdict("**", "", "a.test:80", public[i], 0), ==, SBX_VERDICT_ALLOWED);
        g_assert_cmpint(verdict("**", public[i], "a.test:80", public[i], 0), ==,
                        SBX_VERDICT_DENIED);
        g_assert_cmpint(verdict("**", "", "a.test:80", public[i], SBX_ADDRESS_OF_HOST), ==,
                        SBX_VERDICT_INTERNAL);
    }
}

static void test_host_alias(void)
{
    static const char *const aliases[] = {"localhost:80", "host.docker.internal:80",
                                          "HOST.sbx.internal.:80"};
    for (gsize i = 0; i < G_N_ELEMENTS(aliases); i++) {
        g_assert_cmpint(verdict("localhost:80", "", aliases[i], "127.0.0.1:80", 0), ==,
                        SBX_VERDICT_ALLOWED);
        g_assert_cmpint(verdict("localhost:81,**,**.internal", "", aliases[i], NULL, 0), ==,
                        SBX_VERDICT_UNLISTED);
        g_assert_cmpint(verdict("localhost", "127.0.0.0/8", aliases[i], "127.0.0.1:80", 0), ==,
                        SBX_VERDICT_DENIED);
    }
}

static void test_balanced(void)
{
    g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
    SbxEndpoint web = endpoint("github.com:443");
    SbxEndpoint shell = endpoint("github.com:22");
    SbxPolicyQuery raw = {&web, .is_opaque = TRUE};
    sbx_network_policy_add_preset(policy, "balanced");
    g_assert_cmpint(sbx_network_policy_decide(policy, &(SbxPolicyQuery){&web}).verdict, ==,
                    SBX_VERDICT_ALLOWED);
    g_assert_cmpint(sbx_network_policy_decide(policy, &raw).verdict, ==, SBX_VERDICT_OPAQUE);
    g_assert_cmpint(sbx_network_policy_decide(policy, &(SbxPolicyQuery){&shell}).verdict, ==,
                    SBX_VERDICT_UNLISTED);
    sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_ALLOW,
                           (const char *[]){"github.com", NULL}, NULL);
    g_assert_cmpint(sbx_network_policy_decide(policy, &raw).verdict, ==, SBX_VERDICT_ALLOWED);
    policy->admin_only = TRUE;
    g_assert_cmpint(
        sbx_network_policy_decide(policy, &(SbxPolicyQuery){&web, .approved = TRUE}).verdict, ==,
        SBX_VERDICT_UNLISTED);
}

static void test_paths(void)
{
    static const struct {
        const char *allow;
        const char *deny;
        const char *method;
        const char *target;
        SbxVerdict verdict;
    } cases[] = {
        {"a.test", "DELETE a.test /repos/**", "GET", "/repos/a", SBX_VERDICT_ALLOWED},
        {"a.test", "DELETE a.test /repos/**", "GET", "/repos%2fa", SBX_VERDICT_ALLOWED},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/repository", SBX_VERDICT_ALLOWED},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/repos/../a?/repos/", SBX_VERDICT_ALLOWED},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/repos", SBX_VERDICT_DENIED},
        {"a.test", "DELETE a.test /repos/**", "delete", "/../a/%2e%2E//%52EPOS/./a",
         SBX_VERDICT_DENIED},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/a%2f..%2frepos", SBX_VERDICT_AMBIGUOUS},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/%2572epos/a", SBX_VERDICT_AMBIGUOUS},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/a/..;/repos", SBX_VERDICT_AMBIGUOUS},
        {"a.test", "DELETE a.test /repos/**", "DELETE", "/%c0%afrepos", SBX_VERDICT_AMBIGUOUS},
        {"GET a.test /a/*/c", NULL, "GET", "/a/b/c/", SBX_VERDICT_ALLOWED},
        {"GET a.test /a/*/c", NULL, "GET", "/a/b/b/c", SBX_VERDICT_UNLISTED},
        {"GET a.test /a/*/c", NULL, "GET", "/A/b/c", SBX_VERDICT_UNLISTED},
        {"GET a.test /a/*/c", NULL, "HEAD", "/a/b/c", SBX_VERDICT_UNLISTED},
        {"GET a.test /a/**/c", NULL, "GET", "/a/c", SBX_VERDICT_ALLOWED},
        {"GET a.test /a/**", NULL, "GET", "/a/../b", SBX_VERDICT_UNLISTED},
        {"GET a.test /a/**", NULL, "GET", "/a/..%2fb", SBX_VERDICT_AMBIGUOUS},
        {"GET a.test /**", NULL, "GET", "/@scope%2fname", SBX_VERDICT_ALLOWED},
        {"GET a.test /**", "a.test", "GET", "/", SBX_VERDICT_DENIED},
    };
    SbxEndpoint host = endpoint("a.test:443");
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
        g_auto(SbxUrlPath) path = {0};
        g_test_message("%s %s", cases[i].method, cases[i].target);
        sbx_url_path_init(&path, cases[i].target);
        sbx_network_policy_add(policy, SBX_ORIGIN_ADMINISTRATOR, SBX_RULE_ALLOW,
                               (const char *[]){cases[i].allow, NULL}, NULL);
        sbx_network_policy_add(policy, SBX_ORIGIN_KIT, SBX_RULE_DENY,
                               (const char *[]){cases[i].deny, NULL}, NULL);
        SbxPolicyQuery query = {&host, .method = cases[i].method, .path = &path};
        g_assert_cmpint(sbx_network_policy_decide(policy, &query).verdict, ==, cases[i].verdict);
    }
}

#define PICK(random, list, count) ((list)[g_rand_int_range(random, 0, count)])

/* The first four of each list can also be asked about. */
static const char *const some_hosts[] = {"a.test",    "b.a.test",     "localhost",
                                         "192.0.2.1", "*.a.test",     "**.test",
                                         "**",        "192.0.2.0/24", "10.0.0.0/8"};
static const char *const some_methods[] = {"GET", "DELETE", "GET", "PUT", "ANY", "GET,PUT"};

static void add_random_rule(SbxNetworkPolicy *policy, GRand *random, SbxRuleEffect effect)
{
    static const char *const ports[] = {":80", ":443", "", ""};
    static const char *const globs[] = {"/**", "/a/**", "/a/*", "/b"};
    const char *host = PICK(random, some_hosts, G_N_ELEMENTS(some_hosts));
    g_autofree char *pattern = g_strconcat(host, PICK(random, ports, 4), NULL);
    const char *method = PICK(random, some_methods, G_N_ELEMENTS(some_methods));
    g_autofree char *http = g_strjoin(" ", method, pattern, PICK(random, globs, 4), NULL);
    gboolean is_http = !g_ascii_isdigit(*host) && g_rand_boolean(random);
    SbxOrigin origin = (SbxOrigin)g_rand_int_range(random, 0, SBX_ORIGIN_PRESET + 1);
    g_assert_true(sbx_network_policy_add(policy, origin, effect,
                                         (const char *[]){is_http ? http : pattern, NULL}, NULL));
    g_array_index(policy->rules, SbxScopedRule, policy->rules->len - 1).web_only =
        origin == SBX_ORIGIN_PRESET;
}

static void shuffle(GArray *rules, GRand *random)
{
    for (guint i = rules->len; i > 1; i--) {
        SbxScopedRule *last = &g_array_index(rules, SbxScopedRule, i - 1);
        SbxScopedRule *other =
            &g_array_index(rules, SbxScopedRule, g_rand_int_range(random, 0, (gint32)i));
        SbxScopedRule kept = *last;
        *last = *other;
        *other = kept;
    }
}

static char *put_in_words(const SbxNetworkPolicy *policy, const SbxPolicyQuery *query)
{
    SbxDecision decision = sbx_network_policy_decide(policy, query);
    g_autofree char *reason = sbx_decision_explain(policy, query, decision);
    return g_strdup_printf("%d %d %d %s", decision.verdict, decision.inspect, decision.web_only,
                           reason);
}

static SbxVerdict try_order_and_deny(SbxNetworkPolicy *policy, const SbxPolicyQuery *query,
                                     GRand *random)
{
    SbxDecision before = sbx_network_policy_decide(policy, query);
    g_autofree char *in_order = put_in_words(policy, query);
    shuffle(policy->rules, random);
    g_autofree char *shuffled = put_in_words(policy, query);
    g_assert_cmpstr(in_order, ==, shuffled);
    add_random_rule(policy, random, SBX_RULE_DENY);
    SbxDecision after = sbx_network_policy_decide(policy, query);
    if (after.verdict == SBX_VERDICT_ALLOWED) {
        g_assert_cmpint(before.verdict, ==, SBX_VERDICT_ALLOWED);
        g_assert_cmpint(after.inspect, >=, before.inspect);
        g_assert_cmpint(after.web_only, >=, before.web_only);
    }
    return before.verdict;
}

static void test_order_and_denies(void)
{
    static const char *const targets[] = {"/a/b", "/b", "/A//b/../c/d", "/a%2fb"};
    static const char *const addresses[] = {"192.0.2.1:443", "10.0.0.1:443"};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    guint seen[SBX_VERDICT_AMBIGUOUS + 1] = {0};
    for (int round = 0; round < 20000; round++) {
        g_autoptr(SbxNetworkPolicy) policy = sbx_network_policy_new();
        policy->admin_only = round % 10 == 0;
        for (int count = g_rand_int_range(random, 0, 10); count > 0; count--)
            add_random_rule(policy, random, count % 4 ? SBX_RULE_ALLOW : SBX_RULE_DENY);
        SbxEndpoint destination = endpoint(PICK(random, some_hosts, 4));
        SbxEndpoint address = endpoint(PICK(random, addresses, 2));
        destination.port = address.port = g_rand_boolean(random) ? 80 : 443;
        g_auto(SbxUrlPath) path = {0};
        sbx_url_path_init(&path, PICK(random, targets, 4));
        SbxPolicyQuery query = {&destination,
                                round % 3 ? NULL : &address,
                                .approved = round % 7 == 0,
                                .is_opaque = round % 4 == 1,
                                .method = round % 2 ? NULL : PICK(random, some_methods, 4),
                                .path = round % 2 ? NULL : &path};
        seen[try_order_and_deny(policy, &query, random)]++;
    }
    for (gsize i = 0; i < G_N_ELEMENTS(seen); i++)
        g_assert_cmpuint(seen[i], >, 50);
}

static void test_routes(void)
{
    g_autoptr(GArray) connect_to =
        sbx_connect_to_parse("A.test:443 = [::1]:8443, b.test:1=127.1:2", NULL);
    SbxEndpoint routed = endpoint("a.test:443");
    SbxEndpoint other_port = endpoint("a.test:80");
    g_autofree char *target = sbx_endpoint_print(sbx_connect_to_find(connect_to, &routed));
    g_assert_cmpstr(target, ==, "[::1]:8443");
    g_assert_null(sbx_connect_to_find(connect_to, &other_port));
    g_assert_null(sbx_connect_to_parse("a.test=127.0.0.1:1", NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/policy/spellings", test_spellings);
    g_test_add_func("/policy/bad-patterns", test_bad_patterns);
    g_test_add_func("/policy/matching", test_matching);
    g_test_add_func("/policy/internal-addresses", test_internal_addresses);
    g_test_add_func("/policy/order-and-denies", test_order_and_denies);
    g_test_add_func("/policy/host-alias", test_host_alias);
    g_test_add_func("/policy/balanced", test_balanced);
    g_test_add_func("/policy/paths", test_paths);
    g_test_add_func("/policy/routes", test_routes);
    return g_test_run();
}
