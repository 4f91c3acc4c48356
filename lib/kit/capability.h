/* What a kit can ask for. Each type is a file of capabilities/, behind this interface, and has its
 * config's shape in kit-schema.json. One without a shape takes no config. No I/O. */
#pragma once

#include "kit/kit.h"
#include "plan/plan.h"
#include "policy/network.h"

#define SBX_CAPABILITY_NAMESPACE "com.docker.sandbox/"

typedef struct SbxCapability SbxCapability;

/* A request is one entry of a descriptor, and borrows its objects from that descriptor. */
typedef struct {
    const SbxKit *kit;
    char *path;
    const char *type;
    const SbxCapability *capability; /* NULL if the type is unknown */
    JsonObject *item;                /* of the top list: the entry itself, or its group's */
    JsonObject *entry;
    JsonObject *config; /* may be NULL */
    gboolean is_optional;
    char *refusal; /* why it cannot be had, or NULL */
} SbxCapabilityRequest;

/* What the host has to give. All borrowed. */
typedef struct {
    const GPtrArray *requests; /* of all the kits */
    const SbxNetworkPolicy *network;
    JsonObject *secrets;  /* from each name to what the sandbox may know of it */
    JsonObject *sign_ins; /* of the built-in services: host, path, access and refresh */
    const char *ssh_refusal;
    const char *git_name; /* these may be NULL */
    const char *git_email;
    const char *workspace;    /* inside, or else the image's working folder */
    const char *home;         /* of the image's user, if /etc/passwd has one */
    const char *profile_name; /* of a built-in workload, for its mixins' context */
    guint skills_access;      /* 0 for none, 1 to read, 2 to write */
    guint cpus;
    guint64 memory_mib;
} SbxKitHost;

typedef enum {
    SBX_CLAIM_KEY,      /* it may come only once in a block of declarations */
    SBX_CLAIM_SHARED,   /* it may come again there, with the same value */
    SBX_CLAIM_SELECTED, /* it counts only among the requests that are selected */
} SbxClaimKind;

/* Two requests that claim the same `what` conflict, unless they give the same `value`. NULL is a
 * value that equals none. */
typedef struct SbxClaims SbxClaims;
void sbx_claim(SbxClaims *claims, SbxClaimKind kind, const char *value, const char *what, ...)
    G_GNUC_PRINTF(4, 5);

/* Each function may be NULL. Only `check` and `claim` meet a config that is not yet checked. */
struct SbxCapability {
    const char *name;
    gboolean (*check)(const SbxCapabilityRequest *request, GError **error);
    /* Without this, it may come once in a block, and several kits may ask for it. */
    void (*claim)(const SbxCapabilityRequest *request, SbxClaims *claims);
    /* Against the rest of what its kit asks for. */
    gboolean (*check_among)(const SbxCapabilityRequest *request, const GPtrArray *requests,
                            GError **error);
    void (*describe)(const SbxCapabilityRequest *request, JsonObject *surface);
    char *(*refuse)(const SbxCapabilityRequest *request, const SbxKitHost *host);
    /* Adds it to the launch plan. Without this, we cannot give it. */
    void (*apply)(const SbxCapabilityRequest *request, const SbxKitHost *host, SbxPlan *plan);
    /* This is called once, after all requests have been applied. */
    void (*finish)(const GPtrArray *selected, const SbxKitHost *host, SbxPlan *plan);
};

/* Ends with NULL. */
extern const SbxCapability *const sbx_capabilities[];

/* These are in request.c. */
GPtrArray *sbx_requests_new(void);
void sbx_requests_add(GPtrArray *requests, const SbxKit *kit, JsonObject *descriptor);
gboolean sbx_request_is(const SbxCapabilityRequest *request, const char *name_prefix);
gboolean sbx_request_has_reference(const SbxCapabilityRequest *request);
/* `key` is within its config, or NULL. Returns FALSE. */
gboolean sbx_request_fail(const SbxCapabilityRequest *request, const char *key, GError **error,
                          const char *format, ...) G_GNUC_PRINTF(4, 5);
gboolean sbx_requests_check_claims(const GPtrArray *requests, gboolean are_one_block,
                                   GError **error);

/* Helpers for the capabilities. */

gboolean sbx_request_has_phase(const SbxCapabilityRequest *request, SbxPhase phase);
char *sbx_request_dup_clean_path(const SbxCapabilityRequest *request);
/* Bytes, in powers of 1024; -1 if the member is missing or empty. */
gint64 sbx_config_get_size(JsonObject *config, const char *name);
gint64 sbx_config_get_mode(JsonObject *config);
/* A text becomes the arguments of sh. Returns NULL if the member is missing. */
GPtrArray *sbx_config_dup_command(JsonObject *config, const char *key);
void sbx_claim_config(const SbxCapabilityRequest *request, SbxClaims *claims);
void sbx_claim_storage(const SbxCapabilityRequest *request, SbxClaims *claims, const char *value);
void sbx_describe_service(const SbxCapabilityRequest *request, JsonObject *surface);
char *sbx_request_dup_source(const SbxCapabilityRequest *request);
