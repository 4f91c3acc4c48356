/* sbx proxy and its verbs. */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "commands/rules.h"
#include "output/output.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxProxy, sbx_proxy_free)

static int print_ca(const Call *call)
{
    g_autoptr(SbxError) error = NULL;
    char *pem = sbx_client_read_proxy_ca(call->client, &error);
    if (!pem)
        return failure(call, error);
    (void)fputs(pem, stdout);
    sbx_free(pem);
    return EXIT_OK;
}

static int print_token(const Call *call)
{
    g_autoptr(SbxError) error = NULL;
    char *token = sbx_client_read_proxy_token(call->client, option_value(call, "listen"), &error);
    if (!token)
        return failure(call, error);
    puts(token);
    sbx_free(token);
    return EXIT_OK;
}

static void print_variable(JsonObject *variables, const char *name, JsonNode *node, void *unused)
{
    const char *value = json_node_get_string(node);
    gboolean is_plain = g_regex_match_simple("^[\\w/:.,@+=\\[\\]-]*\\z", value, 0, 0);
    g_autofree char *quoted = g_shell_quote(value);
    printf("%s=%s\n", name, is_plain ? value : quoted);
}

static int print_env(const Call *call)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) variables = take_json(
        sbx_client_describe_proxy_env(call->client, option_value(call, "listen"), &error));
    if (!variables)
        return failure(call, error);
    if (wants_json(call))
        print_json(variables);
    else
        json_object_foreach_member(json_node_get_object(variables), print_variable, NULL);
    return EXIT_OK;
}

static int serve(const Call *call)
{
    const char *name = option_value(call, "name");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSpec) spec = sbx_spec_new_proxy(option_value(call, "listen"), &error);
    if (!spec || (name && !sbx_spec_set_name(spec, name, &error)))
        return failure(call, error);
    g_autoptr(SbxProxy) proxy = apply_rules(call, spec, FALSE, &error)
                                    ? sbx_proxy_start(call->client, spec, call->cancel, &error)
                                    : NULL;
    if (!proxy)
        return failure(call, error);
    puts(sbx_proxy_get_address(proxy));
    (void)fflush(stdout);
    say("%s listens on %s; `sbx proxy env` prints the variables for clients",
        sbx_proxy_get_name(proxy), sbx_proxy_get_address(proxy));
    sbx_proxy_wait(proxy, call->cancel, &error);
    /* A signal is the usual way to end a server. */
    return sbx_error_get_code(error) == SBX_ERROR_CANCELLED ? EXIT_OK : failure(call, error);
}

static int proxy(Call *call)
{
    const char *verb = operand(call, 0);
    if (!verb)
        return serve(call);
    if (g_str_equal(verb, "ca"))
        return print_ca(call);
    if (g_str_equal(verb, "token"))
        return print_token(call);
    return g_str_equal(verb, "env")
               ? print_env(call)
               : usage_error(call, "expected ca, env, token or nothing, not '%s'", verb);
}

static const Option proxy_options[] = {
    {"listen", 0, "ADDRESS:PORT", "Default: 127.0.0.1:3128. Port 0 takes a free one"},
    {"name", 0, "NAME", "Its name, for `sbx policy --sandbox`"},
    {0},
};

const Command proxy_command = {
    .name = "proxy",
    .operands = "[ca | env | token]",
    .summary = "Run the proxy without a sandbox, or print what its clients need",
    .example = "sbx proxy --listen 127.0.0.1:3128",
    .options = (const Option *const[]){proxy_options, settings_file_options, network_options,
                                       credential_options, format_options, NULL},
    .max_operands = 1,
    .run = proxy,
};
