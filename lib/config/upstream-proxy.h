/* The proxy that the host itself must use, if any. No I/O. */
#pragma once

#include "base/endpoint.h"

typedef enum {
    SBX_PARENT_HTTP,
    SBX_PARENT_HTTPS,
    SBX_PARENT_SOCKS,        /* socks5: we look names up */
    SBX_PARENT_SOCKS_REMOTE, /* socks5h: it does */
} SbxParentKind;

typedef struct {
    SbxParentKind kind;
    SbxEndpoint server;
    char *user; /* or NULL */
    char *password;
} SbxParent;

/* An error never quotes the URL, which may hold a password. */
SbxParent *sbx_parent_parse(const char *url, GError **error);
void sbx_parent_free(SbxParent *parent);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxParent, sbx_parent_free)

/* The URL to use for `destination`, borrowed, or NULL to go direct. `setting` is a URL, "direct",
 * or "system" for the usual variables; an empty `bypass` also means its variable. */
const char *sbx_parent_choose(const char *setting, const char *bypass,
                              const SbxEndpoint *destination);

/* Adds NAME=VALUE for each of those variables that is set. */
void sbx_parent_export(GPtrArray *environment);

char *sbx_parent_redact(const char *url);
