/* Rules on files, variables, sockets, hosts and shell commands, from code or settings files. */
#ifndef SANDBOX_POLICY_H
#define SANDBOX_POLICY_H

#include <sandbox/base.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Needs no client and no sandbox. One thread at a time may change it; when none does, any may read
 * it. A call that fails changes nothing. */
typedef struct SbxPolicy SbxPolicy;

/* Values never change. */
typedef enum {
    /* These take a path or a glob (* ** ? []), which may begin with "~/". */
    SBX_POLICY_ALLOW_WRITE = 1,
    SBX_POLICY_DENY_WRITE = 2,   /* beats every allow, at any depth */
    SBX_POLICY_DENY_READ = 3,    /* hides it */
    SBX_POLICY_ALLOW_READ = 4,   /* reopens part of what is hidden */
    SBX_POLICY_UNPROTECT = 5,    /* lets changes through to files that are held by default */
    SBX_POLICY_ALLOW_SOCKET = 6, /* a UNIX socket of the host, or a folder of them */
    /* A variable's name. */
    SBX_POLICY_DENY_ENV = 7,
    /* One rule, such as "**.example.com:443" or "DELETE example.com /items". */
    SBX_POLICY_ALLOW_NETWORK = 8,
    SBX_POLICY_DENY_NETWORK = 9,
    /* A command, where * stands for any text. These matter to sbx_policy_check_command() alone. */
    SBX_POLICY_ALLOW_COMMAND = 10,
    SBX_POLICY_ASK_COMMAND = 11,
    SBX_POLICY_DENY_COMMAND = 12,
    SBX_POLICY_EXCLUDE_COMMAND = 13, /* runs outside the sandbox, if the user approves */
    /* Since 0.2. It takes a path or a glob, to which a change waits for sbx_history_apply(). */
    SBX_POLICY_HOLD = 14
} SbxPolicyKind;

/* Relative paths start at `folder`; NULL means the current one. "~" is $HOME. */
/* Free with sbx_policy_free(). Fails with NULL. Any thread. */
SbxPolicy *sbx_policy_new(const char *folder, SbxError **error);

/* Frees its argument, which may be NULL. Cannot fail. After all other calls on it. */
void sbx_policy_free(SbxPolicy *policy);

/* Adds one rule. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_policy_add(SbxPolicy *policy, SbxPolicyKind kind, const char *value, SbxError **error);

typedef enum {
    SBX_MASK_FILE = 1, /* by its path */
    SBX_MASK_ENV = 2   /* one of the caller's variables, by its name */
} SbxMaskKind;

/* Shows stand-ins in the place of its secrets, for the proxy to replace. What cannot be masked is
 * hidden. `options` is NULL, or a JSON object with any of Claude Code's injectHosts, extract,
 * onExtractNoMatch, maskDuplicates, decode and maskClaims. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_policy_add_mask(SbxPolicy *policy, SbxMaskKind kind, const char *value,
                         const char *options, SbxError **error);

/* Reads srt's settings file or one of Claude Code's. An error names the file and the line. It is an
 * error if the file asks for a restriction that cannot be enforced. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_policy_read_file(SbxPolicy *policy, const char *path, SbxError **error);

/* Reads Claude Code's managed, user, project and local settings, as far as they exist. */
/* Keeps no argument. Fails with false. One thread per object. */
bool sbx_policy_read_claude_settings(SbxPolicy *policy, SbxError **error);

/* Whether sandboxed commands run unasked, which is the default. Managed settings beat this. */
/* Keeps no argument. Cannot fail. One thread per object. */
void sbx_policy_set_auto_allow(SbxPolicy *policy, bool enabled);

typedef enum {
    SBX_CHECK_UNSANDBOXED = 1 /* the agent wants to retry the command outside the sandbox */
} SbxCheckFlags;

/* Says what to do with a shell command. It runs nothing and reads no file. Returns a JSON object:
 * "decision" ("allow", "ask" or "deny"), "sandboxed", "reason", and the deciding "rule" with its
 * "source", or null. "sandboxed" is never false with "allow". */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_policy_check_command(const SbxPolicy *policy, const char *command, uint32_t flags,
                               SbxError **error);

/* What this policy's network rules alone say, as for sbx_network_check(). It looks up no name:
 * `address` is what the name stands for, or NULL to leave that out. */
/* Free with sbx_free(). Fails with NULL. Any thread. */
char *sbx_policy_check_network(const SbxPolicy *policy, const char *method, const char *target,
                               const char *address, SbxError **error);

#ifdef __cplusplus
}
#endif

#endif
