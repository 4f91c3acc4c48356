#include "workspace/branch-sync.h"

/* A history of two lines from one root: "a" is before "ab", and "ac" is beside that. */
static gboolean contains(const char *commit, const char *other)
{
    return *commit && *other && g_str_has_prefix(commit, other);
}

static SbxBranchState describe(const char *base, const char *host, const char *sandbox)
{
    return (SbxBranchState){.base = base,
                            .host = host,
                            .sandbox = sandbox,
                            .sandbox_contains_host = contains(sandbox, host),
                            .host_contains_sandbox = contains(host, sandbox),
                            .new_tip = host};
}

static void test_cases(void)
{
    static const struct {
        const char *base;
        const char *host;
        const char *sandbox;
        SbxBranchDecision expected;
    } cases[] = {
        {"a", "a", "a", {SBX_ON_HOST_NOTHING, SBX_INSIDE_NOTHING, "a"}},
        /* One side has committed. */
        {"a", "a", "ab", {SBX_ON_HOST_MOVE, SBX_INSIDE_NOTHING, "ab"}},
        {"a", "ab", "a", {SBX_ON_HOST_NOTHING, SBX_INSIDE_MOVE, "ab"}},
        /* One side has amended or reset. */
        {"ab", "ab", "ac", {SBX_ON_HOST_MOVE, SBX_INSIDE_NOTHING, "ac"}},
        {"ab", "ab", "a", {SBX_ON_HOST_MOVE, SBX_INSIDE_NOTHING, "a"}},
        {"ab", "ac", "ab", {SBX_ON_HOST_NOTHING, SBX_INSIDE_MOVE, "ac"}},
        /* Both have moved. */
        {"a", "ab", "abb", {SBX_ON_HOST_MOVE, SBX_INSIDE_NOTHING, "abb"}},
        {"a", "abb", "ab", {SBX_ON_HOST_NOTHING, SBX_INSIDE_MOVE, "abb"}},
        {"a", "ab", "ac", {SBX_ON_HOST_PARK, SBX_INSIDE_NOTHING, ""}},
        /* One side has deleted the branch. */
        {"a", "a", "", {SBX_ON_HOST_NOTHING, SBX_INSIDE_MOVE, "a"}},
        {"a", "", "a", {SBX_ON_HOST_NOTHING, SBX_INSIDE_NOTHING, ""}},
        {"a", "", "ab", {SBX_ON_HOST_PARK, SBX_INSIDE_NOTHING, ""}},
        /* The sandbox has made the branch's first commit. */
        {"", "", "a", {SBX_ON_HOST_MOVE, SBX_INSIDE_NOTHING, "a"}},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        SbxBranchState state = describe(cases[i].base, cases[i].host, cases[i].sandbox);
        SbxBranchDecision decision = sbx_branch_decide(&state);
        g_test_message("case %zu", i);
        g_assert_cmpint(decision.on_host, ==, cases[i].expected.on_host);
        g_assert_cmpint(decision.inside, ==, cases[i].expected.inside);
        g_assert_cmpstr(decision.tip, ==, cases[i].expected.tip);
    }
}

static void check_nothing_is_lost(const SbxBranchState *state)
{
    SbxBranchDecision decision = sbx_branch_decide(state);
    gboolean host_has_news = *state->host && !g_str_equal(state->host, state->base);
    gboolean sandbox_has_news = *state->sandbox && !g_str_equal(state->sandbox, state->base);
    const char *on_host = decision.on_host == SBX_ON_HOST_MOVE ? state->sandbox : state->host;
    if (host_has_news)
        g_assert_true(contains(on_host, state->host));
    if (sandbox_has_news)
        g_assert_true(decision.on_host == SBX_ON_HOST_PARK || contains(on_host, state->sandbox));
    if (state->host_has_switched) {
        g_assert_cmpint(decision.on_host, !=, SBX_ON_HOST_MOVE);
        g_assert_cmpint(decision.inside, ==, SBX_INSIDE_SWITCH);
        g_assert_cmpstr(decision.tip, ==, state->new_tip);
    }
}

static void test_nothing_is_lost(void)
{
    static const char *const commits[] = {"", "a", "ab", "abb", "ac", "z"};
    const gsize count = G_N_ELEMENTS(commits);
    for (gsize i = 0; i < count * count * count; i++) {
        SbxBranchState state =
            describe(commits[i % count], commits[i / count % count], commits[i / count / count]);
        check_nothing_is_lost(&state);
        state.host_has_switched = TRUE;
        state.new_tip = "ad";
        check_nothing_is_lost(&state);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/branch-sync/cases", test_cases);
    g_test_add_func("/branch-sync/nothing-is-lost", test_nothing_is_lost);
    return g_test_run();
}
