#include <string.h>

#include "proxy/dns/dns.h"

#define HEADER "id\1\0\0\1\0\0\0\0\0\0"
#define QUERY(name, type) HEADER name "\0\0" type "\0\1"
#define ASK(names, query, answer)                                                                  \
    sbx_dns_answer(names, (guint8 *)(query), sizeof(query) - 1, answer)

static void test_answers(void)
{
    g_autoptr(SbxNames) names = sbx_names_new();
    guint8 answer[SBX_DNS_ANSWER_MAX];
    gsize size = ASK(names, QUERY("\1X\4test", "\1"), answer);
    g_assert_cmpmem(answer, 24, "id\x81\x80\0\1\0\1\0\0\0\0\1X\4test\0\0\1\0\1", 24);
    guint32 address = 0;
    memcpy(&address, answer + size - 4, 4);
    g_assert_cmpstr(sbx_names_find(names, g_ntohl(address)), ==, "x.test");

    /* IPv6: the name exists, with no such record. */
    g_assert_cmpuint(ASK(names, QUERY("\1x\4test", "\x1c"), answer), ==, 24);
    g_assert_cmpmem(answer + 3, 5, "\x80\0\1\0\0", 5);
    /* A dot inside a label must not pass for the name that it spells. */
    ASK(names, QUERY("\6x.test", "\1"), answer);
    g_assert_cmpuint(answer[3] & 15, ==, 3);
    ASK(names, HEADER "\xc0\x0c\0\1\0\1", answer);
    g_assert_cmpuint(answer[3] & 15, ==, 1);
    g_assert_cmpuint(ASK(names, "id\x81\0\0\1\0\0\0\0\0\0", answer), ==, 0);
}

static void test_mangled_queries(void)
{
    g_autoptr(SbxNames) names = sbx_names_new();
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < 20000; round++) {
        gsize size = (gsize)g_rand_int_range(random, 1, 400);
        g_autofree guint8 *query = g_malloc(size);
        memset(query, g_rand_int_range(random, 0, 70), size);
        memcpy(query, HEADER, MIN(size, 12));
        for (int i = 0; i < 4; i++)
            query[g_rand_int_range(random, 0, (int)size)] = (guint8)(i ? g_rand_int(random) : 0);
        g_autofree guint8 *answer = g_malloc(SBX_DNS_ANSWER_MAX);
        g_assert_cmpuint(sbx_dns_answer(names, query, size, answer), <=, size + 16);
    }
}

static void test_names_are_bounded_and_distinct(void)
{
    g_autoptr(SbxNames) names = sbx_names_new();
    guint32 kept = sbx_names_assign(names, "kept.test");
    guint32 dropped = sbx_names_assign(names, "dropped.test");
    for (int i = 0; i < 5 * SBX_NAMES_MAX; i++) {
        g_autofree char *name = g_strdup_printf("n%d.test", i);
        guint32 address = sbx_names_assign(names, name);
        g_assert_cmphex(address & 0xffff0000, ==, SBX_NAMES_NETWORK);
        g_assert_cmpstr(sbx_names_find(names, address), ==, name);
        g_assert_cmpstr(sbx_names_find(names, kept), ==, "kept.test");
    }
    g_assert_cmpstr(sbx_names_find(names, dropped), !=, "dropped.test");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/dns/answers", test_answers);
    g_test_add_func("/dns/mangled-queries", test_mangled_queries);
    g_test_add_func("/dns/names", test_names_are_bounded_and_distinct);
    return g_test_run();
}
