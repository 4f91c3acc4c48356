#include "policy/keys.h"

#include <string.h>

#include "base/text.h"

#include "policy/rule.h"

static const SbxKey filesystem[] = {
    {"allowWrite", SBX_KEY_LIST, SBX_POLICY_ALLOW_WRITE},
    {"denyWrite", SBX_KEY_LIST, SBX_POLICY_DENY_WRITE},
    {"denyRead", SBX_KEY_LIST, SBX_POLICY_DENY_READ},
    {"allowRead", SBX_KEY_LIST, SBX_POLICY_ALLOW_READ},
    {"allow", SBX_KEY_FILE_RULES, SBX_POLICY_ALLOW_WRITE},
    {"ask", SBX_KEY_FILE_RULES, SBX_POLICY_DENY_WRITE},
    {"deny", SBX_KEY_FILE_RULES, SBX_POLICY_DENY_WRITE},
    {"allowGitConfig", SBX_KEY_SWITCH, SBX_SWITCH_ALLOW_GIT_CONFIG},
    {"allowManagedReadPathsOnly", SBX_KEY_SWITCH, SBX_SWITCH_MANAGED_READS_ONLY},
    {"disabled", SBX_KEY_SWITCH, SBX_SWITCH_NO_FILE_RULES},
    {"default", SBX_KEY_WRITE_DEFAULT},
    {0},
};

static const SbxKey network[] = {
    {"allowedDomains", SBX_KEY_DOMAINS, SBX_POLICY_ALLOW_NETWORK},
    {"deniedDomains", SBX_KEY_DOMAINS, SBX_POLICY_DENY_NETWORK},
    {"deniedResolvedAddresses", SBX_KEY_DOMAINS, SBX_POLICY_DENY_NETWORK},
    {"allow", SBX_KEY_HOST_RULES, SBX_POLICY_ALLOW_NETWORK},
    {"ask", SBX_KEY_HOST_RULES, SBX_POLICY_DENY_NETWORK},
    {"deny", SBX_KEY_HOST_RULES, SBX_POLICY_DENY_NETWORK},
    {"strictAllowlist", SBX_KEY_SWITCH, SBX_SWITCH_STRICT_ALLOWLIST},
    {"allowManagedDomainsOnly", SBX_KEY_SWITCH, SBX_SWITCH_MANAGED_DOMAINS_ONLY},
    {"allowUnixSockets", SBX_KEY_LIST, SBX_POLICY_ALLOW_SOCKET},
    {"allowAllUnixSockets", SBX_KEY_SWITCH, SBX_SWITCH_ALL_SOCKETS},
    {"deniedDomainReasons", SBX_KEY_INERT},
    {"covers", SBX_KEY_INERT},
    {"trustGitOverSsh", SBX_KEY_INERT},
    {"allowLocalBinding", SBX_KEY_INERT},
    {"allowLocalPorts", SBX_KEY_INERT},
    {"allowMachLookup", SBX_KEY_INERT},
    {"allowPlaintextHeaderSet", SBX_KEY_INERT},
    {"tlsTerminate", SBX_KEY_INERT},
    {"httpProxyPort", SBX_KEY_UNENFORCEABLE},
    {"socksProxyPort", SBX_KEY_UNENFORCEABLE},
    {"mitmProxy", SBX_KEY_UNENFORCEABLE},
    {"parentProxy", SBX_KEY_UNENFORCEABLE},
    {"allowRead", SBX_KEY_UNENFORCEABLE},
    {"allowWrite", SBX_KEY_UNENFORCEABLE},
    {"askRead", SBX_KEY_UNENFORCEABLE},
    {"askWrite", SBX_KEY_UNENFORCEABLE},
    {"denyRead", SBX_KEY_UNENFORCEABLE},
    {"denyWrite", SBX_KEY_UNENFORCEABLE},
    {"requireHostMatch", SBX_KEY_UNENFORCEABLE},
    {"refuseOpaqueTunnels", SBX_KEY_UNENFORCEABLE},
    {"stripResponseHeaders", SBX_KEY_UNENFORCEABLE},
    {"ambiguousRequestTarget", SBX_KEY_UNENFORCEABLE},
    {"filterRequest", SBX_KEY_UNENFORCEABLE},
    {"ruleCallbacks", SBX_KEY_UNENFORCEABLE},
    {0},
};

static const SbxKey sigv4[] = {
    {"streaming", SBX_KEY_SIGV4},
    {"presigned", SBX_KEY_SIGV4},
    {"sigv4a", SBX_KEY_INERT},
    {0},
};

static const SbxKey credentials[] = {
    {"files", SBX_KEY_CREDENTIALS, SBX_POLICY_DENY_READ},
    {"envVars", SBX_KEY_CREDENTIALS, SBX_POLICY_DENY_ENV},
    {"allowPlaintextInject", SBX_KEY_UNSUPPORTED},
    {"preset", SBX_KEY_INERT},
    {"awsPairs", SBX_KEY_AWS_PAIRS},
    {"sigv4", SBX_KEY_SECTION, .members = sigv4},
    {0},
};

const SbxKey sbx_keys_file_rule[] = {
    {"path", SBX_KEY_INERT},
    {"access", SBX_KEY_INERT},
    {"reason", SBX_KEY_INERT},
    {"yesLasts", SBX_KEY_INERT},
    {0},
};

const SbxKey sbx_keys_host_rule[] = {
    {"domain", SBX_KEY_INERT},   {"access", SBX_KEY_INERT},    {"path", SBX_KEY_INERT},
    {"when", SBX_KEY_INERT},     {"unless", SBX_KEY_INERT},    {"reason", SBX_KEY_INERT},
    {"yesLasts", SBX_KEY_INERT}, {"yesCovers", SBX_KEY_INERT}, {0},
};

const SbxKey sbx_keys_credential[] = {
    {"path", SBX_KEY_INERT},           {"name", SBX_KEY_INERT},
    {"mode", SBX_KEY_INERT},           {"extract", SBX_KEY_INERT},
    {"injectHosts", SBX_KEY_INERT},    {"onExtractNoMatch", SBX_KEY_INERT},
    {"maskDuplicates", SBX_KEY_INERT}, {"decode", SBX_KEY_INERT},
    {"maskClaims", SBX_KEY_INERT},     {0},
};

const SbxKey sbx_keys_sandbox[] = {
    {"filesystem", SBX_KEY_SECTION, .members = filesystem},
    {"network", SBX_KEY_SECTION, .members = network},
    {"credentials", SBX_KEY_SECTION, .members = credentials},
    {"excludedCommands", SBX_KEY_LIST, SBX_POLICY_EXCLUDE_COMMAND},
    {"autoAllowBashIfSandboxed", SBX_KEY_SWITCH, SBX_SWITCH_AUTO_ALLOW},
    {"allowUnsandboxedCommands", SBX_KEY_SWITCH, SBX_SWITCH_ALLOW_UNSANDBOXED},
    {"allowManagedExcludedCommandsOnly", SBX_KEY_SWITCH, SBX_SWITCH_MANAGED_EXCLUSIONS_ONLY},
    {"enableWeakerNestedSandbox", SBX_KEY_UNSUPPORTED},
    {"allowNestedUserNamespaces", SBX_KEY_UNSUPPORTED},
    {"bwrapPath", SBX_KEY_PROGRAM},
    {"socatPath", SBX_KEY_PROGRAM},
    {"ripgrep", SBX_KEY_PROGRAM},
    {"seccomp", SBX_KEY_PROGRAM},
    {"javaAgentJarPath", SBX_KEY_PROGRAM},
    {"$schema", SBX_KEY_INERT},
    {"enabled", SBX_KEY_INERT},
    {"enabledPlatforms", SBX_KEY_INERT},
    {"failIfUnavailable", SBX_KEY_INERT},
    {"ignoreViolations", SBX_KEY_INERT},
    {"mandatoryDenySearchDepth", SBX_KEY_INERT},
    {"limits", SBX_KEY_INERT},
    {"allowNewRepositories", SBX_KEY_INERT},
    {"allowPty", SBX_KEY_INERT},
    {"allowAppleEvents", SBX_KEY_INERT},
    {"enableWeakerNetworkIsolation", SBX_KEY_INERT},
    {"windows", SBX_KEY_INERT},
    {"git", SBX_KEY_INERT},
    {0},
};

