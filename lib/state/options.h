/* The options of a sandbox: what a caller chooses, and what the sandbox then keeps. A spec holds
 * them as a wish (state/spec.h), and a record holds them once the sandbox exists (state/record.h).
 */
#pragma once

#include <sandbox/sandbox.h>

#include "base/paths.h"
#include "config/settings.h"
#include "policy/scopes.h"
#include "vm/domain.h"
#include "workspace/scan.h"

typedef enum {
    SBX_SANDBOX_VM,
    SBX_SANDBOX_PROCESS, /* a jail with a home folder of its own */
    SBX_SANDBOX_WRAP,    /* a jail for one command, which sees the user's home folder */
    SBX_SANDBOX_PROXY,   /* a proxy alone, with no jail */
} SbxSandboxKind;

typedef enum {
    SBX_SSH_AGENT_ON = 1,
    SBX_SSH_AGENT_OFF,
} SbxSshAgentChoice;

/* As the name of a branch, it has one made from the sandbox's name. */
#define SBX_AUTO_BRANCH "auto"

/* 0 and NULL mean that the caller has not chosen. */
typedef struct {
    SbxSandboxKind kind;
    char *agent;
    char *name;
    char *image;  /* of a built-in agent, in its normal spelling */
    char *listen; /* the address of a proxy */
    guint cpus;
    gboolean has_default_cpus; /* Nobody chose their number. */
    guint64 memory_mib;
    guint64 disk_mib;

    GPtrArray *mounts;     /* of SbxMount; the first is the workspace */
    GPtrArray *guest_dirs; /* relative to the workspace */
    GPtrArray *rules;      /* of SbxRule */
    gboolean has_no_history;
    char *user_home; /* the caller's */
    char *branch;
    gboolean clones;
    GPtrArray *variables;
    GPtrArray *mcp_servers;
    SbxSkillsMode skills;

    char *preset;
    SbxNetworkMode mode;
    GPtrArray *allow;
    GPtrArray *deny;
    GPtrArray *ports; /* each as sbx_port_print() spells it */
    SbxSshAgentChoice ssh_agent;
    GPtrArray *ssh_logins;
    GPtrArray *ssh_namespaces;
} SbxOptions;

SbxOptions *sbx_options_new(SbxSandboxKind kind, const char *agent);
SbxOptions *sbx_options_copy(const SbxOptions *given);
void sbx_options_free(SbxOptions *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxOptions, sbx_options_free)

/* Adds the variables, ports, MCP servers, and network and SSH rules that `later` sets. Returns
 * whether anything changed. */
gboolean sbx_options_merge(SbxOptions *options, const SbxOptions *later);

/* A wrap and a proxy last only as long as their caller, and share a CA and an audit log. */
gboolean sbx_options_is_throwaway(const SbxOptions *options);
/* Returns "vm" or "process". */
const char *sbx_options_name_isolation(const SbxOptions *options);

/* These return NULL without a workspace. The second is the workspace's path inside. */
const char *sbx_options_get_workspace(const SbxOptions *options);
const char *sbx_options_get_workspace_target(const SbxOptions *options);
/* Returns the canonical path, if something can be shared there. */
char *sbx_options_resolve_target(const SbxOptions *options, const char *given, GError **error);

/* These two borrow from their arguments. */
SbxRuleSet sbx_options_get_rule_set(const SbxOptions *options);
SbxFilePolicy sbx_options_get_file_policy(const SbxOptions *options, const SbxPaths *paths);

/* Whether the caller has asked for the SSH agent, whatever the defaults are. */
gboolean sbx_options_wants_ssh_agent(const SbxOptions *options);
/* Returns 0 for no access to the user's skills, 1 to read them, and 2 to write them. */
guint sbx_options_get_skills_access(const SbxOptions *options, const SbxSettings *settings);

/* Gives the CPUs, the memory and the disk their defaults. */
void sbx_options_size_machine(SbxOptions *options, const SbxSettings *settings, SbxAccel accel);
/* The number of CPUs to boot with. The accelerator may have changed since the creation. */
guint sbx_options_count_cpus(const SbxOptions *options, SbxAccel accel);

/* An agent that is not built in is a kit's reference. */
gboolean sbx_agent_is_built_in(const char *agent);
/* Returns the agent's short name. */
char *sbx_agent_dup_title(const char *agent);
