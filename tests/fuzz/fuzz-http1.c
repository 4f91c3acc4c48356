/* A request, and a response. What we write of one that we took must read back as the same. */
#include <string.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "fuzz.h"
#include "proxy/http/http1.h"

typedef struct {
    SbxHead *head; /* NULL unless the message is whole */
    SbxFlow body;
    gboolean has_more;
} Message;

static void clear_message(Message *message)
{
    g_clear_pointer(&message->head, sbx_head_free);
    sbx_flow_clear(&message->body);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Message, clear_message)

static Message read_message(const guint8 *data, gsize size, gboolean is_request)
{
    sbx_autofd int peer = -1;
    SbxConnection *connection = sbx_connection_new(fuzz_open_socket(data, size, &peer));
    SbxHttp1Reader reader = {0};
    Message message = {0};
    gsize head_size = 0;
    fuzz_settle();
    if (sbx_http1_peek_head(&reader, connection, is_request, &message.head, &head_size) ==
        SBX_HTTP1_DONE) {
        sbx_connection_consume(connection, head_size);
        sbx_http1_expect_body(&reader, message.head->chunked,
                              is_request ? MAX(message.head->length, 0) : message.head->length);
        if (sbx_http1_read_body(&reader, connection, &message.body, NULL) != SBX_HTTP1_DONE)
            g_clear_pointer(&message.head, sbx_head_free);
        message.has_more = sbx_connection_peek(connection, 0, &data) > 0;
    }
    sbx_connection_clear(&connection);
    return message;
}

static gsize write_message(Message *message, guint8 *into, gsize room)
{
    sbx_autofd int peer = -1;
    SbxConnection *connection = sbx_connection_new(fuzz_open_socket("", 0, &peer));
    const SbxHead *head = message->head;
    g_autofree char *line = head->method
                                ? g_strjoin(" ", head->method, head->target, "HTTP/1.1", NULL)
                                : g_strdup_printf("HTTP/1.1 %u Reason", head->status);
    sbx_http1_write_head(connection, line, head,
                         "Host: one.test\r\nTransfer-Encoding: chunked\r\n");
    g_assert_true(sbx_http1_write_body(connection, &message->body, TRUE, NULL));
    sbx_connection_clear(&connection);
    gssize size = recv(peer, into, room, 0);
    g_assert_cmpint(size, >, 0);
    return (gsize)size;
}

static void assert_same_fields(const GArray *one, const GArray *other)
{
    g_assert_true(!one == !other);
    for (guint i = 0; one && other && i < one->len; i++) {
        const char *name = g_array_index(one, SbxField, i).name;
        g_assert_false(sbx_field_is_local(name));
        /* Cookies are joined. */
        if (g_ascii_strcasecmp(name, "cookie") != 0)
            g_assert_cmpstr(sbx_fields_find(one, name), ==, sbx_fields_find(other, name));
    }
}

static void check(const guint8 *data, gsize size, gboolean is_request)
{
    static guint8 written[2 * SBX_HEAD_MAX];
    g_auto(Message) first = read_message(data, size, is_request);
    /* We add up to four fields. */
    if (!first.head || first.head->fields->len > SBX_FIELDS_MAX - 4)
        return;
    g_autoptr(GBytes) body =
        g_bytes_new(sbx_flow_get_data(&first.body), sbx_flow_get_size(&first.body));
    g_auto(Message) second =
        read_message(written, write_message(&first, written, sizeof written), is_request);
    g_assert_nonnull(second.head);
    g_assert_false(second.has_more);
    g_assert_cmpstr(first.head->target, ==, second.head->target);
    g_assert_cmpuint(first.head->fields->len, >=, second.head->fields->len);
    assert_same_fields(first.head->fields, second.head->fields);
    assert_same_fields(first.body.trailers, second.body.trailers);
    g_assert_cmpmem(g_bytes_get_data(body, NULL), g_bytes_get_size(body),
                    sbx_flow_get_data(&second.body), sbx_flow_get_size(&second.body));
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    check(data, size, TRUE);
    check(data, size, FALSE);
    return 0;
}
