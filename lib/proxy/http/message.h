/* HTTP messages, in no version's spelling. Each is parsed into this and written out anew. */
#pragma once

#include "proxy/credentials/substitute.h"

enum {
    SBX_HEAD_MAX = 65536,
    SBX_FIELDS_MAX = 256,
    /* A sender that can be held up is, once a flow has this much. */
    SBX_FLOW_ROOM = 32 << 10,
};

typedef struct {
    char *name;
    char *value;
} SbxField;

GArray *sbx_fields_new(void);
void sbx_fields_add(GArray *fields, const char *name, gsize name_size, const char *value,
                    gsize value_size);
const char *sbx_fields_find(const GArray *fields, const char *name);

/* Removes each of that name, and unless `value` is NULL, adds one. */
void sbx_fields_set(GArray *fields, const char *name, const char *value);
/* Substitutes in each value. A field with a match in its name is removed. */
void sbx_fields_substitute(GArray *fields, const SbxSubstitutions *substitutions);
/* Many servers take the method from such a field. */
gboolean sbx_field_overrides_method(const char *name);
/* Whether a body of that type states lengths within itself. */
gboolean sbx_type_is_binary(const char *type);
/* Whether it concerns one connection or the framing, and so is never passed on as it is. */
gboolean sbx_field_is_local(const char *name);

gboolean sbx_http_is_token(const char *text, gsize size);

typedef struct {
    /* These fields are for a request. */
    char *method;
    char *target;
    char *authority;           /* or NULL */
    char *proxy_authorization; /* the same */
    gboolean has_body;
    gboolean takes_trailers;
    /* These fields are for a response. */
    guint status;
    char *reason;

    GArray *fields; /* of SbxField; none is local */
    gint64 length;  /* as declared, or -1 */
    char *upgrade;  /* the protocol that it asks for or grants, or NULL */
    /* These fields are for HTTP/1 alone. */
    gboolean chunked;
    gboolean is_old; /* 1.0 */
    gboolean closes;
} SbxHead;

SbxHead *sbx_head_new(void);
void sbx_head_free(SbxHead *head);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxHead, sbx_head_free)

/* A body on its way from one side to the other. */
typedef struct SbxFlow SbxFlow;
struct SbxFlow {
    GByteArray *bytes; /* NULL while it is empty */
    guint taken;
    GArray *trailers; /* or NULL; set before it ends */
    gboolean ended;
    void (*refill)(SbxFlow *flow); /* if set, called once it has been emptied */
};

void sbx_flow_add(SbxFlow *flow, const void *data, gsize size);
gsize sbx_flow_get_size(const SbxFlow *flow);
const guint8 *sbx_flow_get_data(const SbxFlow *flow);
void sbx_flow_take(SbxFlow *flow, gsize size);
void sbx_flow_clear(SbxFlow *flow);
