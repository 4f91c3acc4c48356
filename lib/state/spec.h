#pragma once

#include <sandbox/agent.h>
#include <sandbox/kit.h>
#include <sandbox/spec.h>

#include "config/settings.h"
#include "policy/scopes.h"
#include "vm/domain.h"
#include "workspace/scan.h"

typedef enum {
    SBX_SSH_AGENT_ON = 1,
    SBX_SSH_AGENT_OFF,
} SbxSshAgentChoice;

/* 0 and NULL mean unset. */
struct SbxSpec {
    char *agent;
    char *name;
    SbxIsolation isolation;
    gboolean wraps;
    guint cpus;
    gboolean has_default_cpus; /* nobody chose their number */
    guint64 memory_mib;
    guint64 disk_mib;
    GPtrArray *mounts; /* of SbxMount */
    GPtrArray *variables;
    char *listen; /* of a proxy, which has no jail */
    char *preset;
    SbxNetworkMode mode;
    GPtrArray *allow;
    GPtrArray *deny;
    GPtrArray *rules; /* of SbxRule */
    char *user_home;  /* the caller's */
    SbxSshAgentChoice ssh_agent;
    GPtrArray *ssh_logins;
    GPtrArray *ssh_namespaces;
    GPtrArray *ports; /* each as sbx_port_print() has it */
    GPtrArray *mcp_servers;
    GPtrArray *guest_dirs; /* relative to the workspace */
    SbxSkillsMode skills;
    char *branch; /* "auto" until the sandbox is made */
    gboolean clones;
    JsonObject *git; /* of a sandbox that exists: see sandbox/checkout.h */

    char *image; /* of a built-in agent, in its one spelling */
    SbxPull pull;
    SbxKits *kits; /* as a caller gives them */
    /* Of a sandbox that exists: what its agent, its kits and its image come to. A process sandbox
     * may have none. */
    JsonObject *plan;
    gboolean is_installing; /* in the supervisor, while the install hooks run */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSpec, sbx_spec_free)

SbxSpec *sbx_spec_new_unchecked(const char *agent);
/* Otherwise the agent is a kit's reference. */
gboolean sbx_agent_is_built_in(const char *agent);
/* Short, for names. */
char *sbx_agent_dup_title(const char *agent);

/* Adds what `later` sets of variables, preset, mode, rules and the SSH agent. Says whether anything
 * changed. */
gboolean sbx_spec_merge(SbxSpec *spec, const SbxSpec *later);

/* In create.c: gives the CPUs, the memory and the disk their defaults. */
void sbx_spec_size_machine(SbxSpec *spec, const SbxSettings *settings, SbxAccel accel);
/* The CPUs that it boots with. The accelerator may be another than at its creation. */
guint sbx_spec_count_cpus(const SbxSpec *spec, SbxAccel accel);

/* Borrows from the spec. */
SbxRuleSet sbx_spec_get_rule_set(const SbxSpec *spec);

/* In spec-check.c. Fails, with `subject` as what was wanted, if managed settings fix the hosts. */
gboolean sbx_spec_check_may_allow(const SbxSpec *spec, const char *subject, GError **error);

/* Canonical, if a share can be there. */
char *sbx_spec_resolve_target(const SbxSpec *spec, const char *given, GError **error);

/* Where the workspace appears inside, or NULL. */
const char *sbx_spec_get_workspace_target(const SbxSpec *spec);

/* Whether its root has only a container's powers. */
gboolean sbx_spec_is_unprivileged(const SbxSpec *spec);

/* 0 for none, 1 to read, 2 to write. */
guint sbx_spec_get_skills_access(const SbxSpec *spec, const SbxSettings *settings);

const char *sbx_isolation_get_name(SbxIsolation isolation);

/* Borrows from both. */
SbxFilePolicy sbx_spec_get_file_policy(const SbxSpec *spec, const SbxPaths *paths);

/* In spec-check.c: whether its parts fit together. */
gboolean sbx_spec_check(const SbxSpec *spec, const SbxPaths *paths, GError **error);

/* In spec-network.c: its rules together with the shared ones. `spec` may be NULL. */
SbxNetworkPolicy *sbx_spec_build_network_policy(const SbxSpec *spec, const SbxPaths *paths,
                                                GError **error);
gboolean sbx_spec_asks(const SbxSpec *spec, const SbxSettings *settings);

/* In spec-ssh.c. `spec` may be NULL. */
gboolean sbx_spec_forwards_ssh_agent(const SbxSpec *spec, const SbxSettings *settings,
                                     const SbxNetworkPolicy *policy);
/* Whether it asks for the agent, whatever the defaults are. */
gboolean sbx_spec_wants_ssh_agent(const SbxSpec *spec);
/* Whether the agent signs anything, where no bounds are named. */
gboolean sbx_spec_opens_ssh_agent(const SbxSpec *spec, const SbxSettings *settings);
/* For the supervisor's copy: takes on the bounds that its kits have in that phase. */
void sbx_spec_enter_phase(SbxSpec *spec, gboolean is_installing);
/* The caller's agent's socket, or NULL. */
char *sbx_find_ssh_agent(const SbxSettings *settings);
