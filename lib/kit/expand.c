#include "kit/expand.h"
#include "base/text.h"

#include <string.h>

#define OPENER "\\$\\{\\{\\s*kit\\."
#define REFERENCE OPENER "(?:(args|env)\\.([A-Za-z_][A-Za-z0-9_]*)\\s*\\}\\})?"

static void *compile(void *unused)
{
    return g_regex_new(REFERENCE, G_REGEX_RAW, 0, NULL);
}

/* The expression also matches the start of a malformed reference. */
static GRegex *get_regex(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, compile, NULL);
}

gboolean sbx_has_reference(const char *text)
{
    return strstr(text, "${{") && g_regex_match(get_regex(), text, 0, NULL);
}

char *sbx_dup_lone_argument(const char *text)
{
    g_autoptr(GMatchInfo) match = NULL;
    g_autofree char *whole =
        g_regex_match(get_regex(), text, 0, &match) ? g_match_info_fetch(match, 0) : NULL;
    return g_strcmp0(whole, text) == 0 && strstr(text, "kit.args.") ? g_match_info_fetch(match, 2)
                                                                    : NULL;
}

/* Leaves `value` NULL for one that stays. */
static gboolean look_up(const SbxExpansion *with, const GMatchInfo *match, const char *path,
                        gboolean is_key, const char **value, GError **error)
{
    g_autofree char *source = g_match_info_fetch(match, 1);
    g_autofree char *name = g_match_info_fetch(match, 2);
    if (!name || !*name)
        return sbx_kit_fail(with->kit, path, error,
                            "a reference is ${{ kit.args.NAME }} or ${{ kit.env.NAME }}");
    if (*source == 'a') {
        JsonObject *declaration = sbx_args_get_declaration(with->kit, name);
        if (!declaration || sbx_json_get(declaration, "buildSecret"))
            return sbx_kit_fail(with->kit, path, error, "the argument '%s' %s", name,
                                declaration ? "is a build secret" : "is not declared in args");
        *value = sbx_json_get_string(with->args, name);
    } else if (is_key ||
               !sbx_text_matches(
                   path, "(?s)capabilities\\[\\d+\\](\\.group[^.]*\\.[^.]+)?\\.config\\..*")) {
        return sbx_kit_fail(with->kit, path, error, "kit.env works only in a capability's values");
    } else if (with->variables && !(*value = g_environ_getenv((char **)with->variables, name))) {
        gboolean is_host = sbx_text_matches(
            path, "(?s).*\\.((allow|deny|[hH]osts|resourceHosts)\\[\\d+\\]|domain|host)");
        g_autofree char *guess = is_host
                                     ? g_strdelimit(g_strconcat(name, ".invalid", NULL), "_", '-')
                                     : g_strconcat("/", name, NULL);
        if (!with->guesses)
            return sbx_kit_fail(with->kit, path, error, "the sandbox has no variable %s", name);
        *value = g_intern_string(guess);
    }
    return !*value || with->allows_references || !sbx_has_reference(*value) ||
           sbx_kit_fail(with->kit, path, error, "the value of %s holds a reference itself", name);
}

static char *expand_text(const SbxExpansion *with, const char *text, const char *path,
                         gboolean is_key, gsize *budget, GError **error)
{
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GMatchInfo) match = NULL;
    int done = 0;
    for (g_regex_match(get_regex(), text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        const char *value = NULL;
        int start = 0;
        if (!look_up(with, match, path, is_key, &value, error))
            return NULL;
        if (!value)
            continue;
        if (strlen(value) > *budget) {
            sbx_kit_fail(with->kit, path, error, "expanded, it is over the limit of %zu KiB",
                         SBX_DESCRIPTOR_MAX >> 10);
            return NULL;
        }
        *budget -= strlen(value);
        int before = done;
        g_match_info_fetch_pos(match, 0, &start, &done);
        g_string_append(g_string_append_len(out, text + before, start - before), value);
    }
    return g_strconcat(out->str, text + done, NULL);
}

/* Text becomes a number only if it prints back the same: 8080 and 1.5, but not 007 or 1.0. */
static JsonNode *adopt_type(const char *text)
{
    if (g_str_equal(text, "true") || g_str_equal(text, "false"))
        return json_node_init_boolean(json_node_alloc(), *text == 't');
    if (sbx_text_matches(text, "0|-?[1-9][0-9]{0,17}"))
        return json_node_init_int(json_node_alloc(), g_ascii_strtoll(text, NULL, 10));
    if (sbx_text_matches(text, "(?=.{3,16}\\z)-?(0|[1-9][0-9]*)\\.[0-9]*[1-9]"))
        return json_node_init_double(json_node_alloc(), g_ascii_strtod(text, NULL));
    return NULL;
}

static JsonNode *expand_string(const SbxExpansion *with, const char *given, const char *path,
                               gsize *budget, GError **error)
{
    g_autofree char *text = expand_text(with, given, path, FALSE, budget, error);
    g_autofree char *lone = text && with->spellings ? sbx_dup_lone_argument(given) : NULL;
    JsonNode *typed = lone && strstr(path, ".config.") ? adopt_type(text) : NULL;
    if (typed)
        g_hash_table_insert(with->spellings, g_strdup(path), g_strdup(text));
    return typed ? typed : text ? json_node_init_string(json_node_alloc(), text) : NULL;
}

static JsonNode *expand(const SbxExpansion *with, JsonNode *node, const char *path, gsize *budget,
                        GError **error);

static JsonNode *expand_object(const SbxExpansion *with, JsonObject *object, const char *path,
                               gsize *budget, GError **error)
{
    g_autoptr(JsonObject) copy = json_object_new();
    g_autoptr(GList) names = json_object_get_members(object);
    for (GList *name = names; name; name = name->next) {
        g_autofree char *inner = sbx_path_of_member(path, name->data);
        g_autofree char *key = expand_text(with, name->data, inner, TRUE, budget, error);
        if (key && json_object_has_member(copy, key) &&
            !sbx_kit_fail(with->kit, inner, error, "two keys become '%s'", key))
            return NULL;
        JsonNode *value =
            key ? expand(with, json_object_get_member(object, name->data), inner, budget, error)
                : NULL;
        if (!value)
            return NULL;
        json_object_set_member(copy, key, value);
    }
    return json_node_init_object(json_node_alloc(), copy);
}

static JsonNode *expand(const SbxExpansion *with, JsonNode *node, const char *path, gsize *budget,
                        GError **error)
{
    if (JSON_NODE_HOLDS_OBJECT(node))
        return expand_object(with, json_node_get_object(node), path, budget, error);
    if (json_node_get_value_type(node) == G_TYPE_STRING &&
        strstr(json_node_get_string(node), "${{"))
        return expand_string(with, json_node_get_string(node), path, budget, error);
    if (!JSON_NODE_HOLDS_ARRAY(node))
        return sbx_json_copy_node(node);
    JsonArray *array = json_node_get_array(node);
    g_autoptr(JsonArray) copy = json_array_new();
    for (guint i = 0; i < json_array_get_length(array); i++) {
        g_autofree char *inner = sbx_path_of_element(path, i);
        JsonNode *element = expand(with, json_array_get_element(array, i), inner, budget, error);
        if (!element)
            return NULL;
        json_array_add_element(copy, element);
    }
    return json_node_init_array(json_node_alloc(), copy);
}

JsonObject *sbx_expand_descriptor(const SbxExpansion *with, GError **error)
{
    g_autoptr(JsonNode) node =
        expand_object(with, with->kit->descriptor, "", &(gsize){SBX_DESCRIPTOR_MAX}, error);
    return node ? json_node_dup_object(node) : NULL;
}
