/* Checks a kit's declared arguments, and binds the user's values to them. */
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "kit/expand.h"

JsonObject *sbx_args_get_declaration(const SbxKit *kit, const char *name)
{
    return sbx_json_get_object(sbx_json_get_object(kit->descriptor, "args"), name);
}

static GList *list_names(const SbxKit *kit)
{
    JsonObject *args = sbx_json_get_object(kit->descriptor, "args");
    return args ? json_object_get_members(args) : NULL;
}

static gboolean check_value(const SbxKit *kit, const char *name, const char *value, GError **error)
{
    JsonObject *declaration = sbx_args_get_declaration(kit, name);
    const char *pattern = sbx_json_get_string(declaration, "pattern");
    g_autoptr(GPtrArray) choices = sbx_json_dup_strings(declaration, "enum");
    g_autofree char *path = sbx_path_of_member("args", name);
    g_autofree char *listed = choices ? g_strjoinv(", ", (char **)choices->pdata) : NULL;
    /* The value is not quoted: it may be a password. */
    if (choices && !g_strv_contains(sbx_strv(choices), value))
        return sbx_kit_fail(kit, path, error, "its value is not one of: %s", listed);
    return !pattern || sbx_text_matches(value, pattern) ||
           sbx_kit_fail(kit, path, error, "its value does not match the pattern %s", pattern);
}

/* RE2 has no lookaround, backreferences or verbs, and runs in linear time. */
static gboolean is_re2(const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
    return regex && g_regex_get_max_backref(regex) == 0 &&
           !g_regex_match_simple("(?<!\\\\)\\((\\?([=!>R(0-9&]|<[=!])|\\*[A-Z])", pattern, 0, 0);
}

static const char *find_fault(JsonObject *declaration)
{
    gboolean is_required = sbx_json_get_bool(declaration, "required", FALSE);
    gboolean has_default = sbx_json_get(declaration, "default") != NULL;
    const char *pattern = sbx_json_get_string(declaration, "pattern");
    gboolean has_choices = sbx_json_get(declaration, "enum") != NULL;
    gboolean is_secret = sbx_json_get(declaration, "buildSecret") != NULL;
    if (is_required && has_default)
        return "it cannot have both default and required";
    if (pattern && has_choices)
        return "it cannot have both enum and pattern";
    if (is_secret + !!sbx_json_get(declaration, "env") + !!sbx_json_get(declaration, "buildArg") >
        1)
        return "it can have only one of env, buildArg and buildSecret";
    if (is_secret && (is_required || has_default || pattern || has_choices))
        return "a build secret has no default, required, enum or pattern";
    return pattern && !is_re2(pattern) ? "its pattern is not a regular expression of RE2" : NULL;
}

gboolean sbx_args_validate(const SbxKit *kit, GError **error)
{
    g_autoptr(GList) names = list_names(kit);
    for (GList *name = names; name; name = name->next) {
        JsonObject *declaration = sbx_args_get_declaration(kit, name->data);
        const char *fallback = sbx_json_get_string(declaration, "default");
        g_autofree char *path = sbx_path_of_member("args", name->data);
        if (find_fault(declaration))
            return sbx_kit_fail(kit, path, error, "%s", find_fault(declaration));
        if (fallback && *fallback && !check_value(kit, name->data, fallback, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean bind_one(const SbxKit *kit, const char *name, JsonObject *supplied,
                         SbxArgsFlags flags, JsonObject *values, GError **error)
{
    JsonObject *declaration = sbx_args_get_declaration(kit, name);
    g_autofree char *path = sbx_path_of_member("args", name);
    g_autofree char *scoped = g_strconcat(kit->stem, ".", name, NULL);
    const char *given =
        sbx_json_get_string(supplied, sbx_json_get(supplied, scoped) ? scoped : name);
    const char *fallback = sbx_json_get_string(declaration, "default");
    gboolean is_for_build = sbx_json_get(declaration, "buildArg") != NULL;
    if (sbx_json_get(declaration, "buildSecret"))
        return !given || sbx_kit_fail(kit, path, error, "a build secret is given with --secret");
    if (is_for_build && kit->image)
        return !given || kit->folder || g_strcmp0(given, fallback) == 0 ||
               sbx_kit_fail(kit, path, error, "it was fixed when the kit was built");
    if (!(flags & (is_for_build ? SBX_ARGS_BUILD : SBX_ARGS_CREATE)))
        return TRUE;
    if (given && !check_value(kit, name, given, error))
        return FALSE;
    if (given || fallback)
        json_object_set_string_member(values, name, given ? given : fallback);
    return given || flags & SBX_ARGS_MAY_LACK ||
           !sbx_json_get_bool(declaration, "required", FALSE) ||
           sbx_kit_fail(kit, path, error, "it needs a value, as in: --kit-arg %s=VALUE", name);
}

JsonObject *sbx_args_bind(const SbxKit *kit, JsonObject *supplied, SbxArgsFlags flags,
                          GError **error)
{
    g_autoptr(JsonObject) values = json_object_new();
    g_autoptr(GList) names = list_names(kit);
    for (GList *name = names; name; name = name->next)
        if (!bind_one(kit, name->data, supplied, flags, values, error))
            return NULL;
    return g_steal_pointer(&values);
}

static gboolean declares(const SbxKit *kit, const char *given)
{
    const char *dot = strrchr(given, '.');
    g_autofree char *stem = dot ? g_strndup(given, (gsize)(dot - given)) : NULL;
    return (!stem || g_str_equal(stem, kit->stem)) &&
           sbx_args_get_declaration(kit, dot ? dot + 1 : given);
}

gboolean sbx_args_check_supplied(const GPtrArray *kits, JsonObject *supplied, GError **error)
{
    g_autoptr(GList) names = supplied ? json_object_get_members(supplied) : NULL;
    for (GList *name = names; name; name = name->next) {
        g_autoptr(GString) asked = g_string_new(NULL);
        guint i = 0;
        for (; i < kits->len && !declares(kits->pdata[i], name->data); i++)
            g_string_append_printf(asked, "%s%s", i > 0 ? ", " : "",
                                   ((SbxKit *)kits->pdata[i])->reference);
        if (i == kits->len)
            return sbx_fail(error, SBX_ERROR_INVALID,
                            "the argument '%s' is declared by none of: %s", (char *)name->data,
                            asked->str);
    }
    return TRUE;
}
