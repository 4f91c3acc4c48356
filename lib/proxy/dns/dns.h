/* Answers to DNS queries (RFC 1035). No I/O: nothing is ever asked upstream, so DNS carries nothing
 * out of a sandbox. Every name has an address, and policy applies when it is dialled. */
#pragma once

#include "proxy/dns/names.h"

enum {
    SBX_DNS_ANSWER_MAX = 512
};

/* Returns the size of the answer, or 0 if the query deserves none. */
gsize sbx_dns_answer(SbxNames *names, const guint8 *query, gsize size,
                     guint8 answer[SBX_DNS_ANSWER_MAX]);
