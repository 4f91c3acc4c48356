#include "ipc/message.h"

#include "base/error.h"

/* Bounds the work of building the dictionary's table. */
enum {
    KEYS_MAX = 64
};

SbxMessage *sbx_message_new(const char *type)
{
    SbxMessage *message = g_variant_dict_new(NULL);
    sbx_message_set_text(message, SBX_KEY_TYPE, type);
    return message;
}

SbxMessage *sbx_message_decode(const void *bytes, gsize size, GError **error)
{
    g_autoptr(GBytes) aligned = g_bytes_new(bytes, size);
    g_autoptr(GVariant) value =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE_VARDICT, aligned, FALSE));
    if (g_variant_n_children(value) > KEYS_MAX || !g_variant_is_normal_form(value)) {
        sbx_error_set(error, SBX_ERROR_PROTOCOL, "a malformed message arrived");
        return NULL;
    }
    return g_variant_dict_new(value);
}

GBytes *sbx_message_encode(SbxMessage *message)
{
    g_autoptr(GVariant) value = g_variant_ref_sink(g_variant_dict_end(message));
    return g_variant_get_data_as_bytes(value);
}

gboolean sbx_message_is(SbxMessage *message, const char *type)
{
    return g_str_equal(sbx_message_get_text(message, SBX_KEY_TYPE), type);
}

void sbx_message_set_text(SbxMessage *message, const char *key, const char *text)
{
    if (text)
        g_variant_dict_insert_value(message, key, g_variant_new_bytestring(text));
}

void sbx_message_set_texts(SbxMessage *message, const char *key, const char *const *texts)
{
    g_variant_dict_insert_value(message, key, g_variant_new_bytestring_array(texts, -1));
}

void sbx_message_set_number(SbxMessage *message, const char *key, gint64 number)
{
    g_variant_dict_insert_value(message, key, g_variant_new_int64(number));
}

const char *sbx_message_get_text(SbxMessage *message, const char *key)
{
    g_autoptr(GVariant) value =
        g_variant_dict_lookup_value(message, key, G_VARIANT_TYPE_BYTESTRING);
    /* The dictionary keeps the value, and so the text, alive. */
    return value ? g_variant_get_bytestring(value) : "";
}

char **sbx_message_dup_texts(SbxMessage *message, const char *key)
{
    g_autoptr(GVariant) value =
        g_variant_dict_lookup_value(message, key, G_VARIANT_TYPE_BYTESTRING_ARRAY);
    return value ? g_variant_dup_bytestring_array(value, NULL) : g_new0(char *, 1);
}

gint64 sbx_message_get_number(SbxMessage *message, const char *key)
{
    g_autoptr(GVariant) value = g_variant_dict_lookup_value(message, key, G_VARIANT_TYPE_INT64);
    return value ? g_variant_get_int64(value) : 0;
}

SbxMessage *sbx_message_new_notice(const char *text)
{
    SbxMessage *message = sbx_message_new(SBX_MSG_NOTICE);
    sbx_message_set_text(message, SBX_KEY_TEXT, text);
    return message;
}

SbxMessage *sbx_message_new_error(const GError *error)
{
    SbxMessage *message = sbx_message_new(SBX_MSG_ERROR);
    sbx_message_set_number(message, SBX_KEY_CODE,
                           error->domain == SBX_ERROR_DOMAIN ? error->code : SBX_ERROR_FAILED);
    sbx_message_set_text(message, SBX_KEY_TEXT, error->message);
    return message;
}

gboolean sbx_message_check(SbxMessage *message, GError **error)
{
    if (!sbx_message_is(message, SBX_MSG_ERROR))
        return TRUE;
    g_auto(GStrv) lines = g_strsplit(sbx_message_get_text(message, SBX_KEY_TEXT), "\n", -1);
    for (char **line = lines; *line; line++) {
        g_autofree char *raw = *line;
        *line = sbx_escape(raw);
    }
    g_autofree char *text = g_strjoinv("\n", lines);
    gint64 code = sbx_message_get_number(message, SBX_KEY_CODE);
    g_set_error_literal(error, SBX_ERROR_DOMAIN, (int)CLAMP(code, 1, G_MAXINT), text);
    return FALSE;
}

SbxMessage *sbx_message_copy(SbxMessage *message)
{
    /* A dictionary can only be read by ending it. */
    g_autoptr(GVariant) whole = g_variant_ref_sink(g_variant_dict_end(message));
    g_variant_dict_init(message, whole);
    return g_variant_dict_new(whole);
}
