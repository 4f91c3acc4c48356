/* sbx kit and its verbs. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"
#include "args/verbs.h"
#include "commands/kit-options.h"
#include "output/output.h"

#define READ_OPTIONS "kit-arg kit-args-file pull"
#define RESOLVE_OPTIONS READ_OPTIONS " kit reject-capability"
#define BUILD_OPTIONS READ_OPTIONS " secret no-cache"
#define CHANGE_OPTIONS RESOLVE_OPTIONS " secret accept-grants"

/* A kit that is wrong is no mistake in the command line. */
static int kit_failure(const Call *call, const SbxError *error)
{
    int status = failure(call, error);
    return status == EXIT_USAGE ? EXIT_FAILED : status;
}

static JsonNode *inspect_one(const Call *call, const char *reference, SbxError **error)
{
    JsonNode *kit = take_json(sbx_kits_inspect(call->client, reference, call->cancel, error));
    JsonArray *warnings =
        kit ? json_object_get_array_member(json_node_get_object(kit), "warnings") : NULL;
    for (guint i = 0; warnings && !wants_json(call) && i < json_array_get_length(warnings); i++)
        say("%s: %s", reference, json_array_get_string_element(warnings, i));
    return kit;
}

static int validate(const Call *call, SbxSandbox *unused)
{
    g_autoptr(JsonNode) report = json_node_new(JSON_NODE_ARRAY);
    json_node_take_array(report, json_array_new());
    int status = EXIT_OK;
    for (guint i = 1; operand(call, i) && status <= EXIT_FAILED; i++) {
        g_autoptr(SbxError) error = NULL;
        g_autoptr(JsonNode) kit = inspect_one(call, operand(call, i), &error);
        g_autofree char *name = sbx_escape(operand(call, i));
        JsonObject *row = json_object_new();
        json_array_add_object_element(json_node_get_array(report), row);
        json_object_set_string_member(row, "reference", name);
        json_object_set_boolean_member(row, "valid", kit != NULL);
        if (kit)
            json_object_set_member(row, "warnings",
                                   json_object_dup_member(json_node_get_object(kit), "warnings"));
        else
            json_object_set_string_member(row, "error", sbx_error_get_message(error));
        if (!kit)
            status = kit_failure(call, error);
        else if (!wants_json(call))
            printf("%s is valid\n", name);
    }
    if (wants_json(call))
        print_json(report);
    return status;
}

static void print_requests(JsonObject *owner, const char *note)
{
    JsonNode *list = json_object_get_member(owner, "capabilities");
    for (guint i = 0; list && JSON_NODE_HOLDS_ARRAY(list) &&
                      i < json_array_get_length(json_node_get_array(list));
         i++) {
        JsonObject *entry = json_array_get_object_element(json_node_get_array(list), i);
        gboolean is_group = json_object_has_member(entry, "group");
        JsonObject *item = is_group ? json_object_get_object_member(entry, "group") : entry;
        g_autofree char *optional = format_member(item, "optional");
        const char *own_note = g_str_equal(optional, "true") ? " (optional)" : note;
        if (is_group)
            print_requests(item, own_note);
        else
            print_field(item, "Asks for", "type", own_note);
    }
}

static int inspect(const Call *call, SbxSandbox *unused)
{
    static const char *const fields[][2] = {
        {"Title", "displayName"}, {"Version", "version"},       {"Description", "description"},
        {"Author", "author"},     {"Provides", "provides"},     {"Requires", "requires"},
        {"Licenses", "licenses"}, {"Integrates", "integrates"}, {"Conflicts", "conflicts"}};
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) kit = inspect_one(call, operand(call, 1), &error);
    if (!kit)
        return kit_failure(call, error);
    if (wants_json(call)) {
        print_json(kit);
        return EXIT_OK;
    }
    JsonObject *about = json_node_get_object(kit);
    JsonObject *descriptor = json_object_get_object_member(about, "descriptor");
    print_field(about, "Name", "name", "");
    print_field(about, "Kind", "kind", "");
    print_field(about, "Digest", "digest", "");
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        print_field(descriptor, fields[i][0], fields[i][1], "");
    JsonNode *args = json_object_get_member(descriptor, "args");
    g_autoptr(GList) names = args && JSON_NODE_HOLDS_OBJECT(args)
                                 ? json_object_get_members(json_node_get_object(args))
                                 : NULL;
    for (GList *name = names; name; name = name->next) {
        g_autofree char *declaration = format_member(json_node_get_object(args), name->data);
        g_autofree char *shown = sbx_escape(declaration);
        printf("%-14s%s %s\n", "Argument", (char *)name->data, shown);
    }
    print_requests(descriptor, "");
    return EXIT_OK;
}

static void print_selection(JsonObject *selection, const char *name)
{
    JsonArray *rows = json_object_get_array_member(selection, name);
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        g_autofree char *types = format_member(row, "types");
        g_autofree char *kit = format_member(row, "kit");
        g_autofree char *reasons = format_member(row, "reasons");
        printf("%-14s%s, for %s%s%s\n", *reasons ? "Skipped" : "Selected", types, kit,
               *reasons ? ": " : "", reasons);
    }
}

