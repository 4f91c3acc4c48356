#include "kit/yaml.h"

#include <string.h>
#include <yaml.h>

#include "base/error.h"
#include "base/text.h"

enum {
    DEPTH_MAX = 32,
    KEY_MAX = 256,
    /* What a value costs besides its text. With aliases expanded, a document may cost this much. */
    VALUE_COST = 16,
    BUDGET = 4 * SBX_DESCRIPTOR_MAX,
};

typedef struct {
    JsonNode *node;
    gsize cost;
    guint height;
} Anchor;

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    SbxYaml *yaml;
    const char *name;
    guint first_line;
    GHashTable *anchors;
    gsize cost;
    guint deepest;
    GError **error;
} Reader;

static void clear_reader(Reader *reader)
{
    yaml_event_delete(&reader->event);
    yaml_parser_delete(&reader->parser);
    g_hash_table_unref(reader->anchors);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Reader, clear_reader)

static void free_anchor(void *data)
{
    json_node_unref(((Anchor *)data)->node);
    g_free(data);
}

char *sbx_path_of_member(const char *path, const char *name)
{
    return g_strconcat(path, *path ? "." : "", name, NULL);
}

char *sbx_path_of_element(const char *path, guint index)
{
    return g_strdup_printf("%s[%u]", path, index);
}

guint sbx_yaml_find_line(GHashTable *lines, const char *path)
{
    g_autofree char *holder = g_strdup(path);
    for (gsize end = strlen(holder); lines && end > 0; end--) {
        if (holder[end] && !strchr(".[", holder[end]))
            continue;
        holder[end] = '\0';
        if (g_hash_table_contains(lines, holder))
            return GPOINTER_TO_UINT(g_hash_table_lookup(lines, holder));
    }
    return lines ? GPOINTER_TO_UINT(g_hash_table_lookup(lines, "")) : 0;
}

static guint get_line(const Reader *reader)
{
    return reader->first_line + (guint)reader->event.start_mark.line;
}

static void *fail(Reader *reader, SbxErrorCode code, const char *path, const char *problem)
{
    sbx_error_set(reader->error, code, "%s:%u: %.200s%s%s", reader->name, get_line(reader), path,
                  *path ? ": " : "", problem);
    return NULL;
}

static gboolean advance(Reader *reader)
{
    yaml_event_delete(&reader->event);
    const yaml_parser_t *parser = &reader->parser;
    return yaml_parser_parse(&reader->parser, &reader->event) ||
           sbx_fail(reader->error, SBX_ERROR_INVALID, "%s:%lu: not valid YAML: %s %s", reader->name,
                    reader->first_line + parser->problem_mark.line,
                    parser->problem ? parser->problem : "", parser->context ? parser->context : "");
}

static gboolean spend(Reader *reader, const char *path, gsize cost, guint depth)
{
    reader->cost += cost;
    reader->deepest = MAX(reader->deepest, depth);
    if (depth > DEPTH_MAX)
        fail(reader, SBX_ERROR_LIMIT, path, "it is nested over the limit of 32 levels");
    else if (reader->cost > BUDGET)
        fail(reader, SBX_ERROR_LIMIT, path,
             "with its aliases expanded, it is over the limit of 2 MiB");
    return !*reader->error;
}

/* YAML 1.2's core schema. */
static JsonNode *type_scalar(const char *text)
{
    gboolean is_short = strlen(text) < 32;
    if (!*text || (is_short && sbx_text_is_one_of(text, "~ null Null NULL")))
        return json_node_init_null(json_node_alloc());
    if (is_short && sbx_text_is_one_of(text, "true True TRUE false False FALSE"))
        return json_node_init_boolean(json_node_alloc(), g_ascii_tolower(*text) == 't');
    if (!is_short || !strchr("+-.0123456789", *text))
        return json_node_init_string(json_node_alloc(), text);
    if (sbx_text_matches(text, "[-+]?([0-9]{1,18}|0x[0-9a-fA-F]{1,15})"))
        return json_node_init_int(json_node_alloc(), g_ascii_strtoll(text, NULL, 0));
    if (sbx_text_matches(text, "[-+]?(\\.[0-9]+|[0-9]+(\\.[0-9]*)?)([eE][-+]?[0-9]{1,2})?"))
        return json_node_init_double(json_node_alloc(), g_ascii_strtod(text, NULL));
    return json_node_init_string(json_node_alloc(), text);
}

