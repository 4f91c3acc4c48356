/* The proxy that the host itself must use, if any. No I/O. */
#pragma once

#include "base/endpoint.h"

typedef enum {
    SBX_UPSTREAM_HTTP,
    SBX_UPSTREAM_HTTPS,
    SBX_UPSTREAM_SOCKS,        /* socks5: we look names up */
    SBX_UPSTREAM_SOCKS_REMOTE, /* socks5h: it does */
} SbxUpstreamProxyKind;

typedef struct {
    SbxUpstreamProxyKind kind;
    SbxEndpoint server;
    char *user; /* or NULL */
    char *password;
} SbxUpstreamProxy;

/* An error never quotes the URL, which may hold a password. */
SbxUpstreamProxy *sbx_upstream_proxy_parse(const char *url, GError **error);
void sbx_upstream_proxy_free(SbxUpstreamProxy *upstream);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxUpstreamProxy, sbx_upstream_proxy_free)

/* The URL to use for `destination`, borrowed, or NULL to go direct. `setting` is a URL, "direct",
 * or "system" for the usual variables; an empty `bypass` also means its variable. */
const char *sbx_upstream_proxy_choose(const char *setting, const char *bypass,
                                      const SbxEndpoint *destination);

/* Adds NAME=VALUE for each of those variables that is set. */
void sbx_upstream_proxy_export(GPtrArray *environment);

char *sbx_upstream_proxy_redact(const char *url);