static int resolve(const Call *call, SbxSandbox *unused)
{
    int status = 0;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxKits) kits = read_kits(call, 1, G_MAXUINT, &status);
    g_autoptr(JsonNode) result =
        kits ? take_json(sbx_kits_resolve(call->client, kits, call->cancel, &error)) : NULL;
    if (!result)
        return kits ? kit_failure(call, error) : status;
    JsonObject *fields = json_node_get_object(result);
    if (wants_json(call)) {
        print_json(result);
        return EXIT_OK;
    }
    print_field(fields, "Order", "order", "");
    print_field(fields, "Layers", "layers", "");
    print_selection(json_object_get_object_member(fields, "selection"), "selected");
    print_selection(json_object_get_object_member(fields, "selection"), "skipped");
    return EXIT_OK;
}

/* On failure, this sets `status` and returns NULL. */
static char *describe_grants(const Call *call, guint first, guint count, int *status)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxKits) kits = read_kits(call, first, count, status);
    char *surface =
        kits ? sbx_kits_describe_grants(call->client, kits, call->cancel, &error) : NULL;
    if (error)
        *status = kit_failure(call, error);
    return surface;
}

/* The surface lists a whole host once more, as "ANY HOST" with every path. */
static gboolean repeats_host(JsonObject *surface, const char *key, const char *entry)
{
    g_autoptr(GString) host_key = g_string_new(key);
    JsonNode *hosts = g_string_replace(host_key, "HTTP", "", 1) > 0
                          ? json_object_get_member(surface, host_key->str)
                          : NULL;
    for (guint i = 0; hosts && i < json_array_get_length(json_node_get_array(hosts)); i++) {
        g_autofree char *whole = g_strconcat(
            "ANY ", json_array_get_string_element(json_node_get_array(hosts), i), "/**", NULL);
        if (g_str_equal(entry, whole))
            return TRUE;
    }
    return FALSE;
}

static void print_grant(JsonObject *surface, const char *key, JsonNode *node, void *unused)
{
    if (!JSON_NODE_HOLDS_ARRAY(node))
        puts(key);
    for (guint i = 0;
         JSON_NODE_HOLDS_ARRAY(node) && i < json_array_get_length(json_node_get_array(node)); i++) {
        g_autofree char *entry =
            sbx_escape(json_array_get_string_element(json_node_get_array(node), i));
        if (!repeats_host(surface, key, entry))
            printf("%-25s%s\n", key, entry);
    }
}

static int grants(const Call *call, SbxSandbox *unused)
{
    int status = 0;
    g_autoptr(JsonNode) surface = take_json(describe_grants(call, 1, G_MAXUINT, &status));
    if (surface && wants_json(call))
        print_json(surface);
    else if (surface && json_object_get_size(json_node_get_object(surface)) == 0)
        say("nothing is asked for that needs a grant");
    else if (surface)
        json_object_foreach_member(json_node_get_object(surface), print_grant, NULL);
    return status;
}

static int diff(const Call *call, SbxSandbox *unused)
{
    static const char *const columns[] = {"WIDER IN", "category", "DETAIL", "detail", NULL};
    int status = 0;
    char *before = describe_grants(call, 1, 1, &status);
    char *after = before ? describe_grants(call, 2, 1, &status) : NULL;
    g_autoptr(JsonNode) rows = after ? take_json(sbx_kits_diff_grants(before, after, NULL)) : NULL;
    sbx_free(before);
    sbx_free(after);
    /* As with diff(1), 1 means a difference and nothing else. */
    if (!rows)
        return MAX(status, EXIT_USAGE);
    gboolean is_wider = json_array_get_length(json_node_get_array(rows)) > 0;
    if (is_wider || wants_json(call))
        print_rows(call, rows, columns);
    else
        say("%s asks for no more%s", operand(call, 2),
            access(operand(call, 2), F_OK) == 0 || strchr(operand(call, 2), '@') ||
                    has_option(call, "pull")
                ? ""
                : " (a tag that is in the store is read from there, unless --pull always)");
    return is_wider ? EXIT_FAILED : EXIT_OK;
}

/* On failure, this sets `status` and returns NULL. */
static JsonNode *build_one(const Call *call, const char *name, int *status)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxKits) kits = read_kits(call, 1, 1, status);
    guint32 flags = has_option(call, "no-cache") ? SBX_BUILD_NO_CACHE : 0;
    char *row = kits ? sbx_kits_build(call->client, kits, name, flags, call->cancel, &error) : NULL;
    if (error)
        *status = kit_failure(call, error);
    return take_json(row);
}

static int build(const Call *call, SbxSandbox *unused)
{
    int status = 0;
    g_autoptr(JsonNode) row = build_one(call, option_value(call, "tag"), &status);
    return row ? print_outcome(call, row, "name") : status;
}

