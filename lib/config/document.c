#include "config/document.h"

#include <math.h>
#include <string.h>

#include "base/error.h"

enum {
    DEPTH_MAX = 64
};

typedef struct {
    const char *next;
    guint line;
    SbxDocument *document; /* NULL for what a program wrote */
} Reader;

static JsonNode *read_value(Reader *reader, guint depth, GError **error);

static gboolean fail_expected(const Reader *reader, const char *what, GError **error)
{
    if (!*reader->next)
        return sbx_fail(error, SBX_ERROR_INVALID, "expected %s, but the file ends", what);
    gunichar found = g_utf8_get_char(reader->next);
    if (found >= 0x80)
        return sbx_fail(error, SBX_ERROR_INVALID, "expected %s, not U+%04X", what, found);
    return sbx_fail(error, SBX_ERROR_INVALID, "expected %s, not '%c'", what, *reader->next);
}

static void advance_to(Reader *reader, const char *end)
{
    for (; reader->next < end; reader->next++)
        reader->line += *reader->next == '\n' || (*reader->next == '\r' && reader->next[1] != '\n');
}

/* An unclosed comment is left for the caller to stumble on. */
static void skip_blanks(Reader *reader)
{
    for (;;) {
        advance_to(reader, reader->next + strspn(reader->next, " \t\r\n"));
        const char *start = reader->next;
        const char *end = NULL;
        if (strncmp(reader->next, "//", 2) == 0)
            reader->next += strcspn(reader->next, "\r\n");
        else if (strncmp(reader->next, "/*", 2) == 0 && (end = strstr(reader->next + 2, "*/")))
            advance_to(reader, end + 2);
        else
            return;
        if (reader->document)
            g_array_append_vals(reader->document->comments,
                                &(SbxPlace){.start = start, .end = reader->next}, 1);
    }
}

static gboolean take(Reader *reader, const char *text)
{
    skip_blanks(reader);
    gboolean found = strncmp(reader->next, text, strlen(text)) == 0;
    reader->next += found ? strlen(text) : 0;
    return found;
}

/* Reads \uXXXX. -1 if it is malformed. */
static int read_unit(Reader *reader)
{
    int unit = 0;
    if (strncmp(reader->next, "\\u", 2) != 0)
        return -1;
    for (int i = 2; i < 6; i++) {
        if (!g_ascii_isxdigit(reader->next[i]))
            return -1;
        unit = unit << 4 | g_ascii_xdigit_value(reader->next[i]);
    }
    reader->next += 6;
    return unit;
}

static gboolean read_escape(Reader *reader, GString *text)
{
    static const char letters[] = "\"\\/bfnrt";
    const char *simple = reader->next[1] ? strchr(letters, reader->next[1]) : NULL;
    if (simple) {
        g_string_append_c(text, "\"\\/\b\f\n\r\t"[simple - letters]);
        reader->next += 2;
        return TRUE;
    }
    int code = read_unit(reader);
    if (code < 0)
        return FALSE;
    Reader ahead = *reader;
    int low = (code & 0xfc00) == 0xd800 ? read_unit(&ahead) : -1;
    if (low >= 0xdc00 && low <= 0xdfff) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        *reader = ahead;
    }
    /* A C string holds no NUL, and UTF-8 no half of a pair. */
    gboolean fits = code > 0 && g_unichar_validate((gunichar)code);
    g_string_append_unichar(text, fits ? (gunichar)code : 0xfffd);
    return fits || !reader->document;
}

/* The reader is just past the opening quote. */
static char *read_string(Reader *reader, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    while (*reader->next != '"') {
        if ((guchar)*reader->next < ' ') {
            fail_expected(reader, "the end of the string", error);
            return NULL;
        }
        if (*reader->next != '\\') {
            g_string_append_c(text, *reader->next++);
        } else if (!read_escape(reader, text)) {
            sbx_error_set(error, SBX_ERROR_INVALID,
                          "a string has a bad escape; write a backslash as \\\\");
            return NULL;
        }
    }
    reader->next++;
    return g_string_free(g_steal_pointer(&text), FALSE);
}

static SbxPlace *find_place(const Reader *reader, const JsonNode *node)
{
    return reader->document ? g_hash_table_lookup(reader->document->places, node) : NULL;
}

/* This and the next return the value borrowed. */
static JsonNode *read_member(Reader *reader, JsonObject *object, guint depth, GError **error)
{
    if (!take(reader, "\"")) {
        fail_expected(reader, "a key in double quotes", error);
        return NULL;
    }
    guint line = reader->line;
    const char *start = reader->next - 1;
    g_autofree char *key = read_string(reader, error);
    if (!key)
        return NULL;
    if (reader->document && json_object_has_member(object, key)) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the key '%s' is given twice", key);
        return NULL;
    }
    if (!take(reader, ":")) {
        fail_expected(reader, "':'", error);
        return NULL;
    }
    JsonNode *value = read_value(reader, depth, error);
    if (value)
        json_object_set_member(object, key, value);
    SbxPlace *place = find_place(reader, value);
    if (place) {
        place->line = line;
        place->start = start;
    }
    return value;
}

