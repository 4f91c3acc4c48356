/* Schema 1 becomes schema 2, and that becomes schema 3. */
#include <string.h>

#include "base/text.h"
#include "kit/capability.h"
#include "kit/expand.h"

static void move(JsonObject *to, const char *new_name, JsonObject *from, const char *old_name)
{
    if (sbx_json_get(from, old_name))
        json_object_set_member(to, new_name, sbx_json_copy_node(sbx_json_get(from, old_name)));
}

static void upgrade_credentials(JsonObject *second, JsonObject *first)
{
    JsonObject *network = sbx_json_get_object(first, "network");
    JsonObject *services = sbx_json_get_object(network, "serviceDomains");
    JsonObject *sources = sbx_json_get_object(sbx_json_get_object(first, "credentials"), "sources");
    JsonObject *hosts = sbx_json_get_object(sbx_json_get_object(second, "permissions"), "network");
    g_autoptr(JsonObject) keys = json_object_new();
    g_autoptr(GList) domains = services ? json_object_get_members(services) : NULL;
    for (GList *domain = domains; domain; domain = domain->next) {
        const char *service = sbx_json_get_string(services, domain->data);
        JsonObject *auth =
            sbx_json_get_object(sbx_json_get_object(network, "serviceAuth"), service);
        if (!sbx_json_get(keys, service)) {
            JsonObject *credential =
                sbx_json_append_object(sbx_json_ensure_array(second, "credentials"));
            const char *variable =
                sbx_json_string_at(sbx_json_get_object(sources, service), "env", 0);
            json_object_set_string_member(credential, "service", service);
            sbx_json_copy_members(credential, sbx_json_get_object(sources, service), "required");
            json_object_set_string_member(sbx_json_add_object(keys, service), "name",
                                          variable ? variable : "");
            json_object_set_object_member(credential, "apiKey",
                                          json_object_ref(sbx_json_get_object(keys, service)));
        }
        JsonObject *rule = sbx_json_append_object(
            sbx_json_ensure_array(sbx_json_get_object(keys, service), "inject"));
        json_object_set_string_member(rule, "domain", domain->data);
        move(rule, "header", auth, "headerName");
        move(rule, "format", auth, "valueFormat");
        if (!sbx_json_get(network, "allowedDomains"))
            json_array_add_string_element(sbx_json_ensure_array(hosts, "allow"), domain->data);
    }
}

static JsonObject *upgrade_first(JsonObject *first)
{
    JsonObject *second = json_object_new();
    JsonObject *agent =
        sbx_json_get_object(first, sbx_json_get(first, "agent") ? "agent" : "sandbox");
    JsonObject *network = sbx_json_get_object(first, "network");
    JsonObject *commands = sbx_json_get_object(first, "commands");
    sbx_json_copy_members(second, first,
                          "kind name version displayName description sourceURL licenses "
                          "security extends requires volumes environment");
    if (agent) {
        JsonObject *sandbox = sbx_json_add_object(second, "sandbox");
        JsonObject *entrypoint = sbx_json_get_object(agent, "entrypoint");
        sbx_json_copy_members(sandbox, agent, "image");
        move(sandbox, "entrypoint", entrypoint, "run");
        move(sbx_json_ensure_object(sandbox, "command"), "default", entrypoint, "args");
        move(sbx_json_ensure_object(sandbox, "command"), "interactive", entrypoint, "ttyArgs");
    }
    JsonObject *instructions = sbx_json_add_object(second, "agentInstructions");
    move(instructions, "filename", agent, "aiFilename");
    move(instructions, "content", first,
         sbx_json_get(first, "agentContext") ? "agentContext" : "memory");
    JsonObject *hosts = sbx_json_add_object(sbx_json_add_object(second, "permissions"), "network");
    move(hosts, "allow", network, "allowedDomains");
    move(hosts, "deny", network, "deniedDomains");
    move(second, "ports", sbx_json_get(first, "publishedPorts") ? first : network,
         "publishedPorts");
    JsonObject *setup = sbx_json_add_object(second, "setup");
    sbx_json_copy_members(setup, commands, "install startup");
    move(setup, "files", commands, "initFiles");
    upgrade_credentials(second, first);
    return second;
}

