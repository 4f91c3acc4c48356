/* All about a secret but its value, which only one that is yet to be stored has. No I/O. */
#pragma once

#include <sandbox/secret.h>

#include "plan/plan.h"
#include "secret/service.h"

#define SBX_OAUTH_SUFFIX ".oauth"
#define SBX_FRAMING_HEADERS "host connection content-length te transfer-encoding upgrade"

enum {
    SBX_SECRET_MAX = 32 << 10,
    SBX_SECRET_HOSTS_MAX = 256,
};

typedef enum {
    SBX_SECRET_KEY,
    SBX_SECRET_SIGN_IN,
    SBX_SECRET_AWS,
    SBX_SECRET_CUSTOM,
} SbxSecretKind;

struct SbxSecret {
    char *name;
    SbxSecretKind kind;
    const SbxService *service; /* NULL if it is custom */
    char *stand_in;
    GPtrArray *hosts;   /* as given, so empty for a service's usual ones */
    GPtrArray *headers; /* the same, in lower case */
    gboolean in_query;
    gboolean in_body;
    char *value;
    char *command;
    gint64 refresh_ms;
    gboolean is_auxiliary; /* a sign-in that leads to or comes from a key, and is never offered */
    gboolean has_own_stand_in; /* otherwise it takes that of the secret that it replaces */

    /* These fields are for a stored secret. */
    char *path;
    char *keyring_item; /* or NULL */
    gboolean is_own;    /* a sandbox's */
    GError *problem;    /* why it cannot be read */

    /* These fields are for a secret that a kit has been granted. */
    SbxPlan *plan; /* It keeps the grant alive. */
    const SbxCredentialGrant *grant;
    GPtrArray *granted_hosts;
    gboolean has_grant_alone; /* and not what its service usually gets */
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxSecret, sbx_secret_free)

/* A name tells the kind. A custom one has no stand-in yet. */
SbxSecret *sbx_secret_new_named(const char *name);
/* Makes it that service's. */
void sbx_secret_set_service(SbxSecret *secret, const SbxService *service, gboolean is_sign_in);
/* The name of a service's secret in its one spelling, or else `name` if it could be a variable's.
 */
char *sbx_secret_normalize_name(const char *name, GError **error);

const GPtrArray *sbx_secret_get_hosts(const SbxSecret *secret);
gboolean sbx_secret_takes_header(const SbxSecret *secret, const char *name);

/* What is stored, and what is listed. */
JsonObject *sbx_secret_encode(const SbxSecret *secret);
gboolean sbx_secret_decode(SbxSecret *secret, JsonObject *stored);
JsonObject *sbx_secret_describe(const SbxSecret *secret, const char *sandbox);

/* This is in variables.c. It returns the NAME=VALUE entries that commands get for the secrets in
 * force. */
GPtrArray *sbx_secrets_list_variables(const GPtrArray *secrets);
/* Adds to `environment` what makes git offer the stand-in to those hosts that take one. */
void sbx_secrets_configure_git(const GPtrArray *secrets, GPtrArray *environment);

/* Letters and digits from the kernel's generator. */
char *sbx_random_letters(gsize count);
