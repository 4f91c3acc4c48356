#include "config/json.h"

#include <string.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "config/document.h"

#define FILE_MAX ((gsize)8 << 20)

JsonObject *sbx_json_parse(const char *text, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(JsonNode) root = sbx_document_parse_plain(text, &cause);
    if (root && JSON_NODE_HOLDS_OBJECT(root))
        return json_node_dup_object(root);
    if (root)
        sbx_error_set(error, SBX_ERROR_INVALID, "not a JSON object");
    else
        sbx_error_set(error, SBX_ERROR_INVALID, "not valid JSON: %s", cause->message);
    return NULL;
}

JsonObject *sbx_json_read(const char *path, GError **error)
{
    g_autofree char *text = sbx_file_read_text(path, FILE_MAX, error);
    if (!text)
        return NULL;
    JsonObject *object = sbx_json_parse(text, error);
    if (!object)
        sbx_error_add_prefix(error, "%s", path);
    return object;
}

JsonObject *sbx_json_read_versioned(const char *path, gint64 newest, GError **error)
{
    g_autoptr(JsonObject) object = sbx_json_read(path, error);
    if (!object)
        return NULL;
    gint64 version = sbx_json_get_int(object, "version", 0);
    if (version < 1)
        sbx_error_set(error, SBX_ERROR_INVALID, "%s has no \"version\" number", path);
    else if (version > newest)
        sbx_error_set(error, SBX_ERROR_VERSION,
                      "%s has format %ld, from a newer libsandbox; this one reads up to %ld", path,
                      version, newest);
    else
        return g_steal_pointer(&object);
    return NULL;
}

gboolean sbx_json_check_not_newer(const char *path, gint64 newest, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(JsonObject) object = sbx_json_read_versioned(path, newest, &cause);
    if (!sbx_error_is(cause, SBX_ERROR_VERSION))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&cause));
    return FALSE;
}

/* json-glib 1.6 leaves one control character as it is, and prints 1e30 as 1e+30.0. */
char *sbx_json_print_node(JsonNode *node, gboolean is_pretty)
{
    g_autofree char *text = json_to_string(node, is_pretty);
    GString *mended = g_string_sized_new(strlen(text));
    gboolean is_quoted = FALSE;
    gboolean is_exponent = FALSE;
    for (const char *next = text; *next; next++) {
        is_quoted ^= *next == '"';
        is_exponent =
            !is_quoted && (*next == 'e' || (is_exponent && strchr("+-.0123456789", *next)));
        if (*next == '\x1f')
            g_string_append(mended, "\\u001f");
        else if (*next == '\\')
            g_string_append_len(mended, next++, 2);
        else if (is_exponent && *next == '.')
            next++;
        else
            g_string_append_c(mended, *next);
    }
    return g_string_free(mended, FALSE);
}

char *sbx_json_print_object(JsonObject *object)
{
    g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);
    return sbx_json_print_node(node, TRUE);
}

char *sbx_json_print_line(JsonObject *object)
{
    g_autoptr(JsonNode) node = json_node_init_object(json_node_alloc(), object);
    return sbx_json_print_node(node, FALSE);
}

char *sbx_json_print_array(JsonArray *array)
{
    g_autoptr(JsonNode) node = json_node_init_array(json_node_alloc(), array);
    return sbx_json_print_node(node, TRUE);
}

gboolean sbx_json_write(const char *path, JsonObject *object, mode_t mode, GError **error)
{
    g_autofree char *text = sbx_json_print_object(object);
    g_autofree char *line = g_strconcat(text, "\n", NULL);
    return sbx_file_replace(path, line, -1, mode, error);
}

static JsonNode *typed_member(JsonObject *object, const char *name, GType type)
{
    JsonNode *node = object ? json_object_get_member(object, name) : NULL;
    return node && json_node_get_value_type(node) == type ? node : NULL;
}

const char *sbx_json_get_string(JsonObject *object, const char *name)
{
    JsonNode *node = typed_member(object, name, G_TYPE_STRING);
    return node ? json_node_get_string(node) : NULL;
}

gint64 sbx_json_get_int(JsonObject *object, const char *name, gint64 fallback)
{
    JsonNode *node = typed_member(object, name, G_TYPE_INT64);
    return node ? json_node_get_int(node) : fallback;
}

gboolean sbx_json_get_bool(JsonObject *object, const char *name, gboolean fallback)
{
    JsonNode *node = typed_member(object, name, G_TYPE_BOOLEAN);
    return node ? json_node_get_boolean(node) : fallback;
}

JsonObject *sbx_json_get_object(JsonObject *object, const char *name)
{
    JsonNode *node = typed_member(object, name, JSON_TYPE_OBJECT);
    return node ? json_node_get_object(node) : NULL;
}

/* The member, if it is an array whose elements all have `type`. */
static JsonArray *typed_array(JsonObject *object, const char *name, GType type)
{
    JsonNode *node = typed_member(object, name, JSON_TYPE_ARRAY);
    JsonArray *array = node ? json_node_get_array(node) : NULL;
    for (guint i = 0; array && i < json_array_get_length(array); i++)
        if (json_node_get_value_type(json_array_get_element(array, i)) != type)
            return NULL;
    return array;
}

GPtrArray *sbx_json_dup_strings(JsonObject *object, const char *name)
{
    JsonArray *array = typed_array(object, name, G_TYPE_STRING);
    GPtrArray *strings = array ? sbx_strings_new() : NULL;
    for (guint i = 0; array && i < json_array_get_length(array); i++)
        sbx_strings_add(strings, json_array_get_string_element(array, i), NULL);
    return strings;
}

GPtrArray *sbx_json_dup_objects(JsonObject *object, const char *name)
{
    JsonArray *array = typed_array(object, name, JSON_TYPE_OBJECT);
    GPtrArray *objects = array ? g_ptr_array_new() : NULL;
    for (guint i = 0; array && i < json_array_get_length(array); i++)
        g_ptr_array_add(objects, json_array_get_object_element(array, i));
    return objects;
}

char *sbx_json_join_names(JsonObject *object)
{
    g_autoptr(GList) names = json_object_get_members(object);
    GString *joined = g_string_new(NULL);
    for (GList *name = names; name; name = name->next)
        g_string_append_printf(joined, "%s%s", name->prev ? ", " : "", (char *)name->data);
    return g_string_free(joined, FALSE);
}

JsonObject *sbx_json_add_object(JsonObject *object, const char *name)
{
    JsonObject *member = json_object_new();
    json_object_set_object_member(object, name, member);
    return member;
}

JsonArray *sbx_json_add_array(JsonObject *object, const char *name)
{
    JsonArray *member = json_array_new();
    json_object_set_array_member(object, name, member);
    return member;
}

JsonObject *sbx_json_append_object(JsonArray *array)
{
    JsonObject *element = json_object_new();
    json_array_add_object_element(array, element);
    return element;
}

void sbx_json_set_strings(JsonObject *object, const char *name, const char *const *strings)
{
    JsonArray *array = sbx_json_add_array(object, name);
    for (; *strings; strings++)
        json_array_add_string_element(array, *strings);
}
