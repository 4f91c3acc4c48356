/* sbx secret and its verbs. */
#include <stdio.h>
#include <string.h>

#include "args/options.h"
#include "args/verbs.h"
#include "output/output.h"
#include "terminal/prompt.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSecret, sbx_secret_free)

static gboolean set_refresh(SbxSecret *secret, const char *text, SbxError **error)
{
    guint64 ms = 0;
    return (g_ascii_strcasecmp(text, "on-demand") == 0 ||
            sbx_parse_duration_ms(text, &ms, error)) &&
           sbx_secret_set_refresh_ms(secret, ms, error);
}

/* Scripts for Docker's sbx give it so. Other users could read it until now. */
static gboolean take_from_arguments(SbxSecret *secret, const char *value, SbxError **error)
{
    gboolean is_set = sbx_secret_set_value(secret, value, strlen(value), error);
    memset((char *)value, '*', strlen(value));
    say("a value among the arguments stays in your shell's history; a pipe or the prompt is safer");
    return is_set;
}

static gboolean apply_option(SbxSecret *secret, const char *name, const char *value,
                             SbxError **error)
{
    static const struct {
        const char *name;
        bool (*apply)(SbxSecret *secret, const char *value, SbxError **error);
    } setters[] = {{"host", sbx_secret_add_hosts},
                   {"header", sbx_secret_add_header},
                   {"placeholder", sbx_secret_set_stand_in},
                   {"command", sbx_secret_set_command},
                   {"ref", sbx_secret_set_reference}};
    for (gsize i = 0; i < G_N_ELEMENTS(setters); i++)
        if (g_str_equal(name, setters[i].name))
            return setters[i].apply(secret, value, error);
    if (g_str_equal(name, "token") || g_str_equal(name, "value"))
        return take_from_arguments(secret, value, error);
    return !g_str_equal(name, "refresh") || set_refresh(secret, value, error);
}

/* Returns 0, or the exit status after saying what is wrong. */
static int fill_secret(const Call *call, const char *name, SbxSecret *secret)
{
    guint commands = count_option(call, "command") + count_option(call, "ref");
    guint sources = commands + count_option(call, "token") + count_option(call, "value");
    if (sources + count_option(call, "value-stdin") > 1)
        return usage_error(call, "give the value in one way only");
    if (has_option(call, "refresh") && commands == 0)
        return usage_error(call, "--refresh goes with --command or --ref");
    for (guint i = 0; i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        g_autoptr(SbxError) error = NULL;
        if (!apply_option(secret, given->option->name, given->value, &error))
            return failure(call, error);
    }
    return sources > 0 ? 0 : read_secret_value(call, name, secret);
}

static char *store(const Call *call, SbxSandbox *scope, const SbxSecret *secret, SbxError **error)
{
    guint32 flags = (has_option(call, "no-verify") ? SBX_STORE_NO_VERIFY : 0) |
                    (has_option(call, "show-error") ? SBX_STORE_SHOW_ERROR : 0);
    char *row =
        sbx_secrets_store(call->client, scope, secret,
                          flags | (may_ask(call) ? 0 : SBX_STORE_REPLACE), call->cancel, error);
    if (row || sbx_error_get_code(*error) != SBX_ERROR_EXISTS ||
        !confirm(call, "That secret exists. Replace it?"))
        return row;
    g_clear_pointer(error, sbx_error_free);
    return sbx_secrets_store(call->client, scope, secret, flags | SBX_STORE_REPLACE, call->cancel,
                             error);
}

static int set(const Call *call, SbxSandbox *scope)
{
    gboolean is_custom = !operand(call, 1);
    const char *name = is_custom ? option_value(call, "env") : operand(call, 1);
    if (is_custom && (count_option(call, "env") != 1 || !has_option(call, "host")))
        return usage_error(call, "set-custom needs one --env VARIABLE, and --host HOSTS");
    guint32 flags = (has_option(call, "oauth") ? SBX_SECRET_OAUTH : 0) |
                    (has_option(call, "query") ? SBX_SECRET_IN_QUERY : 0) |
                    (has_option(call, "body") ? SBX_SECRET_IN_BODY : 0);
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSecret) secret =
        (is_custom ? sbx_secret_new_custom : sbx_secret_new)(name, flags, &error);
    int status = secret ? fill_secret(call, name, secret) : failure(call, error);
    if (status != 0)
        return status;
    g_autoptr(JsonNode) row = take_json(store(call, scope, secret, &error));
    if (!row)
        return failure(call, error);
    g_autofree char *stored = format_member(json_node_get_object(row), "name");
    g_autofree char *stand_in = format_member(json_node_get_object(row), "stand_in");
    g_autofree char *hosts = format_member(json_node_get_object(row), "hosts");
    if (wants_json(call))
        print_json(row);
    else if (!*hosts)
        say("stored '%s'", stored);
    else
        say("stored '%s'. Sandboxes see the stand-in %s, which works at %s if the network rules "
            "allow that",
            stored, stand_in, hosts);
    return EXIT_OK;
}

