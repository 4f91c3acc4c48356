#include "policy/keys.h"

#include <string.h>

#include "base/text.h"

#include "policy/rule.h"

static const SbxKey filesystem[] = {
    {"allowWrite", SBX_ENTRY_IS_LIST, SBX_POLICY_ALLOW_WRITE},
    {"denyWrite", SBX_ENTRY_IS_LIST, SBX_POLICY_DENY_WRITE},
    {"denyRead", SBX_ENTRY_IS_LIST, SBX_POLICY_DENY_READ},
    {"allowRead", SBX_ENTRY_IS_LIST, SBX_POLICY_ALLOW_READ},
    {"allow", SBX_ENTRY_IS_FILE_RULES, SBX_POLICY_ALLOW_WRITE},
    {"ask", SBX_ENTRY_IS_FILE_RULES, SBX_POLICY_DENY_WRITE},
    {"deny", SBX_ENTRY_IS_FILE_RULES, SBX_POLICY_DENY_WRITE},
    {"allowGitConfig", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_ALLOW_GIT_CONFIG},
    {"allowManagedReadPathsOnly", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_MANAGED_READS_ONLY},
    {"disabled", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_NO_FILE_RULES},
    {"default", SBX_ENTRY_IS_WRITE_DEFAULT},
    {0},
};

static const SbxKey network[] = {
    {"allowedDomains", SBX_ENTRY_IS_DOMAINS, SBX_POLICY_ALLOW_NETWORK},
    {"deniedDomains", SBX_ENTRY_IS_DOMAINS, SBX_POLICY_DENY_NETWORK},
    {"deniedResolvedAddresses", SBX_ENTRY_IS_DOMAINS, SBX_POLICY_DENY_NETWORK},
    {"allow", SBX_ENTRY_IS_HOST_RULES, SBX_POLICY_ALLOW_NETWORK},
    {"ask", SBX_ENTRY_IS_HOST_RULES, SBX_POLICY_DENY_NETWORK},
    {"deny", SBX_ENTRY_IS_HOST_RULES, SBX_POLICY_DENY_NETWORK},
    {"strictAllowlist", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_STRICT_ALLOWLIST},
    {"allowManagedDomainsOnly", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_MANAGED_DOMAINS_ONLY},
    {"allowUnixSockets", SBX_ENTRY_IS_LIST, SBX_POLICY_ALLOW_SOCKET},
    {"allowAllUnixSockets", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_ALL_SOCKETS},
    {"deniedDomainReasons", SBX_ENTRY_IS_INERT},
    {"covers", SBX_ENTRY_IS_INERT},
    {"trustGitOverSsh", SBX_ENTRY_IS_INERT},
    {"allowLocalBinding", SBX_ENTRY_IS_INERT},
    {"allowLocalPorts", SBX_ENTRY_IS_INERT},
    {"allowMachLookup", SBX_ENTRY_IS_INERT},
    {"allowPlaintextHeaderSet", SBX_ENTRY_IS_INERT},
    {"tlsTerminate", SBX_ENTRY_IS_INERT},
    {"httpProxyPort", SBX_ENTRY_IS_UNENFORCEABLE},
    {"socksProxyPort", SBX_ENTRY_IS_UNENFORCEABLE},
    {"mitmProxy", SBX_ENTRY_IS_UNENFORCEABLE},
    {"parentProxy", SBX_ENTRY_IS_UNENFORCEABLE},
    {"allowRead", SBX_ENTRY_IS_UNENFORCEABLE},
    {"allowWrite", SBX_ENTRY_IS_UNENFORCEABLE},
    {"askRead", SBX_ENTRY_IS_UNENFORCEABLE},
    {"askWrite", SBX_ENTRY_IS_UNENFORCEABLE},
    {"denyRead", SBX_ENTRY_IS_UNENFORCEABLE},
    {"denyWrite", SBX_ENTRY_IS_UNENFORCEABLE},
    {"requireHostMatch", SBX_ENTRY_IS_UNENFORCEABLE},
    {"refuseOpaqueTunnels", SBX_ENTRY_IS_UNENFORCEABLE},
    {"stripResponseHeaders", SBX_ENTRY_IS_UNENFORCEABLE},
    {"ambiguousRequestTarget", SBX_ENTRY_IS_UNENFORCEABLE},
    {"filterRequest", SBX_ENTRY_IS_UNENFORCEABLE},
    {"ruleCallbacks", SBX_ENTRY_IS_UNENFORCEABLE},
    {0},
};

