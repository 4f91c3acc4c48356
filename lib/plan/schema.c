#include "plan/schema.h"
#include "base/error.h"
#include "base/text.h"
#include "config/json.h"

#define MEMBER(type, self, field) G_STRUCT_MEMBER(type, self, (field)->offset)

static void *new_part(const SbxSchema *schema)
{
    void *part = g_malloc0(schema->size);
    sbx_struct_init(schema, part);
    return part;
}

static void free_part(void *part, void *schema)
{
    if (part)
        sbx_struct_clear(schema, part);
    g_free(part);
}

static gboolean holds_parts(const SbxSchemaField *field)
{
    return field->type == SBX_FIELD_LIST || field->type == SBX_FIELD_MAP;
}

void sbx_struct_init(const SbxSchema *schema, void *self)
{
    for (gsize i = 0; i < schema->count; i++) {
        const SbxSchemaField *field = &schema->fields[i];
        if (field->type == SBX_FIELD_TEXTS)
            MEMBER(GPtrArray *, self, field) = sbx_strings_new();
        else if (holds_parts(field))
            MEMBER(GPtrArray *, self, field) = g_ptr_array_new();
    }
}

static void clear_field(const SbxSchemaField *field, void **member)
{
    switch (field->type) {
    case SBX_FIELD_TEXT:
        g_free(*member);
        break;
    case SBX_FIELD_OBJECT:
        g_clear_pointer((JsonObject **)member, json_object_unref);
        break;
    case SBX_FIELD_STRUCT:
        free_part(*member, (void *)field->part);
        break;
    case SBX_FIELD_STRUCTS:
        for (guint i = 0; field->names[i]; i++)
            free_part(member[i], (void *)field->part);
        break;
    case SBX_FIELD_LIST:
    case SBX_FIELD_MAP:
        g_ptr_array_foreach(*member, free_part, (void *)field->part);
        g_ptr_array_unref(*member);
        break;
    case SBX_FIELD_TEXTS:
    case SBX_FIELD_TEXTS_OR_NULL:
        g_clear_pointer((GPtrArray **)member, g_ptr_array_unref);
        break;
    default:
        break;
    }
}

void sbx_struct_clear(const SbxSchema *schema, void *self)
{
    for (gsize i = 0; i < schema->count; i++)
        clear_field(&schema->fields[i], G_STRUCT_MEMBER_P(self, schema->fields[i].offset));
}

static const SbxSchemaField *find_field(const SbxSchema *schema, const char *key)
{
    for (gsize i = 0; i < schema->count; i++)
        if (g_strcmp0(schema->fields[i].key, key) == 0)
            return &schema->fields[i];
    return NULL;
}

/* Returns -1 for a name that is not among them. */
static int find_name(const char *const *names, const char *name)
{
    for (int i = 0; names[i]; i++)
        if (g_strcmp0(names[i], name) == 0)
            return i;
    return -1;
}

static gboolean check_type(gboolean is_right, GError **error)
{
    return is_right || sbx_fail(error, SBX_ERROR_INVALID, "the value is not one that it can have");
}

static gboolean load_part(const SbxSchema *schema, void *part, JsonNode *node, GError **error)
{
    if (find_field(schema, SBX_WHOLE_VALUE)) {
        g_autoptr(JsonObject) holder = json_object_new();
        json_object_set_member(holder, SBX_WHOLE_VALUE, json_node_copy(node));
        return sbx_struct_load(schema, part, holder, error);
    }
    if (!check_type(JSON_NODE_HOLDS_OBJECT(node), error))
        return FALSE;
    return sbx_struct_load(schema, part, json_node_get_object(node), error);
}

static gboolean load_list(const SbxSchemaField *field, GPtrArray *list, JsonArray *stored,
                          GError **error)
{
    for (guint i = 0; i < json_array_get_length(stored); i++) {
        g_ptr_array_add(list, new_part(field->part));
        if (!load_part(field->part, list->pdata[i], json_array_get_element(stored, i), error))
            return FALSE;
    }
    return TRUE;
}

