/* Carries a sandbox's requests to the user's SSH agent, one at a time, as far as they may pass. */
#pragma once

#include "proxy/proxy.h"

/* All borrowed. */
typedef struct {
    const char *agent;       /* its socket */
    const GPtrArray *logins; /* with both lists empty, the defaults hold */
    const GPtrArray *namespaces;
    gboolean is_open; /* any signature is made */
    const SbxProxyServer *proxy;
    const char *user_home;
    SbxAudit *audit;
    void (*notify)(const char *text);
} SbxSshAccess;

/* Takes `fd`. `describe` is asked for each request, and returns FALSE if forwarding is off. */
void sbx_ssh_relay_add(int fd, gboolean (*describe)(SbxSshAccess *access));
