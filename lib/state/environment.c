#include "state/environment.h"

#include <string.h>

#include "base/text.h"
#include "ipc/guest.h"
#include "policy/environment.h"
#include "policy/mask.h"
#include "secret/secret.h"
#include "state/variables.h"

static GPtrArray *inherit(const char *planted)
{
    g_autoptr(SbxEnvironmentFilter) filter = sbx_environment_filter_new();
    g_auto(GStrv) own = g_get_environ();
    g_autoptr(GPtrArray) offered = sbx_strings_new();
    sbx_strings_add_all(offered, (const char *const *)own);
    sbx_strings_add(offered, planted, NULL);
    GPtrArray *kept = sbx_strings_new();
    for (guint i = 0; i < offered->len; i++)
        if (strchr(offered->pdata[i], '=') &&
            sbx_environment_classify(filter, offered->pdata[i]) == SBX_VARIABLE_ORDINARY)
            sbx_strings_add(kept, offered->pdata[i], NULL);
    return kept;
}

static void add_process_defaults(GPtrArray *environment, const SbxRecord *record)
{
    sbx_strings_add_printf(environment, "PATH=%s", record->search_path);
    /* A rebuilt folder is on another file system than the folders in it. */
    sbx_strings_add(environment, "GIT_DISCOVERY_ACROSS_FILESYSTEM=1", NULL);
    if (sbx_options_is_throwaway(record->options))
        return;
    sbx_strings_add(environment, "HOME=" SBX_JAIL_HOME, "LANG=C.UTF-8", "SHELL=/bin/bash", NULL);
    sbx_strings_add_printf(environment, "USER=%s", g_get_user_name());
    sbx_strings_add_printf(environment, "LOGNAME=%s", g_get_user_name());
    sbx_strings_add_all(environment, sbx_strv(record->plan->variables));
}

/* The image's and the kits'. What they keep from the proxy adds to what we do. */
static void add_image_variables(GPtrArray *environment, const SbxPlan *plan, const char *own_hosts)
{
    g_autoptr(GPtrArray) variables = sbx_strings_new();

    sbx_strings_add(environment, "PATH=" SBX_SYSTEM_PATH, NULL);
    for (guint i = 0; i < plan->variables->len; i++) {
        const char *entry = plan->variables->pdata[i];
        gboolean is_bypass = g_ascii_strncasecmp(entry, "NO_PROXY=", strlen("NO_PROXY=")) == 0;
        sbx_strings_add_printf(variables, "%s%s%s", entry, is_bypass ? "," : "",
                               is_bypass ? own_hosts : "");
    }
    sbx_variables_merge(environment, variables);
}

static void remove_denied(GPtrArray *environment, const GPtrArray *rules)
{
    for (guint i = environment->len; i-- > 0;) {
        g_autofree char *name =
            g_strndup(environment->pdata[i], strcspn(environment->pdata[i], "="));
        if (sbx_rules_find(rules, SBX_POLICY_DENY_ENV, name))
            g_ptr_array_remove_index(environment, i);
    }
}

static void add_identity(GPtrArray *environment, const SbxRecord *record)
{
    const char *workspace = sbx_options_get_workspace_target(record->options);
    g_autoptr(GPtrArray) identity = sbx_strings_new();
    sbx_strings_add(identity, "IS_SANDBOX=1",
                    sbx_options_is_throwaway(record->options) ? "SANDBOX_RUNTIME=1" : NULL, NULL);
    sbx_strings_add_printf(identity, "SANDBOX_NAME=%s", record->options->name);
    sbx_strings_add_printf(identity, "SANDBOX_ID=%s", record->id);
    g_autofree char *title = sbx_agent_dup_title(record->options->agent);
    sbx_strings_add_printf(identity, "SBX_AGENT=%s", title);
    for (guint i = environment->len; i-- > 0;)
        if (g_str_has_prefix(environment->pdata[i], "WORKSPACE_DIR="))
            g_ptr_array_remove_index(environment, i);
    if (workspace)
        sbx_strings_add_printf(identity, "WORKSPACE_DIR=%s", workspace);
    sbx_variables_merge(environment, identity);
}