static JsonNode *read_scalar(Reader *reader, const char *path)
{
    const char *text = (const char *)reader->event.data.scalar.value;
    const char *tag = (const char *)reader->event.data.scalar.tag;
    if (strlen(text) != reader->event.data.scalar.length)
        return fail(reader, SBX_ERROR_INVALID, path, "it holds a NUL character");
    if (tag && !sbx_text_matches(tag, "!|tag:yaml.org,2002:(str|int|float|bool|null|merge)"))
        return fail(reader, SBX_ERROR_INVALID, path, "it has an unknown tag");
    if (!spend(reader, path, strlen(text), 0))
        return NULL;
    if (tag ? tag[1] == '\0' || g_str_has_suffix(tag, "str")
            : reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE)
        return json_node_init_string(json_node_alloc(), text);
    JsonNode *node = type_scalar(text);
    if (JSON_NODE_HOLDS_VALUE(node) && json_node_get_value_type(node) != G_TYPE_STRING)
        g_hash_table_insert(reader->yaml->spellings, g_strdup(path), g_strdup(text));
    return node;
}

static JsonNode *read_value(Reader *reader, const char *path, guint depth);

static JsonNode *read_sequence(Reader *reader, const char *path, guint depth)
{
    g_autoptr(JsonArray) array = json_array_new();
    while (advance(reader) && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        g_autofree char *inner = sbx_path_of_element(path, json_array_get_length(array));
        g_hash_table_insert(reader->yaml->lines, g_strdup(inner),
                            GUINT_TO_POINTER(get_line(reader)));
        JsonNode *element = read_value(reader, inner, depth + 1);
        if (!element)
            return NULL;
        json_array_add_element(array, element);
    }
    return *reader->error ? NULL : json_node_init_array(json_node_alloc(), array);
}

/* "<<" adds what the mapping does not say itself, and of several sources the first counts. */
static gboolean merge(JsonObject *object, JsonNode *source)
{
    JsonArray *sources = JSON_NODE_HOLDS_ARRAY(source) ? json_node_get_array(source) : NULL;
    for (guint i = 0; i < (sources ? json_array_get_length(sources) : 1); i++) {
        JsonNode *node = sources ? json_array_get_element(sources, i) : source;
        if (!JSON_NODE_HOLDS_OBJECT(node))
            return FALSE;
        g_autoptr(GList) names = json_object_get_members(json_node_get_object(node));
        for (GList *name = names; name; name = name->next)
            if (!json_object_has_member(object, name->data))
                json_object_set_member(
                    object, name->data,
                    json_object_dup_member(json_node_get_object(node), name->data));
    }
    return TRUE;
}

static JsonNode *read_mapping(Reader *reader, const char *path, guint depth)
{
    g_autoptr(JsonObject) object = json_object_new();
    g_autoptr(JsonNode) merged = NULL;
    while (advance(reader) && reader->event.type != YAML_MAPPING_END_EVENT) {
        const yaml_event_t *key = &reader->event;
        if (key->type != YAML_SCALAR_EVENT || key->data.scalar.length > KEY_MAX ||
            strlen((char *)key->data.scalar.value) != key->data.scalar.length)
            return fail(reader, SBX_ERROR_INVALID, path, "a key must be short text without NUL");
        g_autofree char *name = g_strdup((char *)key->data.scalar.value);
        g_autofree char *inner = sbx_path_of_member(path, name);
        gboolean merges =
            g_str_equal(name, "<<") && key->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
        if (merges ? merged != NULL : json_object_has_member(object, name))
            return fail(reader, SBX_ERROR_INVALID, inner, "this key is given twice");
        g_hash_table_insert(reader->yaml->lines, g_strdup(inner),
                            GUINT_TO_POINTER(get_line(reader)));
        JsonNode *value = spend(reader, inner, strlen(name), 0) && advance(reader)
                              ? read_value(reader, inner, depth + 1)
                              : NULL;
        if (!value)
            return NULL;
        if (merges)
            merged = value;
        else
            json_object_set_member(object, name, value);
    }
    if (merged && !*reader->error && !merge(object, merged))
        return fail(reader, SBX_ERROR_INVALID, path, "'<<' takes a mapping, or a list of them");
    return *reader->error ? NULL : json_node_init_object(json_node_alloc(), object);
}

