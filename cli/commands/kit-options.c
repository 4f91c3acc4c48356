#include "commands/kit-options.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"

enum {
    /* More than the library takes, so that it is the one to refuse. */
    SECRET_MAX = 512 << 10
};

const Option kit_options[] = {
    {"kit", 0, "KIT", "Add a mixin: ./FOLDER, a descriptor, or an image", .heading = "Kits"},
    {"kit-arg", 0, "[KIT.]NAME=VALUE", "Set an argument of a kit"},
    {"kit-args-file", 0, "FILE", "Read kit arguments from a file, one to a line"},
    {"accept-grants", 0, NULL, "Grant what the kits ask for, without a question"},
    {"reject-capability", 0, "TYPE", "Refuse every kit this capability, such as ssh-agent@1"},
    {"secret", 0, "id=ID,env=NAME", "A secret for a recipe; or id=ID,src=FILE"},
    {"pull", 0, "WHEN", "When to ask the registry: missing (the default), always or never",
     "missing|always|never"},
    {0},
};

static bool ask_consent(const char *text, void *data)
{
    const Call *call = data;
    gboolean accepts = has_option(call, "accept-grants");
    if (!accepts && !may_ask(call))
        return false;
    g_autoptr(JsonNode) request = json_from_string(text, NULL);
    JsonObject *fields = json_node_get_object(request);
    JsonArray *rows = json_object_get_array_member(fields, "widenings");
    say("the kit %s %s%s:", json_object_get_string_member(fields, "kit"),
        accepts ? "is granted" : "asks for",
        json_object_get_null_member(fields, "approved_digest") ? "" : " more than before");
    for (guint i = 0; i < json_array_get_length(rows); i++) {
        JsonObject *row = json_array_get_object_element(rows, i);
        g_autofree char *detail = format_member(row, "detail");
        (void)fprintf(stderr, "  %s: %s\n", json_object_get_string_member(row, "category"), detail);
    }
    return accepts || confirm(call, "Grant that?");
}

static int find_pull(const Call *call, SbxPull *pull)
{
    static const char *const names[] = {
        [SBX_PULL_MISSING] = "missing", [SBX_PULL_ALWAYS] = "always", [SBX_PULL_NEVER] = "never"};
    const char *given = has_option(call, "pull") ? option_value(call, "pull") : names[0];
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        *pull = (SbxPull)i;
        if (g_ascii_strcasecmp(given, names[i]) == 0)
            return 0;
    }
    return usage_error(call, "--pull is missing, always or never, not '%s'", given);
}

static int add_secret(const Call *call, SbxKits *kits, const char *given)
{
    g_autoptr(GRegex) form =
        g_regex_new("^id=([^,]+)(?:,(env|src)=(.+))?\\z", G_REGEX_RAW, 0, NULL);
    g_auto(GStrv) parts = g_regex_split(form, given, 0);
    if (g_strv_length(parts) < 2)
        return usage_error(call, "--secret is id=ID,env=NAME or id=ID,src=FILE");
    gboolean has_source = g_strv_length(parts) > 3;
    const char *source = parts[has_source ? 3 : 1];
    gboolean is_file = has_source && g_str_equal(parts[2], "src");
    FILE *file = is_file ? fopen(source, "re") : NULL;
    if (is_file ? !file : !g_getenv(source))
        return usage_error(call, is_file ? "cannot read the secret in %s" : "%s is not set",
                           source);
    g_autofree char *value = is_file ? g_malloc(SECRET_MAX) : g_strdup(g_getenv(source));
    gsize size = file ? fread(value, 1, SECRET_MAX, file) : strlen(value);
    gboolean is_unread = file && ferror(file);
    if (file)
        (void)fclose(file);
    g_autoptr(SbxError) error = NULL;
    sbx_kits_set_build_secret(kits, parts[1], value, size, &error);
    explicit_bzero(value, size);
    if (is_unread)
        return usage_error(call, "cannot read the secret in %s", source);
    return error ? failure(call, error) : 0;
}

static int apply_option(const Call *call, SbxKits *kits, const char *name, const char *value)
{
    g_autoptr(SbxError) error = NULL;
    if (g_str_equal(name, "secret"))
        return add_secret(call, kits, value);
    if (g_str_equal(name, "kit-arg")) {
        g_auto(GStrv) sides = g_strsplit(value, "=", 2);
        if (g_strv_length(sides) != 2)
            return usage_error(call, "--kit-arg is NAME=VALUE, not '%s'", value);
        sbx_kits_set_arg(kits, sides[0], sides[1], &error);
    } else if (g_str_equal(name, "kit")) {
        sbx_kits_add(kits, value, &error);
    } else if (g_str_equal(name, "kit-args-file")) {
        sbx_kits_read_args_file(kits, value, &error);
    } else if (g_str_equal(name, "reject-capability")) {
        sbx_kits_reject(kits, value, &error);
    }
    return error ? failure(call, error) : 0;
}

SbxKits *read_kits(const Call *call, guint first, guint count, int *status)
{
    g_autoptr(SbxKits) kits = sbx_kits_new();
    SbxPull pull = SBX_PULL_MISSING;
    *status = find_pull(call, &pull);
    for (guint i = 0; *status == 0 && i < count && operand(call, first + i); i++)
        *status = apply_option(call, kits, "kit", operand(call, first + i));
    for (guint i = 0; *status == 0 && i < call->options->len; i++) {
        const GivenOption *given = &g_array_index(call->options, GivenOption, i);
        *status = apply_option(call, kits, given->option->name, given->value);
    }
    sbx_kits_set_pull(kits, pull, NULL);
    sbx_kits_set_consent_handler(kits, ask_consent, (void *)call, NULL);
    return *status == 0 ? g_steal_pointer(&kits) : NULL;
}

int apply_kits(const Call *call, SbxSpec *spec)
{
    SbxPull pull = SBX_PULL_MISSING;
    int status = find_pull(call, &pull);
    g_autoptr(SbxKits) kits = status == 0 ? read_kits(call, 0, 0, &status) : NULL;
    if (!kits)
        return status;
    g_autoptr(SbxError) error = NULL;
    const char *image = option_value(call, "template");
    if (!sbx_spec_set_pull(spec, pull, &error) ||
        (image && !sbx_spec_set_image(spec, image, &error)))
        return failure(call, error);
    /* A sandbox that is called by its name comes back as it is, whatever its kits' files say now.
     */
    gboolean names_kits = operand(call, 0) &&
                          (strpbrk(operand(call, 0), "/:@") || access(operand(call, 0), F_OK) == 0);
    for (const Option *option = kit_options; option->name; option++)
        names_kits |= has_option(call, option->name) && !g_str_equal(option->name, "pull") &&
                      !g_str_equal(option->name, "accept-grants");
    if (names_kits)
        sbx_spec_set_kits(spec, kits);
    return 0;
}
