/* Picks the verb of `sbx policy`, and has those that change rules. */
#include "commands/policy.h"

#include "args/options.h"
#include "args/verbs.h"
#include "commands/rules.h"
#include "output/output.h"

/* On failure, this says what is wrong and returns NULL. */
static char *read_rules(const Call *call)
{
    const char *resource = option_value(call, "resource");
    const char *hosts = resource ? resource : operand(call, 2);
    const char *protocol = option_value(call, "protocol");
    const char *path = option_value(call, "path");
    g_autoptr(GString) methods = g_string_new(NULL);
    for (guint i = 0; i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        if (g_str_equal(given->option->name, "method"))
            g_string_append_printf(methods, "%s%s", methods->len ? "," : "", given->value);
    }
    if (!hosts || (resource && operand(call, 2)))
        usage_error(call, "expected one list of hosts, as in: example.com:443,*.example.org");
    else if (protocol && g_ascii_strcasecmp(protocol, "tcp") != 0)
        usage_error(call, "--protocol can only be tcp, since nothing else leaves a sandbox");
    else if (path && *path != '/')
        usage_error(call, "--path must begin with a slash, and '%s' does not", path);
    else if (!path && !has_option(call, "method"))
        return g_strdup(hosts);
    else {
        g_autoptr(GString) list = g_string_new(hosts);
        g_autoptr(GString) glob = g_string_new(path ? path : "/**");
        g_string_replace(methods, " ", "", 0);
        g_string_replace(list, ", ", ",", 0);
        g_string_replace(glob, " ", "%20", 0);
        return g_strjoin(" ",
                         !has_option(call, "method") ? "ANY"
                         : methods->len              ? methods->str
                                                     : ",",
                         list->str, glob->str, NULL);
    }
    return NULL;
}

static int change_rules(const Call *call, SbxSandbox *scope)
{
    const char *verb = operand(call, 0);
    const char *id = option_value(call, "id");
    if (id && (operand(call, 2) || has_option(call, "resource")))
        return usage_error(call, "give either --id or hosts");
    g_autofree char *rules = id ? NULL : read_rules(call);
    g_autoptr(SbxError) error = NULL;
    if (id)
        sbx_network_remove_rule_by_id(call->client, scope, id, call->cancel, &error);
    else if (!rules)
        return EXIT_USAGE;
    else if (g_str_equal(verb, "rm"))
        sbx_network_remove_rules(call->client, scope, rules, call->cancel, &error);
    else
        sbx_network_add_rules(call->client, scope,
                              g_str_equal(verb, "allow") ? SBX_RULE_ALLOW : SBX_RULE_DENY, rules,
                              call->cancel, &error);
    return error ? failure(call, error) : EXIT_OK;
}

static int init(const Call *call, SbxSandbox *scope)
{
    g_autoptr(SbxError) error = NULL;
    return sbx_network_set_preset(call->client, scope, operand(call, 1), call->cancel, &error)
               ? EXIT_OK
               : failure(call, error);
}

static int reset(const Call *call, SbxSandbox *scope)
{
    g_autoptr(SbxError) error = NULL;
    if (!confirm(call, scope ? "Remove this sandbox's own network rules and preset?"
                             : "Remove the global network rules and preset?"))
        return EXIT_FAILED;
    return sbx_network_reset(call->client, scope, call->cancel, &error) ? EXIT_OK
                                                                        : failure(call, error);
}

#define RULE_OPTIONS "sandbox resource method path protocol"
#define LS_OPTIONS "sandbox wide type source decision include-inactive"

