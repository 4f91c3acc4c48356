#include "workspace/branch-sync.h"

static SbxHostAction decide_for_host(const SbxBranchState *state)
{
    if (!*state->sandbox || g_str_equal(state->sandbox, state->base))
        return SBX_ON_HOST_NOTHING;
    gboolean host_can_follow =
        g_str_equal(state->host, state->base) || state->sandbox_contains_host;
    if (host_can_follow && !state->host_has_switched)
        return SBX_ON_HOST_MOVE;
    return state->host_contains_sandbox ? SBX_ON_HOST_NOTHING : SBX_ON_HOST_PARK;
}

SbxBranchDecision sbx_branch_decide(const SbxBranchState *state)
{
    SbxBranchDecision decision = {.on_host = decide_for_host(state), .tip = ""};
    if (state->host_has_switched) {
        decision.inside = SBX_INSIDE_SWITCH;
        decision.tip = state->new_tip;
    } else if (decision.on_host == SBX_ON_HOST_MOVE) {
        decision.tip = state->sandbox;
    } else if (decision.on_host == SBX_ON_HOST_NOTHING) {
        decision.tip = state->host;
        if (*state->host && !g_str_equal(state->host, state->sandbox))
            decision.inside = SBX_INSIDE_MOVE;
    }
    return decision;
}