/* Loads the two kinds of field that are stored as an object of parts. */
static gboolean load_named(const SbxSchemaField *field, void **member, JsonObject *stored,
                           GError **error)
{
    g_autoptr(GList) names = json_object_get_members(stored);
    for (GList *name = names; name; name = name->next) {
        int index = field->names ? find_name(field->names, name->data) : 0;
        if (index < 0)
            return sbx_fail(error, SBX_ERROR_INVALID, "\"%s\" is unknown", (char *)name->data);
        void *part = new_part(field->part);
        if (field->names) {
            member[index] = part;
        } else {
            *(char **)part = g_strdup(name->data);
            g_ptr_array_add(*member, part);
        }
        if (!load_part(field->part, part, json_object_get_member(stored, name->data), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean load_field(const SbxSchemaField *field, void *self, JsonObject *stored,
                           GError **error)
{
    JsonNode *node = sbx_json_get(stored, field->key);
    JsonObject *object = sbx_json_get_object(stored, field->key);
    const char *text = sbx_json_get_string(stored, field->key);
    void **member = G_STRUCT_MEMBER_P(self, field->offset);
    switch (field->type) {
    case SBX_FIELD_BOOL:
        MEMBER(gboolean, self, field) = sbx_json_get_bool(stored, field->key, FALSE);
        return check_type(json_node_get_value_type(node) == G_TYPE_BOOLEAN, error);
    case SBX_FIELD_NUMBER:
        MEMBER(gint64, self, field) = sbx_json_get_int(stored, field->key, 0);
        return check_type(json_node_get_value_type(node) == G_TYPE_INT64, error);
    case SBX_FIELD_CHOICE:
        MEMBER(int, self, field) = find_name(field->names, text);
        return check_type(MEMBER(int, self, field) > 0, error);
    case SBX_FIELD_TEXT:
        g_free(*member);
        *member = g_strdup(text);
        return check_type(text != NULL, error);
    case SBX_FIELD_TEXTS:
    case SBX_FIELD_TEXTS_OR_NULL:
        clear_field(field, member);
        *member = sbx_json_dup_strings(stored, field->key);
        return check_type(*member != NULL, error);
    case SBX_FIELD_OBJECT:
        *member = sbx_json_copy(object);
        return check_type(object != NULL, error);
    case SBX_FIELD_STRUCT:
        *member = new_part(field->part);
        return load_part(field->part, *member, node, error);
    case SBX_FIELD_LIST:
        if (!check_type(JSON_NODE_HOLDS_ARRAY(node), error))
            return FALSE;
        return load_list(field, *member, json_node_get_array(node), error);
    default:
        if (!check_type(object != NULL, error))
            return FALSE;
        return load_named(field, member, object, error);
    }
}

gboolean sbx_struct_load(const SbxSchema *schema, void *self, JsonObject *stored, GError **error)
{
    g_autoptr(GList) keys = json_object_get_members(stored);
    for (GList *key = keys; key; key = key->next)
        if (!find_field(schema, key->data))
            return sbx_fail(error, SBX_ERROR_INVALID, "\"%s\" is unknown", (char *)key->data);

    for (gsize i = 0; i < schema->count; i++) {
        const SbxSchemaField *field = &schema->fields[i];
        gboolean is_stored = field->key && sbx_json_get(stored, field->key);
        if (!is_stored && field->is_required)
            return sbx_fail(error, SBX_ERROR_INVALID, "\"%s\" is missing", field->key);
        if (is_stored && !load_field(field, self, stored, error))
            return sbx_fail_prefix(error, "\"%s\"", field->key);
    }
    return TRUE;
}

static void save_part(JsonObject *into, const char *key, const SbxSchema *schema, const void *part)
{
    if (!part)
        return;
    g_autoptr(JsonObject) saved = sbx_struct_save(schema, part);
    if (find_field(schema, SBX_WHOLE_VALUE))
        json_object_set_member(into, key, json_object_dup_member(saved, SBX_WHOLE_VALUE));
    else
        json_object_set_object_member(into, key, g_steal_pointer(&saved));
}

static void save_parts(const SbxSchemaField *field, const GPtrArray *list, JsonObject *into)
{
    for (guint i = 0; i < list->len; i++) {
        if (field->type == SBX_FIELD_MAP)
            save_part(sbx_json_ensure_object(into, field->key), *(char **)list->pdata[i],
                      field->part, list->pdata[i]);
        else
            json_array_add_object_element(sbx_json_ensure_array(into, field->key),
                                          sbx_struct_save(field->part, list->pdata[i]));
    }
}

static void save_field(const SbxSchemaField *field, const void *self, JsonObject *into)
{
    const char *key = field->key;
    void *const *member = G_STRUCT_MEMBER_P(self, field->offset);
    switch (field->type) {
    case SBX_FIELD_BOOL:
        if (MEMBER(gboolean, self, field) || field->is_required)
            json_object_set_boolean_member(into, key, MEMBER(gboolean, self, field));
        break;
    case SBX_FIELD_NUMBER:
        if (MEMBER(gint64, self, field) || field->is_required)
            json_object_set_int_member(into, key, MEMBER(gint64, self, field));
        break;
    case SBX_FIELD_CHOICE:
        if (MEMBER(int, self, field))
            json_object_set_string_member(into, key, field->names[MEMBER(int, self, field)]);
        break;
    case SBX_FIELD_TEXT:
        if (*member)
            json_object_set_string_member(into, key, *member);
        break;
    case SBX_FIELD_TEXTS:
        if (((GPtrArray *)*member)->len > 0 || field->is_required)
            sbx_json_set_strings(into, key, sbx_strv((GPtrArray *)*member));
        break;
    case SBX_FIELD_TEXTS_OR_NULL:
        if (*member)
            sbx_json_set_strings(into, key, sbx_strv((GPtrArray *)*member));
        break;
    case SBX_FIELD_OBJECT:
        if (*member)
            json_object_set_object_member(into, key, sbx_json_copy(*member));
        break;
    case SBX_FIELD_STRUCT:
        save_part(into, key, field->part, *member);
        break;
    case SBX_FIELD_STRUCTS:
        for (guint i = 0; field->names[i]; i++)
            if (member[i])
                save_part(sbx_json_ensure_object(into, key), field->names[i], field->part,
                          member[i]);
        break;
    default:
        save_parts(field, *member, into);
    }
}

JsonObject *sbx_struct_save(const SbxSchema *schema, const void *self)
{
    JsonObject *saved = json_object_new();
    for (gsize i = 0; i < schema->count; i++)
        if (schema->fields[i].key)
            save_field(&schema->fields[i], self, saved);
    return saved;
}