static const Verb verbs[] = {
    {"init", "open|balanced|locked-down", 1, 1, "sandbox", init},
    {"set-default", "open|balanced|locked-down", 1, 1, "sandbox", init},
    {"allow network", "HOSTS", 0, 1, RULE_OPTIONS, change_rules},
    {"deny network", "HOSTS", 0, 1, RULE_OPTIONS, change_rules},
    {"rm network", "HOSTS", 0, 1, RULE_OPTIONS " id", change_rules},
    {"reset", "", 0, 0, "sandbox force", reset},
    {"ls", "[SANDBOX]", 0, 1, LS_OPTIONS, policy_ls},
    {"list", "[SANDBOX]", 0, 1, LS_OPTIONS, policy_ls},
    {"inspect", "ID", 1, 1, "sandbox", policy_inspect},
    {"log", "[SANDBOX]", 0, 1, "sandbox limit type", policy_log},
    {"check network", "HOST[:PORT]", 1, 1, "sandbox method", policy_check_network},
    {"check http", "URL", 1, 1, "sandbox method", policy_check_network},
    {"check command", "COMMAND", 1, G_MAXUINT, "mode unsandboxed settings claude-settings",
     policy_check_command},
    {"approval ls", "[SANDBOX]", 0, 1, "sandbox", policy_approval_ls},
    {"approval inspect", "ID", 1, 1, "", policy_approval_inspect},
    {"approval respond", "ID --option ANSWER", 1, 1, "option", policy_approval_respond},
    {0},
};

static int policy(Call *call)
{
    int status = 0;
    const Verb *verb = find_verb(call, &status);
    if (!verb)
        return status;
    guint words = count_words(verb);
    const char *name = g_str_equal(verb->operands, "[SANDBOX]") && operand(call, words)
                           ? operand(call, words)
                           : option_value(call, "sandbox");
    g_autoptr(SbxError) error = NULL;
    /* The log also has records that are no sandbox's. */
    g_autoptr(SbxSandbox) scope =
        name && verb->run != policy_log ? sbx_sandbox_open(call->client, name, &error) : NULL;
    return error ? failure(call, error) : verb->run(call, scope);
}

static const Option policy_options[] = {
    {"sandbox", 0, "SANDBOX", "That sandbox's rules, and not the global ones"},
    {"method", 0, "METHODS", "Of an HTTP rule: GET,HEAD or ANY. Of a check: one (default: GET)"},
    {"path", 0, "GLOB", "Of an HTTP rule (default: /**)"},
    {"protocol", 0, "tcp", "The only one there is"},
    {"resource", 0, "HOSTS", "Another way to give HOSTS"},
    {"id", 0, "ID", "For rm: the rule, as ls names it"},
    {"force", 'f', NULL, "For reset: do not ask"},
    {"wide", 0, NULL, "For ls: list each rule of a preset"},
    {"type", 0, "TYPE", "For ls and log: only network or http", "network|http"},
    {"source", 0, "SOURCE", "For ls: only administrator, global, sandbox, kit or preset",
     "administrator|global|sandbox|kit|preset"},
    {"decision", 0, "DECISION", "For ls: only allow or deny", "allow|deny"},
    {"include-inactive", 0, NULL, "For ls: also allows that do not count"},
    {"limit", 0, "N", "For log: the latest N of each list"},
    {"option", 0, "ANSWER", "For respond: once, sandbox (or allow), always or dismiss",
     "once|sandbox|always|dismiss"},
    {"mode", 0, "MODE", "For check command: auto-allow or regular", "auto-allow|regular"},
    {"unsandboxed", 0, NULL, "For check command: it is to be retried outside the sandbox"},
    {0},
};

const Command policy_command = {
    .name = "policy",
    .heading = "Network and credentials",
    .operands = "VERB",
    .summary = "Change, list and check network rules, and answer approvals",
    .verb_help = "  init PRESET                     Choose open, balanced or locked-down\n"
                 "  allow|deny|rm network HOSTS     Add or remove rules; any deny wins\n"
                 "  reset                           Remove the rules and the preset\n"
                 "  ls [SANDBOX], inspect ID        Show the rules\n"
                 "  log [SANDBOX]                   Count what was allowed and blocked\n"
                 "  check network HOST[:PORT]       Name the rule that decides on a connection\n"
                 "  check http URL                  The same for a request\n"
                 "  check command COMMAND           Say whether a shell command needs approval\n"
                 "  approval ls|inspect|respond     Answer the connections that wait\n",
    .example = "sbx policy deny network api.github.com --method DELETE --path '/repos/**'",
    .options = (const Option *const[]){policy_options, settings_file_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = policy,
};
