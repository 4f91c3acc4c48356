/* The sandbox's DNS server, over UDP and TCP. */
#pragma once

#include "proxy/dns/names.h"

typedef struct SbxResolver SbxResolver;

/* Takes both sockets. `names` is borrowed. */
SbxResolver *sbx_resolver_new(int udp, int tcp, SbxNames *names);
void sbx_resolver_free(SbxResolver *resolver);
