/* Decides how a branch is brought in step between the host and a sandbox. No I/O.
 *
 * Both sides have their own copy of the branch, and `base` is the commit at which they last agreed.
 * The side that alone has moved wins, even if it rewrote history. If both have moved, the side that
 * contains the other wins. Otherwise neither moves, and the sandbox's commit is parked under
 * another ref on the host. So no sync makes a commit of the other side unreachable. */
#pragma once

#include <glib.h>

/* A commit is its ID, or "" where the branch does not exist. */
typedef struct {
    const char *base;
    const char *host;
    const char *sandbox;
    gboolean sandbox_contains_host;
    gboolean host_contains_sandbox;
    /* The host has checked out another branch since the last sync. The commits above are those of
     * the earlier branch, and this is the tip of the new one. */
    gboolean host_has_switched;
    const char *new_tip;
} SbxBranchState;

typedef enum {
    SBX_ON_HOST_NOTHING,
    SBX_ON_HOST_MOVE, /* The host's branch moves to the sandbox's commit. */
    SBX_ON_HOST_PARK,
} SbxHostAction;

typedef enum {
    SBX_INSIDE_NOTHING,
    SBX_INSIDE_MOVE,   /* The sandbox's branch moves to `tip`, unless it has moved meanwhile. */
    SBX_INSIDE_SWITCH, /* The sandbox checks out the host's new branch, at `tip`. */
} SbxInsideAction;

typedef struct {
    SbxHostAction on_host;
    SbxInsideAction inside;
    const char *tip; /* the commit at which both sides agree afterwards, or "" */
} SbxBranchDecision;

/* The decision borrows from the state. */
SbxBranchDecision sbx_branch_decide(const SbxBranchState *state);
