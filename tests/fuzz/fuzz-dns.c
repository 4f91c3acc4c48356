/* A query. An answer fits its buffer, has the query's ID, and is itself never answered. */
#include "fuzz.h"
#include "proxy/dns/dns.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static SbxNames *names;
    if (!names)
        names = sbx_names_new();
    guint8 answer[SBX_DNS_ANSWER_MAX];
    guint8 echo[SBX_DNS_ANSWER_MAX];
    gsize length = sbx_dns_answer(names, data, size, answer);
    g_assert_cmpuint(length, <=, sizeof answer);
    if (length > 0) {
        g_assert_cmpmem(answer, 2, data, 2);
        g_assert_cmpuint(sbx_dns_answer(names, answer, length, echo), ==, 0);
    }
    return 0;
}
