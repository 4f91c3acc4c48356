/* The proxy's pure readers. */
#include <string.h>

#include "config/upstream-proxy.h"
#include "proxy/http/http1.h"
#include "proxy/sniff.h"
#include "proxy/socks.h"

static const char hello[] = "\x01\x00\x00\x3a\x03\x03"
                            "0123456789abcdef0123456789abcdef"
                            "\x00\x00\x02\x13\x01\x01\x00"
                            "\x00\x0f\x00\x00\x00\x0b\x00\x09\x00\x00\x06"
                            "A.test";

static GByteArray *cut_into_records(const char *message, gsize size, gsize most)
{
    GByteArray *bytes = g_byte_array_new();
    for (gsize at = 0; at < size; at += most) {
        guint8 length = (guint8)MIN(most, size - at);
        g_byte_array_append(bytes, (guint8[]){22, 3, 1, 0, length}, 5);
        g_byte_array_append(bytes, (const guint8 *)message + at, length);
    }
    return bytes;
}

static void test_hello_in_pieces(void)
{
    for (gsize most = 1; most < sizeof hello; most++) {
        g_autoptr(GByteArray) bytes = cut_into_records(hello, sizeof hello - 1, most);
        SbxEndpoint name;
        for (guint size = 1; size < bytes->len; size++)
            g_assert_cmpint(sbx_sniff(bytes->data, size, &name), ==, SBX_SNIFFED_PART_OF_TLS);
        g_assert_cmpint(sbx_sniff(bytes->data, bytes->len, &name), ==, SBX_SNIFFED_TLS);
        g_assert_cmpstr(name.host, ==, "a.test");
    }
}

static void test_damaged_hello(void)
{
    /* The lengths and the type that lead to the name, and the name itself. */
    static const gsize places[] = {46, 50, 52, 53, 55, 58};
    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *damaged = g_memdup2(hello, sizeof hello);
        damaged[places[i]] = 1;
        g_autoptr(GByteArray) bytes = cut_into_records(damaged, sizeof hello - 1, 200);
        SbxEndpoint name;
        g_assert_cmpint(sbx_sniff(bytes->data, bytes->len, &name), ==, SBX_SNIFFED_BAD_TLS);
    }
}

static void test_protocols(void)
{
    static const struct {
        const char *text;
        SbxSniffed sniffed;
    } cases[] = {
        {"GET / HT", SBX_SNIFFED_TOO_LITTLE},         {"GET / HTTP/1.1\r\n", SBX_SNIFFED_HTTP1},
        {"\r\nget\t/  HTTP/9\n", SBX_SNIFFED_HTTP1},  {"PRI * HTTP/2.0\r\n", SBX_SNIFFED_HTTP2},
        {"SSH-2.0-OpenSSH x\r\n", SBX_SNIFFED_OTHER}, {"\x01\x02", SBX_SNIFFED_OTHER}};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++)
        g_assert_cmpint(
            sbx_sniff((const guint8 *)cases[i].text, strlen(cases[i].text), &(SbxEndpoint){0}), ==,
            cases[i].sniffed);
}

static void test_local_fields_stay(void)
{
    static const char text[] =
        "POST /a HTTP/1.1\r\nhost: a.test\r\nConnection: x-hop, close\r\nX-Hop: 1\r\n"
        "Proxy-Authorization: x\r\nContent-Length: 3\r\nKept:  v \r\n\r\n";
    g_autoptr(SbxHead) head = sbx_http1_parse_head(text, strlen(text), TRUE, &(SbxHttpFault){0});
    g_assert_cmpstr(head->authority, ==, "a.test");
    g_assert_true(head->closes && head->length == 3 && head->fields->len == 1);
    g_assert_cmpstr(sbx_fields_find(head->fields, "kept"), ==, "v");
}

static void test_socks(void)
{
    static const char *const texts[] = {"a.test:443", "192.0.2.1:1", "[2001:db8::1]:65535"};
    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++) {
        SbxEndpoint endpoint;
        sbx_endpoint_parse(&endpoint, texts[i], NULL);
        g_autoptr(GByteArray) bytes = sbx_socks_write(SBX_SOCKS_CONNECT, &endpoint);
        endpoint = (SbxEndpoint){0};
        for (guint size = 0; size <= bytes->len; size++)
            g_assert_cmpint(sbx_socks_read(bytes->data, size, &endpoint), ==,
                            size == bytes->len ? size : 0);
        g_autofree char *read = sbx_endpoint_print(&endpoint);
        g_assert_cmpstr(read, ==, texts[i]);
    }
}

static void test_no_proxy(void)
{
    static const struct {
        const char *destination;
        gboolean is_direct;
    } cases[] = {{"a.test:443", TRUE},    {"b.a.test:443", TRUE},   {"xa.test:443", FALSE},
                 {"c.b.test:1", TRUE},    {"port.test:80", TRUE},   {"port.test:81", FALSE},
                 {"192.0.2.9:443", TRUE}, {"192.0.3.9:443", FALSE}, {"[2001:db8::1]:443", TRUE}};
    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        SbxEndpoint destination;
        sbx_endpoint_parse(&destination, cases[i].destination, NULL);
        g_assert_cmpstr(sbx_upstream_proxy_choose(
                            "http://p.test",
                            "A.test, .b.test,port.test:80 192.0.2.0/24,2001:db8::1", &destination),
                        ==, cases[i].is_direct ? NULL : "http://p.test");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/proxy/hello-in-pieces", test_hello_in_pieces);
    g_test_add_func("/proxy/damaged-hello", test_damaged_hello);
    g_test_add_func("/proxy/protocols", test_protocols);
    g_test_add_func("/proxy/local-fields-stay", test_local_fields_stay);
    g_test_add_func("/proxy/socks", test_socks);
    g_test_add_func("/proxy/no-proxy", test_no_proxy);
    return g_test_run();
}
