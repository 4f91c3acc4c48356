#include "commands/rules.h"

#include <unistd.h>

#include "args/options.h"
#include "output/output.h"

const Option settings_file_options[] = {
    {"settings", 's', "FILE", "Read srt's or Claude Code's settings from this file",
     .heading = "Settings files"},
    {"claude-settings", 0, NULL, "Read Claude Code's managed, user and project settings"},
    {0},
};

const Option rule_options[] = {
    {"allow-write", 0, "GLOB", "Let the sandbox write these paths too",
     .heading = "What it may read and write"},
    {"deny-write", 0, "GLOB", "Keep these paths read-only"},
    {"hide", 0, "GLOB", "Hide these paths"},
    {"allow-read", 0, "GLOB", "Show these paths, though a folder above them is hidden"},
    {"hold", 0, "GLOB", "Hold changes to these paths back until `sbx apply`"},
    {"unprotect", 0, "GLOB", "Do not hold back git hooks and editor settings at these paths"},
    {"no-history", 0, NULL, "Keep nothing for `sbx diff` and `sbx undo`"},
    {"allow-socket", 0, "PATH", "Let a process sandbox reach this socket of the host"},
    {"mask-file", 0, "PATH", "Show a stand-in for this file's secret"},
    {"hide-env", 0, "NAME", "Keep this variable out of the sandbox"},
    {0},
};

const Option network_options[] = {
    {"preset", 0, "PRESET", "open, balanced or locked-down (default: see `sbx policy ls`)",
     "open|balanced|locked-down", .heading = "Network"},
    {"allow-network", 0, "HOSTS", "Allow HOST[:PORT],... or 'METHODS HOSTS /PATH'"},
    {"deny-network", 0, "HOSTS", "Deny these hosts or requests, whatever allows them"},
    {"network-mode", 0, "MODE", "For an unlisted host: strict refuses, and ask waits for you",
     "strict|ask"},
    {0},
};

const Option credential_options[] = {
    {"mask-env", 0, "NAME", "Pass a stand-in for this variable, which works at the allowed hosts",
     .heading = "Credentials"},
    {"ssh-agent", 0, NULL, "Forward your SSH agent (the default for run and create)"},
    {"no-ssh-agent", 0, NULL, "Do not forward your SSH agent"},
    {"ssh-host", 0, "HOSTS", "Forward the SSH agent only for logins to [USER@]HOST[:PORT],..."},
    {"ssh-namespace", 0, "NAMES",
     "Forward the SSH agent only for these kinds of signature, such as git"},
    {0},
};

static gboolean add_to_policy(SbxPolicy *policy, const GivenOption *given, SbxError **error)
{
    static const struct {
        const char *option;
        SbxPolicyKind kind;
    } kinds[] = {
        {"allow-write", SBX_POLICY_ALLOW_WRITE}, {"deny-write", SBX_POLICY_DENY_WRITE},
        {"hide", SBX_POLICY_DENY_READ},          {"allow-read", SBX_POLICY_ALLOW_READ},
        {"unprotect", SBX_POLICY_UNPROTECT},     {"allow-socket", SBX_POLICY_ALLOW_SOCKET},
        {"hide-env", SBX_POLICY_DENY_ENV},       {"hold", SBX_POLICY_HOLD},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (g_str_equal(given->option->name, kinds[i].option))
            return sbx_policy_add(policy, kinds[i].kind, given->value, error);
    if (g_str_has_prefix(given->option->name, "mask-"))
        return sbx_policy_add_mask(
            policy, g_str_has_suffix(given->option->name, "env") ? SBX_MASK_ENV : SBX_MASK_FILE,
            given->value, NULL, error);
    return !g_str_equal(given->option->name, "settings") ||
           sbx_policy_read_file(policy, given->value, error);
}

SbxPolicy *read_policy(const Call *call, const char *folder, gboolean as_srt, SbxError **error)
{
    g_autoptr(SbxPolicy) policy = sbx_policy_new(folder, error);
    g_autofree char *usual = g_build_filename(g_get_home_dir(), ".srt-settings.json", NULL);
    gboolean read = policy != NULL;
    if (read && has_option(call, "claude-settings"))
        read = sbx_policy_read_claude_settings(policy, error);
    else if (read && as_srt && !has_option(call, "settings") && access(usual, F_OK) == 0)
        read = sbx_policy_read_file(policy, usual, error);
    for (guint i = 0; read && i < call->options->len; i++)
        read = add_to_policy(policy, &g_array_index(call->options, GivenOption, i), error);
    return read ? g_steal_pointer(&policy) : NULL;
}

static gboolean add_to_spec(SbxSpec *spec, const GivenOption *given, SbxError **error)
{
    const char *name = given->option->name;
    if (g_str_equal(name, "allow-network"))
        return sbx_spec_add_network_rules(spec, SBX_RULE_ALLOW, given->value, error);
    if (g_str_equal(name, "deny-network"))
        return sbx_spec_add_network_rules(spec, SBX_RULE_DENY, given->value, error);
    if (g_str_equal(name, "network-mode"))
        return sbx_spec_set_network_mode(
            spec,
            g_ascii_strcasecmp(given->value, "ask") == 0 ? SBX_NETWORK_ASK : SBX_NETWORK_STRICT,
            error);
    if (g_str_equal(name, "ssh-host"))
        return sbx_spec_add_ssh_hosts(spec, given->value, error);
    if (g_str_equal(name, "ssh-namespace"))
        return sbx_spec_add_ssh_namespaces(spec, given->value, error);
    if (g_str_equal(name, "no-history"))
        sbx_spec_set_history(spec, FALSE);
    if (g_str_has_suffix(name, "ssh-agent"))
        sbx_spec_set_ssh_agent(spec, g_str_equal(name, "ssh-agent"));
    return !g_str_equal(name, "preset") || sbx_spec_set_preset(spec, given->value, error);
}

gboolean apply_rules(const Call *call, SbxSpec *spec, gboolean as_srt, SbxError **error)
{
    g_autoptr(SbxPolicy) policy = read_policy(call, sbx_spec_get_workspace(spec), as_srt, error);
    gboolean applied = policy && sbx_spec_add_policy(spec, policy, error);
    for (guint i = 0; applied && i < call->options->len; i++)
        applied = add_to_spec(spec, &g_array_index(call->options, GivenOption, i), error);
    return applied;
}

SbxSpec *spec_for_wrap(const Call *call, SbxError **error)
{
    g_autoptr(SbxSpec) spec = sbx_spec_new_wrap(NULL, error);
    return spec && apply_rules(call, spec, TRUE, error) ? g_steal_pointer(&spec) : NULL;
}

int explain(const Call *call, const SbxSpec *spec)
{
    static const char *const columns[] = {"KIND",   "kind",   "VALUE", "value", "STATUS", "status",
                                          "SOURCE", "source", "NOTE",  "note",  NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows =
        take_json(sbx_client_explain(call->client, spec, call->cancel, &error));
    if (!rows)
        return failure(call, error);
    print_rows(call, rows, columns);
    return EXIT_OK;
}
