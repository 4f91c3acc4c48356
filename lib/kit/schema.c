/* Checks values against kit-schema.json, in which a shape is one of:
 *   "name"                       another entry
 *   [SHAPE], or [SHAPE, "+"]     a list, which "+" keeps from being empty
 *   {"key": SHAPE, "key*": ...}  a mapping with those keys alone, "*" marking the required ones
 *   {"$each": SHAPE, "$keys": SHAPE}, {"$either": [SHAPE, ...]}
 *   {"$is": "text" | "int" | "number" | "bool" | "any", "match", "min", "max", "says"} */
#include <string.h>

#include "base/text.h"
#include "config/data.h"
#include "kit/expand.h"
#include "kit/kit.h"

typedef struct {
    const SbxKit *kit;
    GHashTable *spellings;
    GError **error;
} Check;

static void *read_table(void *unused)
{
    return sbx_json_parse(sbx_data_get_text("kit-schema.json"), NULL);
}

static JsonNode *find_shape(const char *name)
{
    static GOnce once = G_ONCE_INIT;
    return sbx_json_get(g_once(&once, read_table, NULL), name);
}

gboolean sbx_schema_exists(const char *schema)
{
    return find_shape(schema) != NULL;
}

static JsonNode *follow(JsonNode *shape)
{
    return JSON_NODE_HOLDS_VALUE(shape) ? follow(find_shape(json_node_get_string(shape))) : shape;
}

static gboolean check(const Check *with, JsonNode *shape, JsonNode *node, const char *path);

static gboolean fits_scalar(JsonObject *shape, JsonNode *node)
{
    const char *kind = sbx_json_get_string(shape, "$is");
    GType type = JSON_NODE_HOLDS_VALUE(node) ? json_node_get_value_type(node) : G_TYPE_NONE;
    const char *pattern = sbx_json_get_string(shape, "match");
    if (g_str_equal(kind, "any") || (type == G_TYPE_STRING && !sbx_json_get(shape, "literal") &&
                                     sbx_has_reference(json_node_get_string(node))))
        return TRUE;
    if (g_str_equal(kind, "text"))
        return type == G_TYPE_STRING &&
               (!pattern || sbx_text_matches(json_node_get_string(node), pattern));
    if (g_str_equal(kind, "bool"))
        return type == G_TYPE_BOOLEAN;
    return (type == G_TYPE_INT64 || (type == G_TYPE_DOUBLE && g_str_equal(kind, "number"))) &&
           json_node_get_double(node) >= (double)sbx_json_get_int(shape, "min", 0) &&
           json_node_get_double(node) <= (double)sbx_json_get_int(shape, "max", G_MAXINT32);
}

static gboolean check_scalar(const Check *with, JsonObject *shape, JsonNode *node, const char *path)
{
    gboolean wants_text = g_str_equal(sbx_json_get_string(shape, "$is"), "text");
    gboolean is_other =
        JSON_NODE_HOLDS_VALUE(node) && json_node_get_value_type(node) != G_TYPE_STRING;
    const char *spelling = with->spellings ? g_hash_table_lookup(with->spellings, path) : NULL;
    /* We avoid json_node_init_string(), which in json-glib 1.6 frees a node's value and then uses
     * it. */
    if (wants_text && is_other && spelling)
        json_node_set_string(node, spelling);
    if (fits_scalar(shape, node))
        return TRUE;
    g_autofree char *given = JSON_NODE_HOLDS_VALUE(node) ? sbx_json_print_node(node, FALSE) : NULL;
    return sbx_kit_fail(with->kit, path, with->error, "must be %s%s%.80s%s",
                        sbx_json_get_string(shape, "says"), given ? ", and is " : "",
                        given ? given : "",
                        wants_text && is_other && !spelling ? ": put it in quotes" : "");
}

static gboolean check_list(const Check *with, JsonArray *shape, JsonNode *node, const char *path)
{
    if (!JSON_NODE_HOLDS_ARRAY(node))
        return sbx_kit_fail(with->kit, path, with->error, "must be a list");
    JsonArray *list = json_node_get_array(node);
    if (json_array_get_length(list) == 0 && json_array_get_length(shape) > 1)
        return sbx_kit_fail(with->kit, path, with->error, "must not be empty");
    for (guint i = 0; i < json_array_get_length(list); i++) {
        g_autofree char *inner = sbx_path_of_element(path, i);
        if (!check(with, json_array_get_element(shape, 0), json_array_get_element(list, i), inner))
            return FALSE;
    }
    return TRUE;
}

static gboolean fail_unknown(const Check *with, JsonObject *shape, const char *name,
                             const char *path)
{
    g_autoptr(GList) keys = json_object_get_members(shape);
    const char *nearest = keys ? keys->data : "";
    for (GList *key = keys; key; key = key->next)
        if (sbx_text_distance(name, key->data) < sbx_text_distance(name, nearest))
            nearest = key->data;
    return sbx_kit_fail(with->kit, path, with->error,
                        "unknown key; the nearest known one is '%.*s'", (int)strcspn(nearest, "*"),
                        nearest);
}

static gboolean check_member(const Check *with, JsonObject *shape, const char *name,
                             JsonNode *value, const char *path)
{
    g_autofree char *inner = sbx_path_of_member(path, name);
    g_autofree char *starred = g_strconcat(name, "*", NULL);
    g_autoptr(JsonNode) key = json_node_init_string(json_node_alloc(), name);
    if (sbx_json_get(shape, "$each"))
        return check(with, sbx_json_get(shape, "$keys"), key, inner) &&
               check(with, sbx_json_get(shape, "$each"), value, inner);
    JsonNode *known = strchr(name, '*')           ? NULL
                      : sbx_json_get(shape, name) ? sbx_json_get(shape, name)
                                                  : sbx_json_get(shape, starred);
    return known ? JSON_NODE_HOLDS_NULL(value) || check(with, known, value, inner)
                 : fail_unknown(with, shape, name, inner);
}

static gboolean check_mapping(const Check *with, JsonObject *shape, JsonNode *node,
                              const char *path)
{
    if (!JSON_NODE_HOLDS_OBJECT(node))
        return sbx_kit_fail(with->kit, path, with->error, "must be a mapping");
    JsonObject *object = json_node_get_object(node);
    g_autoptr(GList) names = json_object_get_members(object);
    for (GList *name = names; name; name = name->next)
        if (!check_member(with, shape, name->data, json_object_get_member(object, name->data),
                          path))
            return FALSE;
    g_autoptr(GList) keys = json_object_get_members(shape);
    for (GList *key = keys; key; key = key->next) {
        g_autofree char *name = g_strndup(key->data, strcspn(key->data, "*"));
        if (strchr(key->data, '*') && !sbx_json_get(object, name))
            return sbx_kit_fail(with->kit, path, with->error, "the key '%s' is missing", name);
    }
    return TRUE;
}

/* The choices differ in being a scalar, a list or a mapping. */
static JsonNode *choose(JsonArray *choices, JsonNode *node)
{
    for (guint i = 0; i < json_array_get_length(choices); i++) {
        JsonNode *shape = follow(json_array_get_element(choices, i));
        gboolean is_scalar =
            JSON_NODE_HOLDS_OBJECT(shape) && sbx_json_get(json_node_get_object(shape), "$is");
        if (JSON_NODE_TYPE(node) == (is_scalar ? JSON_NODE_VALUE : JSON_NODE_TYPE(shape)))
            return shape;
    }
    return json_array_get_element(choices, 0);
}

static gboolean check(const Check *with, JsonNode *shape, JsonNode *node, const char *path)
{
    shape = follow(shape);
    if (JSON_NODE_HOLDS_ARRAY(shape))
        return check_list(with, json_node_get_array(shape), node, path);
    JsonObject *object = json_node_get_object(shape);
    if (sbx_json_get(object, "$either"))
        return check(with, choose(json_object_get_array_member(object, "$either"), node), node,
                     path);
    return (sbx_json_get(object, "$is") ? check_scalar : check_mapping)(with, object, node, path);
}

gboolean sbx_schema_check(const SbxKit *kit, const char *schema, JsonNode *node, const char *path,
                          GHashTable *spellings, GError **error)
{
    return check(&(Check){kit, spellings, error}, find_shape(schema), node, path);
}