void sbx_environment_add_proxy(GPtrArray *environment, const char *address, const char *bypass,
                               const char *bundle)
{
    static const char *const proxies[] = {"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"};
    static const char *const trust[] = {"SSL_CERT_FILE",      "NODE_EXTRA_CA_CERTS",
                                        "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                        "GIT_SSL_CAINFO",     "AWS_CA_BUNDLE"};
    for (gsize i = 0; i < G_N_ELEMENTS(proxies); i++)
        sbx_strings_add_printf(environment, "%s=http://%s", proxies[i], address);
    sbx_strings_add_printf(environment, "NO_PROXY=%s", bypass);
    sbx_strings_add_printf(environment, "no_proxy=%s", bypass);
    for (gsize i = 0; i < G_N_ELEMENTS(trust); i++)
        sbx_strings_add_printf(environment, "%s=%s", trust[i], bundle);
}

void sbx_environment_add_secrets(GPtrArray *environment, const GPtrArray *secrets)
{
    g_autoptr(GPtrArray) stand_ins = sbx_secrets_list_variables(secrets);
    sbx_variables_merge(environment, stand_ins);
    sbx_secrets_configure_git(secrets, environment);
}

void sbx_environment_list_masked(const GPtrArray *rules, const GPtrArray *given, GPtrArray *masked)
{
    for (guint i = 0; i < rules->len; i++) {
        const SbxRule *rule = rules->pdata[i];
        if (!rule->mask || sbx_rules_find_variable_mask(rules, rule->value) != rule)
            continue;
        const char *value = given ? g_environ_getenv((char **)given->pdata, rule->value) : NULL;
        value = value ? value : g_getenv(rule->value);
        if (value && *value)
            sbx_strings_add_printf(masked, "%s=%s", rule->value, value);
    }
}

GPtrArray *sbx_environment_build(const SbxCommand *command, const SbxRecord *record,
                                 const SbxImage *image, const GPtrArray *secrets, GPtrArray *masked)
{
    GPtrArray *environment = sbx_strings_new();
    g_autofree char *own_hosts = g_strconcat(
        SBX_LOOPBACK_HOSTS ",127.0.0.0/8,", image ? SBX_GUEST_ADDRESS : SBX_GATEWAY_ADDRESS, ",",
        sbx_options_is_throwaway(record->options) ? g_get_host_name() : record->options->name,
        NULL);
    sbx_environment_add_proxy(
        environment, SBX_GATEWAY_ADDRESS ":" G_STRINGIFY(SBX_GATEWAY_PROXY_PORT), own_hosts,
        image ? SBX_GUEST_CA_BUNDLE : SBX_JAIL_FILES "/" SBX_JAIL_CA_BUNDLE_NAME);
    if (!sbx_options_is_throwaway(record->options))
        sbx_strings_add(environment, "MCP_GATEWAY_URL=" SBX_MCP_URL, NULL);
    if (command->terminal)
        sbx_strings_add(environment, "TERM=xterm-256color", NULL);
    if (image)
        add_image_variables(environment, record->plan, own_hosts);
    else
        add_process_defaults(environment, record);
    g_autoptr(GPtrArray) inherited =
        sbx_options_is_throwaway(record->options) ? inherit(command->planted) : NULL;
    if (inherited)
        sbx_variables_merge(environment, inherited);
    sbx_environment_add_secrets(environment, secrets);
    g_autoptr(GPtrArray) named = sbx_strings_new();
    sbx_variables_merge(named, record->options->variables);
    sbx_variables_merge(named, command->variables);
    sbx_variables_merge(environment, named);
    sbx_environment_list_masked(record->options->rules, named, masked);
    remove_denied(environment, record->options->rules);
    add_identity(environment, record);
    return environment;
}
