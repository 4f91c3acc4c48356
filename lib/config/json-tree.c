/* Walking, copying and growing JSON values. */
#include <string.h>

#include "config/json.h"

JsonNode *sbx_json_get(JsonObject *object, const char *name)
{
    JsonNode *node = object ? json_object_get_member(object, name) : NULL;
    return node && !JSON_NODE_HOLDS_NULL(node) ? node : NULL;
}

const char *sbx_json_get_string_or(JsonObject *object, const char *name, const char *fallback)
{
    const char *text = sbx_json_get_string(object, name);
    return text && *text ? text : fallback;
}

guint sbx_json_count(JsonObject *object, const char *name)
{
    JsonNode *node = sbx_json_get(object, name);
    return node && JSON_NODE_HOLDS_ARRAY(node) ? json_array_get_length(json_node_get_array(node))
                                               : 0;
}

static JsonNode *get_element(JsonObject *object, const char *name, guint index)
{
    return index < sbx_json_count(object, name)
               ? json_array_get_element(json_object_get_array_member(object, name), index)
               : NULL;
}

JsonObject *sbx_json_object_at(JsonObject *object, const char *name, guint index)
{
    JsonNode *node = get_element(object, name, index);
    return node && JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
}

const char *sbx_json_string_at(JsonObject *object, const char *name, guint index)
{
    JsonNode *node = get_element(object, name, index);
    return node && json_node_get_value_type(node) == G_TYPE_STRING ? json_node_get_string(node)
                                                                   : NULL;
}

gboolean sbx_json_lists(JsonObject *object, const char *name, const char *text)
{
    for (guint i = 0; i < sbx_json_count(object, name); i++)
        if (g_strcmp0(sbx_json_string_at(object, name, i), text) == 0)
            return TRUE;
    return FALSE;
}

static JsonNode *copy_node(JsonNode *node, gboolean sorts);

static JsonObject *copy_object(JsonObject *object, gboolean sorts)
{
    JsonObject *copy = json_object_new();
    g_autoptr(GList) names = object ? json_object_get_members(object) : NULL;
    if (sorts)
        names = g_list_sort(names, (GCompareFunc)strcmp);
    for (GList *name = names; name; name = name->next)
        json_object_set_member(copy, name->data,
                               copy_node(json_object_get_member(object, name->data), sorts));
    return copy;
}

/* json_node_copy() shares the value, which a setter would then change in both. */
static JsonNode *copy_scalar(JsonNode *node)
{
    if (!JSON_NODE_HOLDS_VALUE(node))
        return json_node_copy(node);
    g_auto(GValue) value = G_VALUE_INIT;
    JsonNode *copy = json_node_new(JSON_NODE_VALUE);
    json_node_get_value(node, &value);
    json_node_set_value(copy, &value);
    return copy;
}

static JsonNode *copy_node(JsonNode *node, gboolean sorts)
{
    if (JSON_NODE_HOLDS_OBJECT(node)) {
        g_autoptr(JsonObject) object = copy_object(json_node_get_object(node), sorts);
        return json_node_init_object(json_node_alloc(), object);
    }
    if (!JSON_NODE_HOLDS_ARRAY(node))
        return copy_scalar(node);
    JsonArray *elements = json_node_get_array(node);
    g_autoptr(JsonArray) array = json_array_new();
    for (guint i = 0; i < json_array_get_length(elements); i++)
        json_array_add_element(array, copy_node(json_array_get_element(elements, i), sorts));
    return json_node_init_array(json_node_alloc(), array);
}

JsonObject *sbx_json_copy(JsonObject *object)
{
    return copy_object(object, FALSE);
}

JsonObject *sbx_json_copy_sorted(JsonObject *object)
{
    return copy_object(object, TRUE);
}

static gboolean node_mentions(JsonNode *node, const char *part)
{
    if (JSON_NODE_HOLDS_OBJECT(node))
        return sbx_json_mentions(json_node_get_object(node), part);
    if (!JSON_NODE_HOLDS_ARRAY(node))
        return json_node_get_value_type(node) == G_TYPE_STRING &&
               strstr(json_node_get_string(node), part);
    JsonArray *array = json_node_get_array(node);
    for (guint i = 0; i < json_array_get_length(array); i++)
        if (node_mentions(json_array_get_element(array, i), part))
            return TRUE;
    return FALSE;
}

gboolean sbx_json_mentions(JsonObject *object, const char *part)
{
    g_autoptr(GList) names = object ? json_object_get_members(object) : NULL;
    for (GList *name = names; name; name = name->next)
        if (strstr(name->data, part) ||
            node_mentions(json_object_get_member(object, name->data), part))
            return TRUE;
    return FALSE;
}

JsonNode *sbx_json_copy_node(JsonNode *node)
{
    return copy_node(node, FALSE);
}

void sbx_json_copy_members(JsonObject *to, JsonObject *from, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, " ", -1);
    for (char **name = list; *name; name++)
        if (sbx_json_get(from, *name))
            json_object_set_member(to, *name, sbx_json_copy_node(sbx_json_get(from, *name)));
}

char *sbx_json_print_sorted(JsonObject *object)
{
    g_autoptr(JsonObject) sorted = copy_object(object, TRUE);
    return sbx_json_print_line(sorted);
}

JsonObject *sbx_json_ensure_object(JsonObject *object, const char *name)
{
    JsonObject *member = sbx_json_get_object(object, name);
    return member ? member : sbx_json_add_object(object, name);
}

JsonArray *sbx_json_ensure_array(JsonObject *object, const char *name)
{
    JsonNode *node = sbx_json_get(object, name);
    return node && JSON_NODE_HOLDS_ARRAY(node) ? json_node_get_array(node)
                                               : sbx_json_add_array(object, name);
}

void sbx_json_add_to_set(JsonObject *object, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    JsonArray *set = sbx_json_ensure_array(object, name);
    guint length = json_array_get_length(set);
    guint place = 0;
    for (guint end = length; place < end;) {
        guint middle = (place + end) / 2;
        int order = strcmp(json_array_get_string_element(set, middle), text);
        if (order == 0)
            return;
        place = order < 0 ? middle + 1 : place;
        end = order < 0 ? end : middle;
    }
    /* json-glib cannot insert. */
    JsonArray *longer = json_array_sized_new(length + 1);
    for (guint i = 0; i <= length; i++)
        json_array_add_element(
            longer, i == place ? json_node_init_string(json_node_alloc(), text)
                               : json_node_ref(json_array_get_element(set, i - (i > place))));
    json_object_set_array_member(object, name, longer);
}

gboolean sbx_json_fill(JsonObject *to, JsonObject *from)
{
    gboolean changed = FALSE;
    g_autoptr(GList) names = from ? json_object_get_members(from) : NULL;
    for (GList *each = names; each; each = each->next) {
        const char *name = each->data;
        JsonNode *present = sbx_json_get(to, name);
        const char *text = NULL;
        changed |= !present;
        if (!present)
            json_object_set_member(to, name,
                                   sbx_json_copy_node(json_object_get_member(from, name)));
        else if (JSON_NODE_HOLDS_OBJECT(present))
            changed |=
                sbx_json_fill(json_node_get_object(present), sbx_json_get_object(from, name));
        for (guint i = 0; present && JSON_NODE_HOLDS_ARRAY(present) &&
                          (text = sbx_json_string_at(from, name, i));
             i++) {
            if (sbx_json_lists(to, name, text))
                continue;
            json_array_add_string_element(json_node_get_array(present), text);
            changed = TRUE;
        }
    }
    return changed;
}
