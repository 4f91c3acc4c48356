/* The built-in services, from services.json. */
#pragma once

#include "config/json.h"

#define SBX_STAND_IN "proxy-managed"

/* Where and how a service signs its users in. */
typedef struct {
    const char *host;
    const char *path;
    const char *access; /* the stand-ins */
    const char *refresh;
    const char *token_prefix; /* or NULL */
    gboolean can_refresh;
    GPtrArray *variables;
    GPtrArray *gives;   /* further NAME=VALUE entries for commands; no value means the stand-in */
    GPtrArray *hosts;   /* that get the token, or NULL for the service's */
    gboolean keeps_key; /* commands get a stored key too */

    /* These fields are for an endpoint that serves other programs too. */
    gboolean is_busy;        /* its host has much other traffic */
    const char *clients;     /* a pattern for the client IDs that are this service's, or NULL */
    gboolean stays_own;      /* the sign-in is never shared with other sandboxes */
    const char *needs_scope; /* without which a token is only good for the exchange; or NULL */

    /* Where one credential is traded for another, or NULL. */
    const char *exchange_host;
    const char *exchange_path;
    const char *exchanged_key; /* the member of that answer with an API key, or NULL for tokens */
} SbxSignIn;

typedef struct {
    const char *name;
    GPtrArray *variables;
    GPtrArray *hosts;
    GPtrArray *headers;
    gboolean in_query;
    gboolean signs;         /* with AWS SigV4 */
    const char *git_user;   /* or NULL */
    SbxSignIn *sign_in;     /* or NULL */
    JsonObject *definition; /* of one that is not built in */
} SbxService;

/* The services last as long as the program. The list ends with a NULL name. */
const SbxService *sbx_services_list(void);
const SbxService *sbx_service_find(const char *name, GError **error);
/* The one whose token endpoint is on that host. Unless `client` is NULL, it must be one of its. */
const SbxService *sbx_service_find_by_token_host(const char *host, const char *client);
const SbxService *sbx_service_find_by_exchange(const char *host, const char *path);

/* A service that only kits know. `oauth` is as in services.json, or NULL. It lasts for ever too. */
const SbxService *sbx_service_define(const char *name, JsonObject *oauth);
gboolean sbx_service_name_is_valid(const char *name);
JsonObject *sbx_sign_in_describe(const SbxSignIn *sign_in);