static const SbxKey sigv4[] = {
    {"streaming", SBX_ENTRY_IS_SIGV4},
    {"presigned", SBX_ENTRY_IS_SIGV4},
    {"sigv4a", SBX_ENTRY_IS_INERT},
    {0},
};

static const SbxKey credentials[] = {
    {"files", SBX_ENTRY_IS_CREDENTIALS, SBX_POLICY_DENY_READ},
    {"envVars", SBX_ENTRY_IS_CREDENTIALS, SBX_POLICY_DENY_ENV},
    {"allowPlaintextInject", SBX_ENTRY_IS_UNSUPPORTED},
    {"preset", SBX_ENTRY_IS_INERT},
    {"awsPairs", SBX_ENTRY_IS_AWS_PAIRS},
    {"sigv4", SBX_ENTRY_IS_SECTION, .members = sigv4},
    {0},
};

const SbxKey sbx_keys_file_rule[] = {
    {"path", SBX_ENTRY_IS_INERT},
    {"access", SBX_ENTRY_IS_INERT},
    {"reason", SBX_ENTRY_IS_INERT},
    {"yesLasts", SBX_ENTRY_IS_INERT},
    {0},
};

const SbxKey sbx_keys_host_rule[] = {
    {"domain", SBX_ENTRY_IS_INERT},
    {"access", SBX_ENTRY_IS_INERT},
    {"path", SBX_ENTRY_IS_INERT},
    {"when", SBX_ENTRY_IS_INERT},
    {"unless", SBX_ENTRY_IS_INERT},
    {"reason", SBX_ENTRY_IS_INERT},
    {"yesLasts", SBX_ENTRY_IS_INERT},
    {"yesCovers", SBX_ENTRY_IS_INERT},
    {0},
};

const SbxKey sbx_keys_credential[] = {
    {"path", SBX_ENTRY_IS_INERT},           {"name", SBX_ENTRY_IS_INERT},
    {"mode", SBX_ENTRY_IS_INERT},           {"extract", SBX_ENTRY_IS_INERT},
    {"injectHosts", SBX_ENTRY_IS_INERT},    {"onExtractNoMatch", SBX_ENTRY_IS_INERT},
    {"maskDuplicates", SBX_ENTRY_IS_INERT}, {"decode", SBX_ENTRY_IS_INERT},
    {"maskClaims", SBX_ENTRY_IS_INERT},     {0},
};

