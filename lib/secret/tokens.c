#include "secret/tokens.h"

#include "secret/jwt.h"

static const char *get_either(JsonObject *answer, const char *name, const char *other_name)
{
    const char *token = sbx_json_get_string(answer, name);
    token = token ? token : sbx_json_get_string(answer, other_name);
    return token && *token ? token : NULL;
}

const char *sbx_tokens_get_access(JsonObject *answer)
{
    return get_either(answer, "access_token", "accessToken");
}

const char *sbx_tokens_get_refresh(JsonObject *answer)
{
    return get_either(answer, "refresh_token", "refreshToken");
}

/* Wherever it stands, and spelled as it was printed. */
static void replace(GString *text, const char *token, const char *stand_in)
{
    if (!token)
        return;
    g_autoptr(JsonNode) node = json_node_init_string(json_node_alloc(), token);
    g_autofree char *quoted = sbx_json_print_node(node, FALSE);
    g_autofree char *whole = g_strconcat("\"", stand_in, "\"", NULL);
    g_string_replace(text, quoted, whole, 0);
}

char *sbx_tokens_disguise(JsonObject *answer, const SbxSignIn *stand_ins)
{
    g_autofree char *printed = sbx_json_print_line(answer);
    GString *text = g_string_new(printed);
    replace(text, sbx_tokens_get_access(answer), stand_ins->access);
    replace(text, sbx_tokens_get_refresh(answer), stand_ins->refresh);
    /* Agents read their account from it. Without its signature it opens nothing. */
    const char *identity = get_either(answer, "id_token", "idToken");
    g_autofree char *unsigned_identity =
        identity ? sbx_jwt_replace_signature(identity, SBX_STAND_IN "-id0") : NULL;
    replace(text, identity, unsigned_identity ? unsigned_identity : SBX_STAND_IN);
    return g_string_free(text, FALSE);
}

char *sbx_token_digest(const char *token)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, token, -1);
}

static void add_field(void *name, void *value, void *object)
{
    gint64 seconds = 0;
    if (g_str_has_suffix(name, "expires_in") &&
        g_ascii_string_to_signed(value, 10, 0, G_MAXINT32, &seconds, NULL))
        json_object_set_int_member(object, name, seconds);
    else
        json_object_set_string_member(object, name, value);
}

JsonObject *sbx_tokens_parse_form(const char *body)
{
    g_autoptr(GHashTable) form = g_uri_parse_params(body, -1, "&", G_URI_PARAMS_WWW_FORM, NULL);
    JsonObject *object = form ? json_object_new() : NULL;
    if (form)
        g_hash_table_foreach(form, add_field, object);
    return object;
}

char *sbx_tokens_print_form(JsonObject *answer)
{
    GString *form = g_string_new(NULL);
    g_autoptr(GList) names = json_object_get_members(answer);
    for (GList *name = names; name; name = name->next) {
        const char *text = sbx_json_get_string(answer, name->data);
        g_autofree char *printed =
            sbx_json_print_node(json_object_get_member(answer, name->data), FALSE);
        g_string_append_uri_escaped(g_string_append(form, form->len > 0 ? "&" : ""), name->data,
                                    NULL, FALSE);
        g_string_append_uri_escaped(g_string_append_c(form, '='), text ? text : printed, NULL,
                                    FALSE);
    }
    return g_string_free(form, FALSE);
}

char *sbx_token_request_dup_field(const char *body, const char *name)
{
    g_autoptr(JsonObject) object = sbx_json_parse(body, NULL);
    g_autoptr(JsonObject) form = object ? NULL : sbx_tokens_parse_form(body);
    return g_strdup(sbx_json_get_string(form ? form : object, name));
}