/* Returns its config. */
static JsonObject *add_request(JsonObject *third, const char *name, gboolean is_optional)
{
    JsonObject *entry = sbx_json_append_object(sbx_json_ensure_array(third, "capabilities"));
    g_autofree char *type = g_strconcat(SBX_CAPABILITY_NAMESPACE, name, NULL);
    json_object_set_string_member(entry, "type", type);
    if (is_optional)
        json_object_set_boolean_member(entry, "optional", TRUE);
    return sbx_schema_exists(name) ? sbx_json_add_object(entry, "config") : NULL;
}

/* There a wildcard lets a credential's domain through, and here it must be named. */
static void name_covered_domain(JsonObject *hosts, const char *domain)
{
    SbxEndpoint server;
    SbxPattern pattern;
    const char *entry = NULL;
    for (guint i = 0; (entry = sbx_json_string_at(hosts, "allow", i)); i++) {
        if (!strchr(entry, '*') || !sbx_pattern_parse(&pattern, entry, NULL) ||
            !sbx_endpoint_init(&server, domain, 443, NULL) ||
            !sbx_pattern_matches(&pattern, &server))
            continue;
        g_autofree char *named = g_strconcat(server.host, ":443", NULL);
        json_array_add_string_element(sbx_json_ensure_array(hosts, "allow"), named);
        return;
    }
}

static void convert_access(JsonObject *third, JsonObject *second, GPtrArray *variables)
{
    JsonObject *given = sbx_json_get_object(sbx_json_get_object(second, "permissions"), "network");
    g_autoptr(JsonObject) hosts = sbx_json_copy(given);
    JsonObject *old = NULL;
    for (guint i = 0; (old = sbx_json_object_at(second, "credentials", i)); i++) {
        JsonObject *config =
            add_request(third, "credential@1", !sbx_json_get_bool(old, "required", FALSE));
        g_autofree char *service =
            g_strdelimit(g_strdup(sbx_json_get_string(old, "service")), "_", '-');
        g_autofree char *upper = g_strdelimit(g_ascii_strup(service, -1), "-", '_');
        JsonObject *key = sbx_json_get_object(old, "apiKey");
        json_object_set_string_member(config, "service", service);
        json_object_set_string_member(config, "phase", "runtime");
        sbx_json_copy_members(config, old, "apiKey oauth");
        if (sbx_json_get(config, "oauth"))
            json_object_remove_member(sbx_json_get_object(config, "oauth"), "skipIfEnv");
        sbx_strings_add_printf(variables, "SBX_CRED_%s_MODE", upper);
        sbx_strings_add(variables, sbx_json_get_string_or(key, "name", NULL), NULL);
        for (guint j = 0; j < sbx_json_count(key, "inject"); j++)
            name_covered_domain(
                hosts, sbx_json_get_string(sbx_json_object_at(key, "inject", j), "domain"));
    }
    if (json_object_get_size(hosts) == 0)
        return;
    /* The older schema had no phases, so its install commands reached the same hosts. */
    JsonObject *policy = add_request(third, "network-policy@1", FALSE);
    if (sbx_json_get(sbx_json_get_object(second, "setup"), "install"))
        json_object_set_object_member(policy, "install", sbx_json_copy(hosts));
    json_object_set_object_member(policy, "runtime", g_steal_pointer(&hosts));
}