static JsonNode *read_element(Reader *reader, JsonArray *array, guint depth, GError **error)
{
    JsonNode *value = read_value(reader, depth, error);
    if (value)
        json_array_add_element(array, value);
    return value;
}

static gboolean read_items(Reader *reader, JsonNode *node, guint depth, GError **error)
{
    gboolean is_object = JSON_NODE_HOLDS_OBJECT(node);
    const char *closer = is_object ? "}" : "]";
    if (depth > DEPTH_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "nested deeper than %d levels", DEPTH_MAX);
    while (!take(reader, closer)) {
        JsonNode *item = is_object ? read_member(reader, json_node_get_object(node), depth, error)
                                   : read_element(reader, json_node_get_array(node), depth, error);
        if (!item)
            return FALSE;
        if (!take(reader, ","))
            return take(reader, closer) ||
                   fail_expected(reader, is_object ? "',' or '}'" : "',' or ']'", error);
        SbxPlace *place = find_place(reader, item);
        if (place)
            place->comma = reader->next - 1;
    }
    return TRUE;
}

static gboolean read_number(Reader *reader, JsonNode *node, GError **error)
{
    char *integer_end = NULL;
    errno = 0;
    gint64 integer = g_ascii_strtoll(reader->next, &integer_end, 10);
    gboolean fits = errno == 0;
    double real = g_ascii_strtod(reader->next, (char **)&reader->next);
    if (!isfinite(real))
        return sbx_fail(error, SBX_ERROR_INVALID, "a number is too large");
    if (!reader->document && fits && integer_end == reader->next)
        json_node_init_int(node, integer);
    else
        json_node_init_double(node, real);
    return TRUE;
}

static gboolean read_into(Reader *reader, JsonNode *node, guint depth, GError **error)
{
    if (take(reader, "{")) {
        g_autoptr(JsonObject) object = json_object_new();
        return read_items(reader, json_node_init_object(node, object), depth + 1, error);
    }
    if (take(reader, "[")) {
        g_autoptr(JsonArray) array = json_array_new();
        return read_items(reader, json_node_init_array(node, array), depth + 1, error);
    }
    if (take(reader, "\"")) {
        g_autofree char *text = read_string(reader, error);
        return text && json_node_init_string(node, text);
    }
    gboolean truth = take(reader, "true");
    if (truth || take(reader, "false"))
        return json_node_init_boolean(node, truth) != NULL;
    if (take(reader, "null"))
        return TRUE;
    if (!g_ascii_isdigit(reader->next[*reader->next == '-']))
        return fail_expected(reader, "a value", error);
    return read_number(reader, node, error);
}

static JsonNode *read_value(Reader *reader, guint depth, GError **error)
{
    g_autoptr(JsonNode) node = json_node_new(JSON_NODE_NULL);
    skip_blanks(reader);
    SbxPlace place = {reader->line, reader->next, reader->next};
    if (!read_into(reader, node, depth, error))
        return NULL;
    place.end = reader->next;
    if (reader->document)
        g_hash_table_insert(reader->document->places, node, g_memdup2(&place, sizeof place));
    return g_steal_pointer(&node);
}

static JsonNode *read_whole(const char *text, SbxDocument *document, GError **error)
{
    Reader reader = {text, 1, document};
    g_autoptr(JsonNode) root = read_value(&reader, 0, error);
    skip_blanks(&reader);
    if (root && (!*reader.next || fail_expected(&reader, "the end of the file", error)))
        return g_steal_pointer(&root);
    sbx_error_add_prefix(error, "line %u", reader.line);
    return NULL;
}

JsonNode *sbx_document_parse_plain(const char *text, GError **error)
{
    if (g_utf8_validate(text, -1, NULL))
        return read_whole(text + (g_str_has_prefix(text, "\ufeff") ? strlen("\ufeff") : 0), NULL,
                          error);
    sbx_error_set(error, SBX_ERROR_INVALID, "it is not UTF-8");
    return NULL;
}

SbxDocument *sbx_document_parse(const char *text, GError **error)
{
    g_autoptr(SbxDocument) document = g_new(SbxDocument, 1);
    *document = (SbxDocument){NULL, g_strdup(text), g_hash_table_new_full(NULL, NULL, NULL, g_free),
                              g_array_new(FALSE, FALSE, sizeof(SbxPlace))};
    document->root = read_whole(document->text, document, error);
    return document->root ? g_steal_pointer(&document) : NULL;
}

void sbx_document_free(SbxDocument *document)
{
    g_clear_pointer(&document->root, json_node_unref);
    g_hash_table_unref(document->places);
    g_array_unref(document->comments);
    g_free(document->text);
    g_free(document);
}

guint sbx_document_get_line(const SbxDocument *document, const JsonNode *node)
{
    const SbxPlace *place = sbx_document_get_place(document, node);
    return place ? place->line : 0;
}

const SbxPlace *sbx_document_get_place(const SbxDocument *document, const JsonNode *node)
{
    return g_hash_table_lookup(document->places, node);
}