const SbxKey sbx_keys_sandbox[] = {
    {"filesystem", SBX_ENTRY_IS_SECTION, .members = filesystem},
    {"network", SBX_ENTRY_IS_SECTION, .members = network},
    {"credentials", SBX_ENTRY_IS_SECTION, .members = credentials},
    {"excludedCommands", SBX_ENTRY_IS_LIST, SBX_POLICY_EXCLUDE_COMMAND},
    {"autoAllowBashIfSandboxed", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_AUTO_ALLOW},
    {"allowUnsandboxedCommands", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_ALLOW_UNSANDBOXED},
    {"allowManagedExcludedCommandsOnly", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_MANAGED_EXCLUSIONS_ONLY},
    {"enableWeakerNestedSandbox", SBX_ENTRY_IS_UNSUPPORTED},
    {"allowNestedUserNamespaces", SBX_ENTRY_IS_UNSUPPORTED},
    {"bwrapPath", SBX_ENTRY_IS_PROGRAM},
    {"socatPath", SBX_ENTRY_IS_PROGRAM},
    {"ripgrep", SBX_ENTRY_IS_PROGRAM},
    {"seccomp", SBX_ENTRY_IS_PROGRAM},
    {"javaAgentJarPath", SBX_ENTRY_IS_PROGRAM},
    {"$schema", SBX_ENTRY_IS_INERT},
    {"enabled", SBX_ENTRY_IS_INERT},
    {"enabledPlatforms", SBX_ENTRY_IS_INERT},
    {"failIfUnavailable", SBX_ENTRY_IS_INERT},
    {"ignoreViolations", SBX_ENTRY_IS_INERT},
    {"mandatoryDenySearchDepth", SBX_ENTRY_IS_INERT},
    {"limits", SBX_ENTRY_IS_INERT},
    {"allowNewRepositories", SBX_ENTRY_IS_INERT},
    {"allowPty", SBX_ENTRY_IS_INERT},
    {"allowAppleEvents", SBX_ENTRY_IS_INERT},
    {"enableWeakerNetworkIsolation", SBX_ENTRY_IS_INERT},
    {"windows", SBX_ENTRY_IS_INERT},
    {"git", SBX_ENTRY_IS_INERT},
    {0},
};

static const SbxKey permissions[] = {
    {"allow", SBX_ENTRY_IS_PERMISSIONS, SBX_POLICY_ALLOW_COMMAND},
    {"ask", SBX_ENTRY_IS_PERMISSIONS, SBX_POLICY_ASK_COMMAND},
    {"deny", SBX_ENTRY_IS_PERMISSIONS, SBX_POLICY_DENY_COMMAND},
    {"additionalDirectories", SBX_ENTRY_IS_LIST, SBX_POLICY_ALLOW_WRITE},
    {"blockReadsOutsideWorkingDirectories", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_BLOCK_READS},
    {"blockReadsExemptPaths", SBX_ENTRY_IS_BLOCK_PATHS, SBX_POLICY_ALLOW_READ},
    {"workingDirectoriesExclude", SBX_ENTRY_IS_BLOCK_PATHS, SBX_POLICY_DENY_READ},
    /* These are about Claude Code's own tools and questions. */
    {"blockWritesOutsideWorkingDirectories", SBX_ENTRY_IS_INERT},
    {"blockFileToolReadsOutsideWorkingDirectories", SBX_ENTRY_IS_INERT},
    {"workingDirectoriesAsGiven", SBX_ENTRY_IS_INERT},
    {"defaultMode", SBX_ENTRY_IS_INERT},
    {"disableBypassPermissionsMode", SBX_ENTRY_IS_INERT},
    {"disableAutoMode", SBX_ENTRY_IS_INERT},
    {"denyInsteadOfPrompting", SBX_ENTRY_IS_INERT},
    {"webFetchAllowRulesSkipAsk", SBX_ENTRY_IS_INERT},
    {0},
};

const SbxKey sbx_keys_claude[] = {
    {"sandbox", SBX_ENTRY_IS_SECTION, .members = sbx_keys_sandbox},
    {"permissions", SBX_ENTRY_IS_SECTION, .members = permissions},
    {"allowManagedPermissionRulesOnly", SBX_ENTRY_IS_SWITCH, SBX_SWITCH_MANAGED_COMMANDS_ONLY},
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
    if (meant->use >= SBX_ENTRY_IS_LIST && meant->use <= SBX_ENTRY_IS_HOST_RULES)
        return !g_str_has_prefix(meant->name, "allow") && meant->kind != SBX_POLICY_ALLOW_WRITE &&
               meant->kind != SBX_POLICY_EXCLUDE_COMMAND;
    return meant->use < SBX_ENTRY_IS_INERT || meant->use == SBX_ENTRY_IS_UNENFORCEABLE;
}