/* An argument with `env` is how schema 3 sets a variable without a recipe. */
static gboolean convert_variables(SbxKit *kit, JsonObject *third, JsonObject *second,
                                  GPtrArray *variables, GError **error)
{
    JsonObject *given =
        sbx_json_get_object(sbx_json_get_object(second, "environment"), "variables");
    g_autoptr(GList) names = given ? json_object_get_members(given) : NULL;
    for (GList *name = names; name; name = name->next) {
        const char *value = sbx_json_get_string(given, name->data);
        g_autofree char *lone = sbx_dup_lone_argument(value);
        g_autofree char *own = g_strconcat("env_", name->data, NULL);
        g_autofree char *path = g_strconcat("environment.variables.", name->data, NULL);
        JsonObject *args = sbx_json_ensure_object(third, "args");
        JsonObject *argument =
            lone ? sbx_json_get_object(args, lone) : sbx_json_add_object(args, own);
        if (!argument || sbx_json_get(argument, "env") || (!lone && sbx_has_reference(value)))
            return sbx_kit_fail(kit, path, error,
                                "it can be converted only if it is plain text, or "
                                "one argument that no other variable takes");
        if (!lone)
            json_object_set_string_member(argument, "default", value);
        json_object_set_string_member(argument, "env", name->data);
        sbx_strings_add(variables, name->data, NULL);
    }
    return TRUE;
}

static void convert_setup(JsonObject *third, JsonObject *second, const GPtrArray *variables)
{
    static const char *const lists[] = {"install", "startup"};
    JsonObject *setup = sbx_json_get_object(second, "setup");
    g_autoptr(JsonObject) config = json_object_new();
    JsonObject *old = NULL;
    for (gsize list = 0; list < G_N_ELEMENTS(lists); list++) {
        for (guint i = 0; (old = sbx_json_object_at(setup, lists[list], i)); i++) {
            JsonObject *hook = sbx_json_append_object(sbx_json_ensure_array(config, lists[list]));
            sbx_json_copy_members(hook, old,
                                  list == 0 ? "command user description"
                                            : "command user description background");
            sbx_json_set_strings(hook, "env", sbx_strv(variables));
        }
    }
    for (guint i = 0; (old = sbx_json_object_at(setup, "files", i)); i++) {
        JsonObject *file = sbx_json_append_object(sbx_json_ensure_array(config, "files"));
        g_autoptr(GString) content = g_string_new(sbx_json_get_string(old, "content"));
        g_string_replace(content, "${WORKDIR}", "${{ kit.env.WORKSPACE_DIR }}", 0);
        sbx_json_copy_members(file, old, "path mode description");
        json_object_set_string_member(file, "content", content->str);
        json_object_set_boolean_member(file, "overwrite",
                                       !sbx_json_get_bool(old, "onlyIfMissing", FALSE));
    }
    sbx_json_copy_members(config,
                          sbx_json_get_object(sbx_json_get_object(second, "sandbox"), "command"),
                          "interactive");
    if (json_object_get_size(config) > 0)
        sbx_json_copy_members(add_request(third, "lifecycle@1", FALSE), config,
                              "install startup files interactive");
}

static void convert_rest(JsonObject *third, JsonObject *second, gboolean is_mixin)
{
    JsonObject *old = NULL;
    for (guint i = 0; (old = sbx_json_object_at(second, "ports", i)); i++) {
        JsonObject *port = add_request(third, "port@1", FALSE);
        sbx_json_copy_members(port, old, "container name");
        move(port, "transport", old, "protocol");
    }
    for (guint i = 0; (old = sbx_json_object_at(second, "volumes", i)); i++) {
        JsonObject *volume = add_request(third, "volume@1", FALSE);
        sbx_json_copy_members(volume, old, "path size mode");
        json_object_set_boolean_member(volume, "tmpfs",
                                       sbx_json_get_string_or(old, "type", NULL) != NULL);
    }
    if ((old = sbx_json_get_object(sbx_json_get_object(second, "sandbox"), "resources")))
        sbx_json_copy_members(add_request(third, "resources@1", TRUE), old, "cpu memory");
    if (sbx_json_get_bool(sbx_json_get_object(second, "security"), "privileged", FALSE))
        add_request(third, "privileged@1", FALSE);
    old = sbx_json_get_object(second, "agentInstructions");
    if (sbx_json_get_string_or(old, "content", NULL) ||
        (!is_mixin && sbx_json_get(old, "filename")))
        sbx_json_copy_members(add_request(third, "agent-context@1", TRUE), old,
                              is_mixin ? "content" : "filename content");
}

