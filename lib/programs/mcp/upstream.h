/* The gateway as a client of one server. Any thread may use it. */
#pragma once

#include "programs/mcp/gateway.h"
#include "proxy/credentials/substitute.h"

#define SBX_MCP_VERSION "2025-06-18"
#define SBX_MCP_KNOWN_VERSIONS "2024-11-05 2025-03-26 2025-06-18 2025-11-25"

enum {
    SBX_RPC_PARSE_ERROR = -32700,
    SBX_RPC_INVALID_REQUEST = -32600,
    SBX_RPC_NO_SUCH_METHOD = -32601,
    SBX_RPC_INVALID_PARAMETERS = -32602,
};

typedef struct SbxMcpServerLink SbxMcpServerLink;

typedef struct {
    gboolean (*open)(SbxMcpServerLink *self, JsonObject *values, SbxWait wait, GError **error);
    /* Returns the answer to `id`; for 0, an empty object once it is sent. */
    JsonObject *(*send)(SbxMcpServerLink *self, const char *text, int id, SbxWait wait,
                        GError **error);
    /* Ends the calls that wait. */
    void (*hang_up)(SbxMcpServerLink *self);
    void (*free)(SbxMcpServerLink *self);
} SbxMcpTransport;

extern const SbxMcpTransport sbx_mcp_stdio, sbx_mcp_http;

struct SbxMcpServerLink {
    const SbxMcpHost *host;
    JsonObject *server;
    const SbxMcpTransport *transport;
    void *link; /* the transport's */
    GMutex opening;
    gboolean is_open;
    char *version; /* of the protocol, once agreed */
    SbxSubstitutions *secrets;
    gint last_id;
    gint is_broken; /* then the gateway makes another */
};

/* Takes `server`. It connects at the first request. */
SbxMcpServerLink *sbx_server_link_new(const SbxMcpHost *host, JsonObject *server);
SbxMcpServerLink *sbx_server_link_ref(SbxMcpServerLink *self);
void sbx_server_link_unref(SbxMcpServerLink *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxMcpServerLink, sbx_server_link_unref)
void sbx_server_link_hang_up(SbxMcpServerLink *self);

/* Returns the whole answer, with its "result" or "error". `parameters` may be NULL. */
JsonObject *sbx_server_link_ask(SbxMcpServerLink *self, const char *method, JsonObject *parameters,
                                SbxWait wait, GError **error);

/* A transport calls this to parse a server's message, without its secrets. A message that is no
 * answer is handled here: the result is NULL, and `reply` gets what to send back, if anything. */
JsonObject *sbx_server_link_take(SbxMcpServerLink *self, const char *text, char **reply);

/* An answer to `request`, with an empty "result"; or with a `code`, with that error. */
JsonObject *sbx_rpc_new_answer(JsonObject *request, int code, const char *message);
