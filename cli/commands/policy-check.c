/* sbx policy check, for hosts, requests and shell commands. */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "commands/policy.h"
#include "commands/rules.h"
#include "output/output.h"

int policy_check_command(const Call *call, SbxSandbox *scope)
{
    const char *mode = option_value(call, "mode");
    if (mode && !g_str_equal(mode, "auto-allow") && !g_str_equal(mode, "regular"))
        return usage_error(call, "--mode is auto-allow or regular, not '%s'", mode);
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxPolicy) policy = read_policy(call, NULL, FALSE, &error);
    if (policy && mode)
        sbx_policy_set_auto_allow(policy, g_str_equal(mode, "auto-allow"));
    /* One argument is a command line. Several are words that a shell has taken apart already. */
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 2; operand(call, i); i++) {
        g_autofree char *quoted = g_shell_quote(operand(call, i));
        g_string_append_printf(line, "%s%s", i > 2 ? " " : "",
                               operand(call, 3) ? quoted : operand(call, i));
    }
    guint32 flags = has_option(call, "unsandboxed") ? SBX_CHECK_UNSANDBOXED : 0;
    g_autoptr(JsonNode) verdict =
        policy ? take_json(sbx_policy_check_command(policy, line->str, flags, &error)) : NULL;
    if (!verdict)
        return failure(call, error);
    JsonObject *fields = json_node_get_object(verdict);
    g_autofree char *decision = format_member(fields, "decision");
    g_autofree char *reason = format_member(fields, "reason");
    g_autofree char *rule = format_member(fields, "rule");
    g_autofree char *source = format_member(fields, "source");
    if (wants_json(call))
        print_json(verdict);
    else if (*rule)
        printf("%s: %s (%s, from %s)\n", decision, reason, rule, source);
    else
        printf("%s: %s\n", decision, reason);
    return g_str_equal(decision, "allow") ? EXIT_OK : EXIT_FAILED;
}

int policy_check_network(const Call *call, SbxSandbox *scope)
{
    const char *method = option_value(call, "method");
    const char *target = operand(call, 2);
    /* A path is never passed over in silence. */
    const char *path =
        strchr(strstr(target, "://") ? strstr(target, "://") + strlen("://") : target, '/');
    if (!method && (g_str_equal(operand(call, 1), "http") || (path && path[1])))
        method = "GET";
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) verdict =
        take_json(sbx_network_check(call->client, scope, method, target, call->cancel, &error));
    if (!verdict)
        return failure(call, error);
    JsonObject *fields = json_node_get_object(verdict);
    gboolean allowed = json_object_get_boolean_member(fields, "allowed");
    if (wants_json(call)) {
        print_json(verdict);
        return allowed ? EXIT_OK : EXIT_FAILED;
    }
    static const char *const parts[][3] = {{"", "decision", ": "},
                                           {"", "method", " "},
                                           {"", "host", ""},
                                           {"", "path", ""},
                                           {": ", "reason", ""},
                                           {"; ", "note", ""},
                                           {"\nTo allow it: ", "fix", ""}};
    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *value = format_member(fields, parts[i][1]);
        if (*value)
            printf("%s%s%s", parts[i][0], value, parts[i][2]);
    }
    gboolean is_narrow = allowed && !method && json_object_get_boolean_member(fields, "web_only");
    puts(!is_narrow ? ""
         : json_object_get_boolean_member(fields, "inspected")
             ? "; only HTTP passes, and each request is checked"
             : "; only HTTP and TLS pass");
    return allowed ? EXIT_OK : EXIT_FAILED;
}