static int push(const Call *call, SbxSandbox *unused)
{
    int status = 0;
    const char *source = operand(call, 1);
    g_autoptr(JsonNode) built = access(source, F_OK) == 0 ? build_one(call, NULL, &status) : NULL;
    if (status != 0)
        return status;
    if (built)
        source = json_object_get_string_member(json_node_get_object(built), "name");
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) row =
        take_json(sbx_images_push(call->client, source, operand(call, 2), call->cancel, &error));
    return row ? print_outcome(call, row, "reference") : kit_failure(call, error);
}

static int pull(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    g_autoptr(JsonNode) row =
        take_json(sbx_images_pull(call->client, operand(call, 1), call->cancel, &error));
    g_autoptr(JsonNode) kit = row ? inspect_one(call, operand(call, 1), &error) : NULL;
    return kit ? print_outcome(call, row, "name") : kit_failure(call, error);
}

static int change(const Call *call, guint32 flags)
{
    int status = 0;
    g_autoptr(SbxError) error = NULL;
    g_autoptr(SbxKits) kits = read_kits(call, 2, G_MAXUINT, &status);
    if (!kits)
        return status;
    g_autoptr(SbxSandbox) sandbox = sbx_sandbox_open(call->client, operand(call, 1), &error);
    g_autofree char *question = g_strdup_printf(
        "Give %s a fresh disk? Only its volumes and shared folders stay.", operand(call, 1));
    if (sandbox && flags & SBX_KITS_FRESH_DISK && !confirm(call, question)) {
        say("nothing was changed");
        return EXIT_FAILED;
    }
    if (!sandbox || !sbx_sandbox_change_kits(sandbox, kits, flags, call->cancel, &error) ||
        (!has_option(call, "no-start") && !sbx_sandbox_start(sandbox, call->cancel, &error)))
        return kit_failure(call, error);
    g_autoptr(JsonNode) details = take_json(sbx_sandbox_describe(sandbox, &error));
    return details ? print_outcome(call, details, "name") : failure(call, error);
}

static int add(const Call *call, SbxSandbox *unused)
{
    return change(call, 0);
}

static int recreate(const Call *call, SbxSandbox *unused)
{
    return change(call, SBX_KITS_FRESH_DISK | (has_option(call, "replace") ? SBX_KITS_REPLACE : 0));
}

static int remove_builder(const Call *call, SbxSandbox *unused)
{
    g_autoptr(SbxError) error = NULL;
    return sbx_kits_remove_builder(call->client, call->cancel, &error) ? EXIT_OK
                                                                       : failure(call, error);
}

static const Verb verbs[] = {
    {"validate", "KIT...", 1, G_MAXUINT, "", validate},
    {"inspect", "KIT", 1, 1, "", inspect},
    {"resolve", "KIT...", 1, G_MAXUINT, RESOLVE_OPTIONS, resolve},
    {"grants", "KIT...", 1, G_MAXUINT, RESOLVE_OPTIONS, grants},
    {"diff", "OLD NEW", 2, 2, READ_OPTIONS, diff},
    {"build", "KIT", 1, 1, BUILD_OPTIONS " tag", build},
    {"push", "KIT DESTINATION", 2, 2, BUILD_OPTIONS, push},
    {"pull", "KIT", 1, 1, "", pull},
    {"add", "SANDBOX KIT...", 2, G_MAXUINT, CHANGE_OPTIONS " no-start", add},
    {"recreate", "SANDBOX [KIT...]", 1, G_MAXUINT, CHANGE_OPTIONS " no-start replace force",
     recreate},
    {"builder rm", "", 0, 0, "", remove_builder},
    {0},
};

static const Option own_options[] = {
    {"tag", 't', "NAME", "For build: its name (default: localhost/KIT:latest)"},
    {"no-cache", 0, NULL, "Run each step of a recipe again"},
    {"no-start", 0, NULL, "For add and recreate: leave the sandbox stopped"},
    {"replace", 0, NULL, "For recreate: forget the mixins and arguments that are not given"},
    {"force", 'f', NULL, "For recreate: do not ask"},
    {0},
};

const Command kit_command = {
    .name = "kit",
    .operands = "VERB",
    .summary = "Check, compare, build and share Sandbox Kits",
    .verb_help = "  validate KIT..., inspect KIT  Check descriptors, or show one\n"
                 "  resolve KIT...                Show their order, and what is selected\n"
                 "  grants KIT...                 Show all that they ask for\n"
                 "  diff OLD NEW                  Exit with 1 if NEW asks for more\n"
                 "  build KIT                     Make its image\n"
                 "  push KIT DESTINATION          Send it to a registry, building it if need be\n"
                 "  pull KIT                      Fetch it\n"
                 "  add SANDBOX KIT...            Add mixins, and restart the sandbox\n"
                 "  recreate SANDBOX [KIT...]     Resolve its kits anew, on a fresh disk\n"
                 "  builder rm                    Delete the builder, with its cache\n",
    .example = "sbx kit diff registry.example.com/gh:1.0 ./gh",
    .options = (const Option *const[]){kit_options, own_options, format_options, NULL},
    .min_operands = 1,
    .max_operands = G_MAXUINT,
    .verbs = verbs,
    .run = run_verb,
};
