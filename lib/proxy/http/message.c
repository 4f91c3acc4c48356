#include "proxy/http/message.h"

#include <string.h>

static void clear_field(void *data)
{
    g_free(((SbxField *)data)->name);
    g_free(((SbxField *)data)->value);
}

GArray *sbx_fields_new(void)
{
    GArray *fields = g_array_new(FALSE, FALSE, sizeof(SbxField));
    g_array_set_clear_func(fields, clear_field);
    return fields;
}

void sbx_fields_add(GArray *fields, const char *name, gsize name_size, const char *value,
                    gsize value_size)
{
    SbxField field = {g_strndup(name, name_size), g_strndup(value, value_size)};
    g_array_append_val(fields, field);
}

const char *sbx_fields_find(const GArray *fields, const char *name)
{
    for (guint i = 0; i < fields->len; i++)
        if (g_ascii_strcasecmp(g_array_index(fields, SbxField, i).name, name) == 0)
            return g_array_index(fields, SbxField, i).value;
    return NULL;
}

void sbx_fields_set(GArray *fields, const char *name, const char *value)
{
    for (guint i = fields->len; i-- > 0;)
        if (g_ascii_strcasecmp(g_array_index(fields, SbxField, i).name, name) == 0)
            g_array_remove_index(fields, i);
    if (value)
        sbx_fields_add(fields, name, strlen(name), value, strlen(value));
}

void sbx_fields_substitute(GArray *fields, const SbxSubstitutions *substitutions)
{
    for (guint i = fields->len; i-- > 0;) {
        SbxField *field = &g_array_index(fields, SbxField, i);
        sbx_substitutions_apply(substitutions, &field->value);
        if (sbx_substitutions_apply(substitutions, &field->name))
            g_array_remove_index(fields, i);
    }
}

gboolean sbx_field_overrides_method(const char *name)
{
    return g_ascii_strcasecmp(name, "x-http-method-override") == 0 ||
           g_ascii_strcasecmp(name, "x-http-method") == 0 ||
           g_ascii_strcasecmp(name, "x-method-override") == 0;
}

gboolean sbx_type_is_binary(const char *type)
{
    return strcasestr(type, "grpc") || strcasestr(type, "proto") || strcasestr(type, "connect+") ||
           strcasestr(type, "x-git-");
}

gboolean sbx_field_is_local(const char *name)
{
    static const char *const local[] = {"connection",
                                        "content-length",
                                        "host",
                                        "http2-settings",
                                        "keep-alive",
                                        "proxy-authorization",
                                        "proxy-connection",
                                        "proxy-authenticate",
                                        "te",
                                        "transfer-encoding",
                                        "upgrade"};
    for (gsize i = 0; i < G_N_ELEMENTS(local); i++)
        if (g_ascii_strcasecmp(name, local[i]) == 0)
            return TRUE;
    return FALSE;
}

gboolean sbx_http_is_token(const char *text, gsize size)
{
    for (gsize i = 0; i < size; i++)
        if (!g_ascii_isalnum(text[i]) && (!text[i] || !strchr("!#$%&'*+-.^_`|~", text[i])))
            return FALSE;
    return size > 0;
}

SbxHead *sbx_head_new(void)
{
    SbxHead *head = g_new(SbxHead, 1);
    *head = (SbxHead){.fields = sbx_fields_new(), .length = -1};
    return head;
}

void sbx_head_free(SbxHead *head)
{
    g_free(head->method);
    g_free(head->target);
    g_free(head->authority);
    g_free(head->proxy_authorization);
    g_free(head->reason);
    g_free(head->upgrade);
    g_array_unref(head->fields);
    g_free(head);
}

void sbx_flow_add(SbxFlow *flow, const void *data, gsize size)
{
    if (size == 0)
        return;
    flow->bytes = flow->bytes ? flow->bytes : g_byte_array_new();
    if (flow->taken > flow->bytes->len / 2) {
        g_byte_array_remove_range(flow->bytes, 0, flow->taken);
        flow->taken = 0;
    }
    g_byte_array_append(flow->bytes, data, (guint)size);
}

gsize sbx_flow_get_size(const SbxFlow *flow)
{
    return flow->bytes ? flow->bytes->len - flow->taken : 0;
}

const guint8 *sbx_flow_get_data(const SbxFlow *flow)
{
    return flow->bytes ? flow->bytes->data + flow->taken : (const guint8 *)"";
}

void sbx_flow_take(SbxFlow *flow, gsize size)
{
    flow->taken += (guint)size;
    if (sbx_flow_get_size(flow) > 0)
        return;
    g_clear_pointer(&flow->bytes, g_byte_array_unref);
    flow->taken = 0;
    if (flow->refill)
        flow->refill(flow);
}

void sbx_flow_clear(SbxFlow *flow)
{
    g_clear_pointer(&flow->bytes, g_byte_array_unref);
    flow->taken = 0;
    g_clear_pointer(&flow->trailers, g_array_unref);
}