static JsonNode *import_some(const Call *call, SbxSandbox *scope, const char *service,
                             gboolean stores, SbxError **error)
{
    guint32 flags =
        (has_option(call, "force") ? SBX_STORE_REPLACE : 0) | (stores ? 0 : SBX_STORE_DRY_RUN);
    return take_json(sbx_secrets_import(call->client, scope, service, flags, call->cancel, error));
}

static gboolean lists(JsonObject *row, const char *member, const char *wanted)
{
    g_autofree char *joined = format_member(row, member);
    g_auto(GStrv) items = g_strsplit(joined, ", ", -1);
    for (char **item = items; wanted && *item; item++)
        if (g_ascii_strcasecmp(*item, wanted) == 0)
            return TRUE;
    return !wanted;
}

static int import(const Call *call, SbxSandbox *scope)
{
    static const char *const columns[] = {"NAME",   "name",   "VARIABLE", "variable",
                                          "RESULT", "result", NULL};
    const char *service = operand(call, 1);
    gboolean is_chosen = service || has_option(call, "all");
    gboolean is_dry = has_option(call, "dry-run");
    if (!is_chosen && !is_dry && !may_ask(call))
        return usage_error(call, "name a service, or give --all or --dry-run");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) rows = import_some(call, scope, service, is_chosen && !is_dry, &error);
    if (!rows)
        return failure(call, error);
    print_rows(call, rows, columns);
    if (json_array_get_length(json_node_get_array(rows)) == 0) {
        say("the variables of %s are not set; `sbx secret services` names them",
            service ? service : "every service");
        return service ? EXIT_FAILED : EXIT_OK;
    }
    for (guint i = 0; i < json_array_get_length(json_node_get_array(rows)); i++)
        if (lists(json_array_get_object_element(json_node_get_array(rows), i), "result", "invalid"))
            return EXIT_FAILED;
    if (is_chosen || is_dry)
        return EXIT_OK;
    if (!confirm(call, "Store those that were found?"))
        return EXIT_FAILED;
    g_autoptr(JsonNode) stored = import_some(call, scope, NULL, TRUE, &error);
    return stored ? EXIT_OK : failure(call, error);
}

static int list(const Call *call, SbxSandbox *scope)
{
    static const char *const columns[] = {
        "NAME",      "name",     "SANDBOX",  "sandbox", "SOURCE", "source", "VARIABLES",
        "variables", "STAND-IN", "stand_in", "HOSTS",   "hosts",  NULL};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) listing = take_json(sbx_secrets_list(call->client, scope, &error));
    if (!listing)
        return failure(call, error);
    JsonArray *rows = json_node_get_array(listing);
    int status = EXIT_OK;
    for (guint i = json_array_get_length(rows); i-- > 0;) {
        JsonObject *row = json_array_get_object_element(rows, i);
        const char *problem = json_object_get_string_member(row, "problem");
        if (problem) {
            say("%s", problem);
            status = EXIT_FAILED;
        }
        if (!lists(row, "hosts", option_value(call, "host")) ||
            !lists(row, "variables", option_value(call, "env-name")))
            json_array_remove_element(rows, i);
    }
    print_rows(call, listing, columns);
    return status;
}

static int services(const Call *call, SbxSandbox *scope)
{
    g_autoptr(JsonNode) rows = take_json(sbx_secrets_list_services());
    print_rows(call, rows,
               (const char *[]){"NAME", "name", "OAUTH", "oauth", "VARIABLES", "variables", "HOSTS",
                                "hosts", NULL});
    return EXIT_OK;
}

static char *find_by_stand_in(const Call *call, SbxSandbox *scope, const char *stand_in)
{
    g_autoptr(JsonNode) listing = take_json(sbx_secrets_list(call->client, scope, NULL));
    for (guint i = 0; listing && i < json_array_get_length(json_node_get_array(listing)); i++) {
        JsonObject *row = json_array_get_object_element(json_node_get_array(listing), i);
        if (lists(row, "kind", "custom") && lists(row, "stand_in", stand_in))
            return format_member(row, "name");
    }
    return NULL;
}

