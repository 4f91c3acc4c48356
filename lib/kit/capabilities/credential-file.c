/* The file in which an agent expects its sign-in, with stand-ins. */
#include <string.h>

#include "base/text.h"
#include "kit/capabilities/all.h"

/* The host refreshes, so the agent need never. */
#define DISTANT_EXPIRY_MS G_GINT64_CONSTANT(4102444800000)

typedef struct {
    JsonObject *sign_in;
    JsonObject *known;
} Facts;

static JsonNode *fill_text(const char *given, const Facts *facts)
{
    g_autofree char *now = sbx_text_timestamp(g_get_real_time() / G_USEC_PER_SEC);
    const char *scope = sbx_json_get_string_or(facts->known, "scope", "");
    const char *const texts[][2] = {
        {"{{.AccessToken}}", sbx_json_get_string(facts->sign_in, "access")},
        {"{{.RefreshToken}}", sbx_json_get_string(facts->sign_in, "refresh")},
        {"{{.AccountID}}", sbx_json_get_string_or(facts->known, "account_id", "")},
        {"{{.LastRefresh}}", now},
    };
    if (strstr(given, "{{.PrimaryApiKey}}"))
        return NULL;
    if (g_str_equal(given, "{{.ExpiresAt}}"))
        return json_node_init_int(json_node_alloc(), DISTANT_EXPIRY_MS);
    if (g_str_equal(given, "{{.Scopes}}")) {
        g_auto(GStrv) words = g_strsplit(scope, " ", -1);
        g_autoptr(JsonObject) holder = json_object_new();
        sbx_json_set_strings(holder, "all", (const char *const *)words);
        return json_object_dup_member(holder, "all");
    }
    g_autoptr(GString) text = g_string_new(given);
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        g_string_replace(text, texts[i][0], texts[i][1], 0);
    return json_node_init_string(json_node_alloc(), text->str);
}

/* Returns NULL if the node is to be left out. */
static JsonNode *fill(JsonNode *node, const Facts *facts)
{
    if (JSON_NODE_HOLDS_ARRAY(node)) {
        g_autoptr(JsonArray) array = json_array_new();
        for (guint i = 0; i < json_array_get_length(json_node_get_array(node)); i++) {
            JsonNode *element = fill(json_array_get_element(json_node_get_array(node), i), facts);
            if (element)
                json_array_add_element(array, element);
        }
        return json_node_init_array(json_node_alloc(), array);
    }
    if (!JSON_NODE_HOLDS_OBJECT(node))
        return json_node_get_value_type(node) == G_TYPE_STRING
                   ? fill_text(json_node_get_string(node), facts)
                   : json_node_copy(node);
    g_autoptr(JsonObject) object = json_object_new();
    g_autoptr(GList) names = json_object_get_members(json_node_get_object(node));
    for (GList *name = names; name; name = name->next) {
        JsonNode *value =
            fill(json_object_get_member(json_node_get_object(node), name->data), facts);
        if (value)
            json_object_set_member(object, name->data, value);
    }
    return json_node_init_object(json_node_alloc(), object);
}

/* TOML spells its scalars as JSON does, and has no null. */
static void append_toml(GString *text, JsonNode *node, gboolean is_top)
{
    if (JSON_NODE_HOLDS_VALUE(node)) {
        g_autofree char *scalar = sbx_json_print_node(node, FALSE);
        g_string_append(text, scalar);
        return;
    }
    JsonObject *table = JSON_NODE_HOLDS_OBJECT(node) ? json_node_get_object(node) : NULL;
    g_autoptr(GList) names = table ? json_object_get_members(table) : NULL;
    g_autoptr(GList) values =
        table ? json_object_get_values(table) : json_array_get_elements(json_node_get_array(node));
    const char *separator = "";
    g_string_append(text, is_top ? "" : table ? "{" : "[");
    for (GList *value = values, *name = names; value;
         value = value->next, name = name ? name->next : NULL) {
        if (JSON_NODE_HOLDS_NULL(value->data))
            continue;
        g_string_append(text, separator);
        if (name) {
            g_autoptr(JsonNode) key = json_node_init_string(json_node_alloc(), name->data);
            append_toml(text, key, FALSE);
            g_string_append(text, " = ");
        }
        append_toml(text, value->data, FALSE);
        separator = is_top ? "\n" : ", ";
    }
    g_string_append(text, is_top ? "\n" : table ? "}" : "]");
}

char *sbx_credential_file_render(JsonObject *file, JsonObject *sign_in, JsonObject *known)
{
    g_autoptr(JsonObject) structure = sbx_json_copy(sbx_json_get_object(file, "structure"));
    g_autoptr(JsonNode) given = json_node_init_object(json_node_alloc(), structure);
    g_autoptr(JsonNode) filled = fill(given, &(Facts){sign_in, known});
    if (g_strcmp0(sbx_json_get_string(file, "format"), "toml") != 0)
        return sbx_json_print_node(filled, TRUE);
    GString *text = g_string_new(NULL);
    append_toml(text, filled, TRUE);
    return g_string_free(text, FALSE);
}