static const SbxKey permissions[] = {
    {"allow", SBX_KEY_PERMISSIONS, SBX_POLICY_ALLOW_COMMAND},
    {"ask", SBX_KEY_PERMISSIONS, SBX_POLICY_ASK_COMMAND},
    {"deny", SBX_KEY_PERMISSIONS, SBX_POLICY_DENY_COMMAND},
    {"additionalDirectories", SBX_KEY_LIST, SBX_POLICY_ALLOW_WRITE},
    {"blockReadsOutsideWorkingDirectories", SBX_KEY_SWITCH, SBX_SWITCH_BLOCK_READS},
    {"blockReadsExemptPaths", SBX_KEY_BLOCK_PATHS, SBX_POLICY_ALLOW_READ},
    {"workingDirectoriesExclude", SBX_KEY_BLOCK_PATHS, SBX_POLICY_DENY_READ},
    /* These are about Claude Code's own tools and questions. */
    {"blockWritesOutsideWorkingDirectories", SBX_KEY_INERT},
    {"blockFileToolReadsOutsideWorkingDirectories", SBX_KEY_INERT},
    {"workingDirectoriesAsGiven", SBX_KEY_INERT},
    {"defaultMode", SBX_KEY_INERT},
    {"disableBypassPermissionsMode", SBX_KEY_INERT},
    {"disableAutoMode", SBX_KEY_INERT},
    {"denyInsteadOfPrompting", SBX_KEY_INERT},
    {"webFetchAllowRulesSkipAsk", SBX_KEY_INERT},
    {0},
};

const SbxKey sbx_keys_claude[] = {
    {"sandbox", SBX_KEY_SECTION, .members = sbx_keys_sandbox},
    {"permissions", SBX_KEY_SECTION, .members = permissions},
    {"allowManagedPermissionRulesOnly", SBX_KEY_SWITCH, SBX_SWITCH_MANAGED_COMMANDS_ONLY},
    {0},
};

const SbxKey *sbx_keys_find(const SbxKey *table, const char *name)
{
    while (table->name && !g_str_equal(table->name, name))
        table++;
    return table->name ? table : NULL;
}

const SbxKey *sbx_keys_find_nearest(const SbxKey *table, const char *name, gboolean *is_typo)
{
    const SbxKey *nearest = table;
    g_assert(nearest->name);
    for (const SbxKey *key = table; key->name; key++)
        if (sbx_text_distance(name, key->name) < sbx_text_distance(name, nearest->name))
            nearest = key;
    *is_typo = sbx_text_distance(name, nearest->name) <= MAX(2, strlen(nearest->name) / 4);
    return nearest;
}

const char *sbx_keys_find_section(const char *name, const SbxKey **key)
{
    if ((*key = sbx_keys_find(sbx_keys_sandbox, name)))
        return "";
    for (const SbxKey *section = sbx_keys_sandbox; section->members; section++)
        if ((*key = sbx_keys_find(section->members, name)))
            return section->name;
    return NULL;
}

gboolean sbx_key_may_restrict(const char *name, const SbxKey *meant)
{
    if (!meant)
        return g_regex_match_simple("deny|denied|block|restrict|require|refuse|strict|forbid|"
                                    "disallow|disable|hide|hidden|only|limit|^max",
                                    name, G_REGEX_CASELESS, 0);
    if (meant->use >= SBX_KEY_LIST && meant->use <= SBX_KEY_HOST_RULES)
        return !g_str_has_prefix(meant->name, "allow") && meant->kind != SBX_POLICY_ALLOW_WRITE &&
               meant->kind != SBX_POLICY_EXCLUDE_COMMAND;
    return meant->use < SBX_KEY_INERT || meant->use == SBX_KEY_UNENFORCEABLE;
}
