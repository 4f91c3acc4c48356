/* Printing a parsed file anew would respell its numbers and escapes, so these edit its text. */
#include <string.h>

#include "config/document.h"
#include "config/json.h"

typedef struct {
    const char *start;
    const char *end;
    char *text; /* what takes their place */
} Edit;

static void clear_edit(void *edit)
{
    g_free(((Edit *)edit)->text);
}

static GArray *new_edits(void)
{
    GArray *edits = g_array_new(FALSE, FALSE, sizeof(Edit));
    g_array_set_clear_func(edits, clear_edit);
    return edits;
}

static void add_edit(GArray *edits, const char *start, const char *end, const char *text)
{
    g_array_append_vals(edits, &(Edit){start, end, g_strdup(text)}, 1);
}

static int compare_edits(const void *first, const void *second)
{
    const char *one = ((const Edit *)first)->start;
    const char *other = ((const Edit *)second)->start;
    return (one > other) - (one < other);
}

/* Removals may overlap. */
static char *apply(const SbxDocument *document, GArray *edits)
{
    GString *result = g_string_new(NULL);
    const char *next = document->text;
    g_array_sort(edits, compare_edits);
    for (guint i = 0; i < edits->len; i++) {
        const Edit *edit = &g_array_index(edits, Edit, i);
        g_string_append_len(result, next, MAX(edit->start - next, 0));
        g_string_append(result, edit->text);
        next = MAX(next, edit->end);
    }
    return g_string_free(g_string_append(result, next), FALSE);
}

/* Where the blanks before `at` begin, taking in one line break at most. */
static const char *find_margin(const SbxDocument *document, const char *at)
{
    while (at > document->text && strchr(" \t", at[-1]))
        at--;
    at -= at > document->text && at[-1] == '\n';
    return at - (at > document->text && at[-1] == '\r');
}

static char *dup_margin(const SbxDocument *document, JsonNode *item)
{
    const char *start = item ? sbx_document_get_place(document, item)->start : NULL;
    const char *margin = item ? find_margin(document, start) : NULL;
    return item ? g_strndup(margin, (gsize)(start - margin)) : g_strdup("");
}

static char *quote(const char *text)
{
    g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), text);
    return sbx_json_print_node(node, FALSE);
}

static void fill_array(const SbxDocument *document, JsonObject *to, JsonObject *from,
                       const char *name, GArray *edits)
{
    JsonNode *node = sbx_json_get(to, name);
    guint count = sbx_json_count(to, name);
    JsonNode *last =
        count > 0 ? json_array_get_element(json_node_get_array(node), count - 1) : NULL;
    const char *at = last ? sbx_document_get_place(document, last)->end
                          : sbx_document_get_place(document, node)->value + 1;
    g_autofree char *margin = dup_margin(document, last);
    g_autoptr(GString) added = g_string_new(NULL);
    const char *text = NULL;
    for (guint i = 0; (text = sbx_json_string_at(from, name, i)); i++) {
        g_autofree char *quoted = quote(text);
        if (!sbx_json_lists(to, name, text))
            g_string_append_printf(added, "%s%s%s", last || added->len > 0 ? "," : "", margin,
                                   quoted);
    }
    add_edit(edits, at, at, added->str);
}

/* New members come first, where no comment or trailing comma is in their way. */
static void fill_object(const SbxDocument *document, JsonNode *node, JsonObject *from,
                        GArray *edits)
{
    JsonObject *to = json_node_get_object(node);
    g_autoptr(GList) own = json_object_get_values(to);
    g_autoptr(GList) names = from ? json_object_get_members(from) : NULL;
    g_autofree char *margin = dup_margin(document, own ? own->data : NULL);
    g_autoptr(GString) added = g_string_new(NULL);
    for (GList *each = names; each; each = each->next) {
        const char *name = each->data;
        JsonNode *present = json_object_get_member(to, name);
        const SbxPlace *place = sbx_document_get_place(document, present);
        g_autofree char *key = quote(name);
        g_autofree char *value = sbx_json_print_node(json_object_get_member(from, name), FALSE);
        if (!present)
            g_string_append_printf(added, "%s%s: %s,", margin, key, value);
        else if (JSON_NODE_HOLDS_NULL(present))
            add_edit(edits, place->value, place->end, value);
        else if (JSON_NODE_HOLDS_OBJECT(present))
            fill_object(document, present, sbx_json_get_object(from, name), edits);
        else if (JSON_NODE_HOLDS_ARRAY(present))
            fill_array(document, to, from, name, edits);
    }
    if (!own && added->len > 0)
        g_string_truncate(added, added->len - 1);
    const char *at = sbx_document_get_place(document, node)->value + 1;
    add_edit(edits, at, at, added->str);
}

char *sbx_document_fill(const SbxDocument *document, JsonObject *from)
{
    g_autoptr(GArray) edits = new_edits();
    fill_object(document, document->root, from, edits);
    return apply(document, edits);
}

static void strip_node(const SbxDocument *document, JsonNode *node, GHashTable *members,
                       GArray *edits)
{
    g_autoptr(GList) items =
        JSON_NODE_HOLDS_OBJECT(node)  ? json_object_get_values(json_node_get_object(node))
        : JSON_NODE_HOLDS_ARRAY(node) ? json_array_get_elements(json_node_get_array(node))
                                      : NULL;
    const SbxPlace *last_kept = NULL;
    for (GList *item = items; item; item = item->next) {
        const SbxPlace *place = sbx_document_get_place(document, item->data);
        if (!g_hash_table_contains(members, item->data)) {
            strip_node(document, item->data, members, edits);
            last_kept = place;
            continue;
        }
        add_edit(edits, find_margin(document, place->start),
                 place->comma ? place->comma + 1 : place->end, "");
        if (!place->comma && last_kept)
            add_edit(edits, last_kept->comma, last_kept->comma + 1, "");
    }
}

char *sbx_document_strip(const SbxDocument *document, GHashTable *members)
{
    g_autoptr(GArray) edits = new_edits();
    for (guint i = 0; i < document->comments->len; i++) {
        const SbxPlace *comment = &g_array_index(document->comments, SbxPlace, i);
        add_edit(edits, find_margin(document, comment->start), comment->end, "");
    }
    strip_node(document, document->root, members, edits);
    return apply(document, edits);
}