static JsonNode *read_alias(Reader *reader, const char *path, guint depth)
{
    const Anchor *anchor = g_hash_table_lookup(reader->anchors, reader->event.data.alias.anchor);
    if (!anchor)
        return fail(reader, SBX_ERROR_INVALID, path, "the alias has no complete anchor before it");
    return spend(reader, path, anchor->cost, depth + anchor->height)
               ? sbx_json_copy_node(anchor->node)
               : NULL;
}

static JsonNode *read_value(Reader *reader, const char *path, guint depth)
{
    const yaml_event_t *event = &reader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, path, depth);
    gboolean is_scalar = event->type == YAML_SCALAR_EVENT;
    gboolean is_list = event->type == YAML_SEQUENCE_START_EVENT;
    g_autofree char *name = g_strdup((char *)(is_scalar ? event->data.scalar.anchor
                                              : is_list ? event->data.sequence_start.anchor
                                                        : event->data.mapping_start.anchor));
    gsize cost_before = reader->cost;
    guint deepest_before = reader->deepest;
    reader->deepest = 0;
    JsonNode *node = !spend(reader, path, VALUE_COST, depth) ? NULL
                     : is_scalar                             ? read_scalar(reader, path)
                     : is_list                               ? read_sequence(reader, path, depth)
                                                             : read_mapping(reader, path, depth);
    if (node && name) {
        Anchor anchor = {json_node_ref(node), reader->cost - cost_before, reader->deepest - depth};
        g_hash_table_insert(reader->anchors, g_steal_pointer(&name),
                            g_memdup2(&anchor, sizeof anchor));
    }
    reader->deepest = MAX(reader->deepest, deepest_before);
    return node;
}

static gboolean advance_twice(Reader *reader)
{
    return advance(reader) && (reader->event.type == YAML_STREAM_END_EVENT || advance(reader));
}

static JsonObject *read_document(Reader *reader)
{
    if (!advance_twice(reader) ||
        (reader->event.type == YAML_DOCUMENT_START_EVENT && !advance(reader)))
        return NULL;
    if (reader->event.type != YAML_MAPPING_START_EVENT)
        return fail(reader, SBX_ERROR_INVALID, "",
                    "a descriptor is a mapping, with a schemaVersion");
    g_hash_table_insert(reader->yaml->lines, g_strdup(""), GUINT_TO_POINTER(get_line(reader)));
    g_autoptr(JsonNode) root = read_value(reader, "", 0);
    if (!root || !advance_twice(reader))
        return NULL;
    if (reader->event.type != YAML_STREAM_END_EVENT)
        return fail(reader, SBX_ERROR_INVALID, "", "a second document begins here");
    return json_node_dup_object(root);
}

SbxYaml *sbx_yaml_parse(const char *name, const char *text, guint first_line, GError **error)
{
    if (strlen(text) > SBX_DESCRIPTOR_MAX) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "%s is over the limit of %zu KiB", name,
                      SBX_DESCRIPTOR_MAX >> 10);
        return NULL;
    }
    g_autoptr(SbxYaml) yaml = g_new0(SbxYaml, 1);
    yaml->lines = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    yaml->spellings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(Reader) reader = {
        .yaml = yaml,
        .name = name,
        .first_line = first_line,
        .anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_anchor),
        .error = error};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const guchar *)text, strlen(text));
    yaml->root = read_document(&reader);
    return yaml->root ? g_steal_pointer(&yaml) : NULL;
}

void sbx_yaml_free(SbxYaml *yaml)
{
    g_clear_pointer(&yaml->root, json_object_unref);
    g_hash_table_unref(yaml->lines);
    g_hash_table_unref(yaml->spellings);
    g_free(yaml);
}
