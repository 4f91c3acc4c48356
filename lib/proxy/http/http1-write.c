/* Writes HTTP/1.1 heads and bodies. The proxy always writes a message out again, and never passes
 * on the bytes that it read. */
#include <string.h>

#include "proxy/http/http1.h"

static void append_fields(GString *text, const GArray *fields)
{
    gssize cookie_end = -1;
    for (guint i = 0; fields && i < fields->len; i++) {
        const SbxField *field = &g_array_index(fields, SbxField, i);
        gboolean is_cookie = g_ascii_strcasecmp(field->name, "cookie") == 0;
        /* HTTP/2 splits this one, and HTTP/1 takes only one line of it. */
        if (is_cookie && cookie_end >= 0) {
            g_string_insert(g_string_insert(text, cookie_end, field->value), cookie_end, "; ");
            cookie_end += (gssize)strlen(field->value) + 2;
            continue;
        }
        g_string_append(g_string_append(g_string_append(text, field->name), ": "), field->value);
        cookie_end = is_cookie ? (gssize)text->len : cookie_end;
        g_string_append(text, "\r\n");
    }
    g_string_append(text, "\r\n");
}

void sbx_http1_write_head(SbxConnection *connection, const char *start_line, const SbxHead *head,
                          const char *extra)
{
    g_autoptr(GString) text = g_string_sized_new(1024);
    g_string_append(g_string_append(g_string_append(text, start_line), "\r\n"), extra);
    if (head->upgrade)
        g_string_append_printf(text, "Connection: Upgrade\r\nUpgrade: %s\r\n", head->upgrade);
    append_fields(text, head->fields);
    sbx_connection_write(connection, text->str, text->len);
}

gboolean sbx_http1_write_body(SbxConnection *connection, SbxFlow *flow, gboolean chunked,
                              SbxConnection *producer)
{
    for (gsize size; (size = MIN(sbx_flow_get_size(flow), 2 * (gsize)SBX_FLOW_ROOM)) > 0;) {
        if (!sbx_connection_has_room(connection))
            return FALSE;
        g_autoptr(GString) chunk = chunked ? g_string_sized_new(size + 16) : NULL;
        if (chunk) {
            g_string_printf(chunk, "%zx\r\n", size);
            g_string_append_len(chunk, (const char *)sbx_flow_get_data(flow), (gssize)size);
            g_string_append(chunk, "\r\n");
        }
        sbx_connection_write(connection, chunk ? (guint8 *)chunk->str : sbx_flow_get_data(flow),
                             chunk ? chunk->len : size);
        sbx_flow_take(flow, size);
        sbx_connection_schedule(producer);
    }
    if (flow->ended && chunked) {
        g_autoptr(GString) last = g_string_new("0\r\n");
        append_fields(last, flow->trailers);
        sbx_connection_write(connection, last->str, last->len);
    }
    return flow->ended;
}

gboolean sbx_http1_needs_chunks(const SbxHead *head)
{
    return head->length < 0 || sbx_fields_find(head->fields, "trailer");
}