static gboolean describe_image(SbxKit *kit, JsonObject *second, gboolean is_mixin, GError **error)
{
    JsonObject *sandbox = sbx_json_get_object(second, "sandbox");
    JsonObject *command = sbx_json_get_object(sandbox, "command");
    if (sbx_json_get(second, "extends") || sbx_json_get(second, "mixins"))
        return sbx_kit_fail(
            kit, sbx_json_get(second, "extends") ? "extends" : "mixins", error,
            "it cannot be converted; make this kit a mixin, and give each with --kit");
    if (is_mixin ? sandbox != NULL : !sbx_json_get(sandbox, "image"))
        return sbx_kit_fail(kit, "kind", error,
                            is_mixin ? "a mixin has no image" : "it needs an image");
    kit->legacy = json_object_new();
    sbx_json_copy_members(kit->legacy, sandbox, "image");
    JsonObject *config = sbx_json_add_object(kit->legacy, "config");
    move(config, "Entrypoint", sandbox, "entrypoint");
    if (sbx_json_get(config, "Entrypoint"))
        sbx_json_add_array(config, "Cmd");
    move(config, "Cmd", command ? command : sandbox, command ? "default" : "command");
    return TRUE;
}

gboolean sbx_kit_convert(SbxKit *kit, GHashTable *spellings, GError **error)
{
    gboolean is_first = g_str_equal(sbx_json_get_string(kit->descriptor, "schemaVersion"), "1");
    g_autoptr(JsonNode) root = json_node_init_object(json_node_alloc(), kit->descriptor);
    if (!sbx_schema_check(kit, is_first ? "descriptor@1" : "descriptor@2", root, "", spellings,
                          error))
        return FALSE;
    gboolean is_mixin = sbx_kit_is(kit, "mixin");
    g_autoptr(JsonObject) second =
        is_first ? upgrade_first(kit->descriptor) : json_object_ref(kit->descriptor);
    g_autoptr(JsonObject) third = json_object_new();
    const char *version = sbx_json_get_string(second, "version");
    json_object_set_string_member(third, "schemaVersion", "3");
    json_object_set_string_member(third, "kind", is_mixin ? "mixin" : "workload");
    json_object_set_string_member(
        third, "version", sbx_text_matches(version, "[0-9]+(\\.[0-9A-Za-z-]+)*") ? version : "0");
    sbx_json_copy_members(third, second, "displayName description licenses args");
    move(third, "sourceUrl", second, "sourceURL");
    sbx_json_set_strings(third, "provides",
                         (const char *[]){sbx_json_get_string(second, "name"), NULL});
    const char *agent = sbx_json_get_string(sbx_json_get_object(second, "requires"), "agent");
    if (agent)
        sbx_json_set_strings(third, "requires", (const char *[]){agent, NULL});
    g_autoptr(GPtrArray) variables = sbx_strings_new();
    sbx_strings_add(variables, "WORKSPACE_DIR", "SANDBOX_NAME", "IS_SANDBOX", NULL);
    if (!describe_image(kit, second, is_mixin, error) ||
        !convert_variables(kit, third, second, variables, error))
        return FALSE;
    convert_access(third, second, variables);
    convert_setup(third, second, variables);
    convert_rest(third, second, is_mixin);
    json_object_unref(kit->descriptor);
    kit->descriptor = g_steal_pointer(&third);
    g_clear_pointer(&kit->lines, g_hash_table_unref);
    return TRUE;
}
