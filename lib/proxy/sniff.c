#include "proxy/sniff.h"

#include <string.h>

#include "proxy/http/message.h"

enum {
    RECORD_HANDSHAKE = 22,
    RECORD_HEADER = 5,
    CLIENT_HELLO = 1,
    VERSION_AND_RANDOM = 34,
    EXTENSION_SERVER_NAME = 0,
    METHOD_MAX = 32,
};

/* Reading past its end leaves `next` NULL. */
typedef struct {
    const guint8 *next;
    gsize left;
} Cursor;

static Cursor take(Cursor *cursor, gsize size)
{
    if (!cursor->next || size > cursor->left)
        return *cursor = (Cursor){NULL, 0};
    Cursor part = {cursor->next, size};
    cursor->next += size;
    cursor->left -= size;
    return part;
}

static gsize take_number(Cursor *cursor, gsize size)
{
    Cursor part = take(cursor, size);
    gsize number = 0;
    for (gsize i = 0; i < part.left; i++)
        number = number << 8 | part.next[i];
    return number;
}

static Cursor take_vector(Cursor *cursor, gsize length_size)
{
    return take(cursor, take_number(cursor, length_size));
}

/* Exactly one name, since servers differ on which of several counts. */
static gboolean read_name(Cursor extension, SbxEndpoint *server_name)
{
    Cursor list = take_vector(&extension, 2);
    gsize type = take_number(&list, 1);
    Cursor name = take_vector(&list, 2);
    if (*server_name->host || !name.next || type != 0 || list.left || extension.left ||
        memchr(name.next, 0, name.left))
        return FALSE;
    g_autofree char *text = g_strndup((const char *)name.next, name.left);
    return g_str_is_ascii(text) && sbx_endpoint_init(server_name, text, 0, NULL);
}

static gboolean read_hello(Cursor hello, SbxEndpoint *server_name)
{
    take(&hello, VERSION_AND_RANDOM);
    take_vector(&hello, 1); /* session */
    take_vector(&hello, 2); /* cipher suites */
    take_vector(&hello, 1); /* compression */
    if (hello.next && !hello.left)
        return TRUE;
    Cursor extensions = take_vector(&hello, 2);
    while (extensions.left) {
        gsize type = take_number(&extensions, 2);
        Cursor extension = take_vector(&extensions, 2);
        if (type == EXTENSION_SERVER_NAME && !read_name(extension, server_name))
            return FALSE;
    }
    return extensions.next && !hello.left;
}

/* The hello may be cut into any number of records. */
static SbxSniffed sniff_tls(const guint8 *data, gsize size, SbxEndpoint *server_name)
{
    g_autoptr(GByteArray) joined = g_byte_array_new();
    for (Cursor records = {data, size}; records.left >= RECORD_HEADER;) {
        gsize type = take_number(&records, 1);
        take(&records, 2);
        Cursor record = take_vector(&records, 2);
        if (type != RECORD_HANDSHAKE || (record.next && !record.left))
            return SBX_SNIFFED_BAD_TLS;
        if (!record.next)
            break;
        g_byte_array_append(joined, record.next, (guint)record.left);
        Cursor message = {joined->data, joined->len};
        if (take_number(&message, 1) != CLIENT_HELLO)
            return SBX_SNIFFED_BAD_TLS;
        Cursor hello = take_vector(&message, 3);
        if (hello.next)
            return read_hello(hello, server_name) ? SBX_SNIFFED_TLS : SBX_SNIFFED_BAD_TLS;
    }
    return size < SBX_SNIFF_MAX ? SBX_SNIFFED_PART_OF_TLS : SBX_SNIFFED_BAD_TLS;
}

/* Generous, so that whatever a server might take for HTTP meets our strict parser. */
static SbxSniffed sniff_http(const char *text, gsize size)
{
    gsize at = 0;
    while (at < size && (text[at] == '\r' || text[at] == '\n'))
        at++;
    gsize method = 0;
    while (at + method < size && method <= METHOD_MAX && sbx_http_is_token(text + at + method, 1))
        method++;
    if (method > METHOD_MAX ||
        (at + method < size && (!method || !g_ascii_isspace(text[at + method]))))
        return SBX_SNIFFED_OTHER;
    const char *line = text + at;
    const char *end = memchr(line, '\n', size - at);
    if (!end)
        return size < SBX_SNIFF_MAX ? SBX_SNIFFED_TOO_LITTLE : SBX_SNIFFED_HTTP1;
    if (g_strstr_len(line, end - line, "PRI * HTTP/2.0") == line)
        return SBX_SNIFFED_HTTP2;
    return memmem(line, (gsize)(end - line), "HTTP/", strlen("HTTP/")) ? SBX_SNIFFED_HTTP1
                                                                       : SBX_SNIFFED_OTHER;
}

SbxSniffed sbx_sniff(const guint8 *data, gsize size, SbxEndpoint *server_name)
{
    *server_name = (SbxEndpoint){0};
    if (size > 0 && data[0] == RECORD_HANDSHAKE)
        return size < 2       ? SBX_SNIFFED_PART_OF_TLS
               : data[1] == 3 ? sniff_tls(data, size, server_name)
                              : SBX_SNIFFED_OTHER;
    return sniff_http((const char *)data, size);
}
