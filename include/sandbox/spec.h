/* What a new sandbox should be. */
#ifndef SANDBOX_SPEC_H
#define SANDBOX_SPEC_H

#include <sandbox/base.h>
#include <sandbox/policy.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each setter checks its argument, and changes nothing when it fails. What is left unset comes
 * from the settings. One thread at a time. */
typedef struct SbxSpec SbxSpec;

typedef enum {
    SBX_MOUNT_READ_ONLY = 1
} SbxMountFlags;

typedef enum {
    SBX_RULE_ALLOW = 1,
    SBX_RULE_DENY = 2
} SbxRuleEffect;

typedef enum {
    SBX_ISOLATION_VM = 1,     /* its own kernel and image; the default */
    SBX_ISOLATION_PROCESS = 2 /* the host's programs, in namespaces */
} SbxIsolation;

/* What becomes of a connection that no rule allows or denies. */
typedef enum {
    SBX_NETWORK_STRICT = 1, /* it is refused at once */
    SBX_NETWORK_ASK = 2     /* it waits for sbx_network_answer() */
} SbxNetworkMode;

/* `agent` names a built-in agent, such as "shell". */
/* Free with sbx_spec_free(). Fails with NULL. Any thread. */
SbxSpec *sbx_spec_new(const char *agent, SbxError **error);

/* What `sbx wrap` uses: a process sandbox that is always ephemeral, whose workspace is `folder` or
 * for NULL the current one. Its commands see the caller's home folder, and inherit the caller's
 * variables but for those that look secret. */
/* Free with sbx_spec_free(). Fails with NULL. Any thread. */
SbxSpec *sbx_spec_new_wrap(const char *folder, SbxError **error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_spec_free(SbxSpec *spec);

/* A process sandbox takes no CPU, memory or disk size, and no mount with a target. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_isolation(SbxSpec *spec, SbxIsolation isolation, SbxError **error);

/* Adds the policy's rules as they are now. Its merge and lock rules apply within that policy. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_policy(SbxSpec *spec, const SbxPolicy *policy, SbxError **error);

/* 2 to 63 letters, digits, '-' and '.'. The default is the agent's name and the workspace's. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_name(SbxSpec *spec, const char *name, SbxError **error);

/* Whether its changes to shared folders are kept for sbx_history_undo(). They are, unless this or
 * the setting history.enabled says otherwise. Since 0.2. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_spec_set_history(SbxSpec *spec, bool enabled);

/* From 1 to 240. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_cpus(SbxSpec *spec, uint32_t cpus, SbxError **error);

/* From 256 MiB to the host's memory. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_memory_mib(SbxSpec *spec, uint64_t mib, SbxError **error);

/* From 64 MiB to 4 TiB. Only what is written takes room. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_disk_mib(SbxSpec *spec, uint64_t mib, SbxError **error);

/* Shares a host folder or file, live. Symlinks in `host_path` are resolved now. `target` is where
 * it appears inside; NULL means the same absolute path. The first mount is the workspace, where
 * commands start, and must be a folder. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_mount(SbxSpec *spec, const char *host_path, const char *target, uint32_t flags,
                        SbxError **error);

/* The same, from "PATH[:/TARGET][:ro|:rw]". */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_parse_mount(SbxSpec *spec, const char *text, SbxError **error);

/* The workspace's path on the host, or NULL if nothing is shared yet. */
/* The result is borrowed. Cannot fail. Any thread. */
const char *sbx_spec_get_workspace(const SbxSpec *spec);

/* Sets a variable for every command. A NULL `value` copies the caller's own variable, if set. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_env(SbxSpec *spec, const char *name, const char *value, SbxError **error);

/* Reads NAME=VALUE and NAME lines. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_read_env_file(SbxSpec *spec, const char *path, SbxError **error);

/* "open", "balanced" or "locked-down". Without one it follows the global preset, but a wrap has
 * none. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_preset(SbxSpec *spec, const char *preset, SbxError **error);

/* Without one it follows the setting network.mode. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_set_network_mode(SbxSpec *spec, SbxNetworkMode mode, SbxError **error);

/* `patterns` is a comma-separated list, such as "example.com:443,*.example.org". For HTTP rules it
 * stands between methods and a path, as in "GET,HEAD example.com /docs". Any deny beats every
 * allow. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_network_rules(SbxSpec *spec, SbxRuleEffect effect, const char *patterns,
                                SbxError **error);

/* Whether commands can use the caller's SSH agent. Without this they can, but for a wrap, a proxy,
 * the preset "locked-down", or the setting ssh.agentForwardingEnabled. Unless bounds are named, it
 * signs only for git, and for logins to known hosts that the network rules allow. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_spec_set_ssh_agent(SbxSpec *spec, bool forwards);

/* Forwards the agent for nothing but what is named: here logins, with a comma-separated list of
 * [USER@]HOST[:PORT]. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_ssh_hosts(SbxSpec *spec, const char *hosts, SbxError **error);

/* The same for signatures, with a list of signing namespaces such as "git". */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_spec_add_ssh_namespaces(SbxSpec *spec, const char *namespaces, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif
