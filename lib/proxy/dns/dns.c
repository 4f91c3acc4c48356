#include "proxy/dns/dns.h"

#include <string.h>

#include "base/endpoint.h"

enum {
    HEADER_SIZE = 12,
    LABEL_MAX = 63,
    FLAG_RESPONSE = 0x80,
    FLAG_OPCODE = 0x78,
    FLAG_RECURSION_DESIRED = 0x01,
    FLAG_RECURSION_AVAILABLE = 0x80,
    TYPE_A = 1,
    CLASS_IN = 1,
    TTL_S = 60,
};

typedef enum {
    NO_ERROR = 0,
    FORMAT_ERROR = 1,
    NO_SUCH_NAME = 3,
    NOT_IMPLEMENTED = 4,
} ResponseCode;

static guint read_16(const guint8 *bytes)
{
    return (guint)bytes[0] << 8 | bytes[1];
}

/* Returns the offset after the question, or 0 if it is malformed. Bytes that no host name has
 * become '?'. */
static gsize read_question(const guint8 *query, gsize size, char name[SBX_HOST_MAX + 2])
{
    gsize at = HEADER_SIZE;
    gsize length = 0;
    while (at < size && query[at] != 0) {
        gsize label = query[at++];
        if (label > LABEL_MAX || label > size - at || length + label > SBX_HOST_MAX)
            return 0;
        for (; label > 0; label--, at++)
            name[length++] = g_ascii_isalnum(query[at]) || query[at] == '-' || query[at] == '_'
                                 ? (char)query[at]
                                 : '?';
        name[length++] = '.';
    }
    name[length] = '\0';
    /* The root label, the type and the class. */
    return size - at >= 5 ? at + 5 : 0;
}

static gsize append_address(guint8 *answer, gsize at, guint32 address)
{
    /* The name is a pointer to the question's. */
    const guint8 record[] = {0xc0, HEADER_SIZE, 0, TYPE_A, 0, CLASS_IN, 0, 0, 0, TTL_S, 0, 4};
    guint32 network_order = g_htonl(address);
    memcpy(answer + at, record, sizeof record);
    memcpy(answer + at + sizeof record, &network_order, sizeof network_order);
    answer[7] = 1;
    return at + sizeof record + sizeof network_order;
}

gsize sbx_dns_answer(SbxNames *names, const guint8 *query, gsize size,
                     guint8 answer[SBX_DNS_ANSWER_MAX])
{
    if (size < HEADER_SIZE || query[2] & FLAG_RESPONSE)
        return 0;
    memset(answer, 0, HEADER_SIZE);
    memcpy(answer, query, 2);
    answer[2] = FLAG_RESPONSE | (query[2] & (FLAG_OPCODE | FLAG_RECURSION_DESIRED));
    answer[3] = FLAG_RECURSION_AVAILABLE;

    char name[SBX_HOST_MAX + 2];
    gsize end = read_16(query + 4) == 1 ? read_question(query, size, name) : 0;
    if (query[2] & FLAG_OPCODE || end == 0) {
        answer[3] |= query[2] & FLAG_OPCODE ? NOT_IMPLEMENTED : FORMAT_ERROR;
        return HEADER_SIZE;
    }
    answer[5] = 1;
    memcpy(answer + HEADER_SIZE, query + HEADER_SIZE, end - HEADER_SIZE);

    SbxEndpoint host;
    if (!sbx_endpoint_init(&host, name, 0, NULL) || host.is_address ||
        g_str_has_suffix(host.host, ".arpa")) {
        answer[3] |= NO_SUCH_NAME;
        return end;
    }
    if (read_16(query + end - 4) != TYPE_A || read_16(query + end - 2) != CLASS_IN)
        return end;
    return append_address(answer, end, sbx_names_assign(names, host.host));
}
