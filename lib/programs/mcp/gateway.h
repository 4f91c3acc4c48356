/* One MCP server, whose tools are those of the servers that a sandbox has loaded. It runs in
 * sbx-mcp, with a thread for each connection. */
#pragma once

#include "config/json.h"
#include "config/settings.h"

enum {
    SBX_MCP_MESSAGE_MAX = 16 << 20
};

/* A server's command, while it runs. The descriptors are borrowed, non-blocking sockets. */
typedef struct {
    int streams[3];
    GDestroyNotify end;
    void *data;
} SbxMcpChild;

/* Any thread may call these. */
typedef struct {
    const SbxPaths *paths;
    const SbxSettings *settings;
    /* The names of the servers that are loaded now. */
    GPtrArray *(*list_loaded)(void);
    gboolean (*launch)(JsonObject *server, JsonObject *variables, SbxMcpChild *child, SbxWait wait,
                       GError **error);
    gboolean (*may_dial)(const char *url, GError **error);
    /* `reason` may be NULL. */
    void (*audit)(const char *server, const char *tool, gboolean is_allowed, const char *reason);
    void (*notify)(const char *text);
} SbxMcpHost;

/* Borrows it for good. */
void sbx_mcp_gateway_start(const SbxMcpHost *host);
/* Ends the servers that were unloaded or changed. */
void sbx_mcp_gateway_review(void);
void sbx_mcp_gateway_stop(void);

/* Returns the answer, or NULL for a message that takes none. */
JsonObject *sbx_mcp_gateway_serve(const char *session, JsonObject *message);

/* Grows whenever the list of tools may have changed. */
int sbx_mcp_gateway_get_generation(void);
void sbx_mcp_gateway_note_change(void);

/* This is in endpoint.c. It takes the connection, and serves streamable HTTP on it. */
void sbx_mcp_endpoint_accept(int fd);