static int remove_secret(const Call *call, SbxSandbox *scope)
{
    const char *stand_in = option_value(call, "placeholder");
    if (!stand_in == !operand(call, 1))
        return usage_error(call, "expected either a name or --placeholder");
    g_autofree char *name =
        stand_in ? find_by_stand_in(call, scope, stand_in)
                 : g_strconcat(operand(call, 1), has_option(call, "oauth") ? ".oauth" : "", NULL);
    g_autoptr(SbxError) error = NULL;
    if (!name) {
        say("no custom secret has that stand-in");
        return EXIT_FAILED;
    }
    return sbx_secrets_remove(call->client, scope, name, call->cancel, &error)
               ? EXIT_OK
               : failure(call, error);
}

#define SET_OPTIONS                                                                                \
    "sandbox command ref refresh no-verify show-error force host header query value-stdin"

static const Verb verbs[] = {
    {"set", "SERVICE", 1, 1, SET_OPTIONS " token oauth", set},
    {"set-custom", "--env VARIABLE --host HOSTS", 0, 0, SET_OPTIONS " env value placeholder body",
     set},
    {"import", "[SERVICE]", 0, 1, "sandbox all force dry-run", import},
    {"ls", "", 0, 0, "sandbox host env-name", list},
    {"list", "", 0, 0, "sandbox host env-name", list},
    {"services", "", 0, 0, "", services},
    {"rm", "NAME", 0, 1, "sandbox placeholder oauth force", remove_secret},
    {0},
};

static int secret(Call *call)
{
    /* An empty filter keeps all of our memory out of a core dump. */
    FILE *filter = fopen("/proc/self/coredump_filter", "we");
    if (filter) {
        (void)fputs("0", filter);
        (void)fclose(filter);
    }
    int status = 0;
    const Verb *verb = find_verb(call, &status);
    if (!verb)
        return status;
    const char *name = option_value(call, "sandbox");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxSandbox) scope = name ? sbx_sandbox_open(call->client, name, &error) : NULL;
    return error ? failure(call, error) : verb->run(call, scope);
}

static const Option secret_options[] = {
    {"sandbox", 0, "SANDBOX", "That sandbox's secrets, and not the global ones"},
    {"command", 0, "COMMAND", "Get the value from this command, on the host"},
    {"ref", 0, "REFERENCE", "Get it from 1Password (op://...) or AWS (arn:...)"},
    {"refresh", 0, "DURATION", "Keep the command's output this long (default: 55m), or on-demand"},
    {"no-verify", 0, NULL, "Do not try the command now"},
    {"show-error", 0, NULL, "If the command fails, show what it said"},
    {"value-stdin", 0, NULL, "Read the value from standard input, which is the default"},
    {"token", 't', "VALUE", "For set: the value itself. A pipe is safer"},
    {"value", 0, "VALUE", "The same for set-custom"},
    {"oauth", 0, NULL, "The service's sign-in, and not its API key"},
    {"env", 0, "VARIABLE", "For set-custom: the variable that holds the stand-in"},
    {"host", 0, "HOSTS", "The hosts that get it. For ls: only those with this host"},
    {"header", 0, "NAME", "Put it in this header (default for a custom secret: any)"},
    {"query", 0, NULL, "Put it in a URL's query too"},
    {"body", 0, NULL, "For set-custom: put it in a request's body too"},
    {"placeholder", 0, "PATTERN",
     "The stand-in, such as 'sk-{rand}'. For rm: the secret that has it"},
    {"env-name", 0, "VARIABLE", "For ls: only those with this variable"},
    {"all", 0, NULL, "For import: every service"},
    {"dry-run", 0, NULL, "For import: only show what is found"},
    {"force", 'f', NULL, "Replace a secret that exists"},
    {0},
};

const Command secret_command = {
    .name = "secret",
    .operands = "VERB",
    .summary = "Store credentials that work inside a sandbox and never enter it",
    .verb_help =
        "  set SERVICE                             Store a service's key\n"
        "  set-custom --env VARIABLE --host HOSTS  Store any other\n"
        "  import [SERVICE]                        Store what your variables hold\n"
        "  ls, services                            List the secrets, or the built-in services\n"
        "  rm NAME                                 Remove one\n",
    .example = "sbx secret set github --command 'gh auth token'",
    .options = (const Option *const[]){secret_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = secret,
};
