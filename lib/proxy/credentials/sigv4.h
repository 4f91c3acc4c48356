/* AWS Signature Version 4. No I/O. */
#pragma once

#include "proxy/credentials/rewriter.h"

#define SBX_AWS_ALGORITHM "AWS4-HMAC-SHA256"

/* What a request says of its own signature. */
typedef struct {
    char *algorithm;
    char *key_id;
    char *scope; /* DAY/REGION/SERVICE/aws4_request */
    char *time;
    char *signed_headers;
    char *signature;
    gboolean is_presigned;
} SbxAwsSignature;

/* Reads the Authorization and date headers, which may be NULL, or else the query. Returns NULL if
 * they name no key. Other parts of the result may be empty. */
SbxAwsSignature *sbx_aws_signature_read(const char *authorization, const char *time,
                                        const char *target);
void sbx_aws_signature_free(SbxAwsSignature *signed_by);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(SbxAwsSignature, sbx_aws_signature_free)
/* Returns NULL, or why the request cannot be signed again. */
const char *sbx_aws_signature_find_fault(const SbxAwsSignature *signed_by);
gboolean sbx_aws_signature_is_for_s3(const SbxAwsSignature *signed_by);

typedef struct {
    const char *method;
    const char *target;
    const GPtrArray *headers; /* names and values in turn */
    const char *payload_hash;
    gboolean query_is_canonical; /* some signers take it as it is spelled */
} SbxAwsRequest;

char *sbx_aws_sign(const SbxAwsSignature *signed_by, const SbxAwsRequest *request,
                   const char *secret_key);
/* Lists the headers that the request has, among those that the client signed and those in `more`.
 */
char *sbx_aws_list_signed_headers(const SbxAwsSignature *signed_by, const GPtrArray *headers,
                                  const char *more);
/* `target` without that query parameter, and unless `value` is NULL, with it at the end. */
char *sbx_aws_set_parameter(const char *target, const char *name, const char *value);

/* The signature of a text that has `algorithm`, the claim's time and scope, and then `rest`. */
char *sbx_aws_sign_text(const SbxAwsSignature *signed_by, const char *algorithm, const char *rest,
                        const char *secret_key);

/* This is in aws-chunks.c. It signs a chunk-signed body again, starting from the signature in
 * `signed_by`. The body's length stays the same. Both arguments are borrowed. */
SbxRewriter *sbx_aws_chunks_new(const SbxAwsSignature *signed_by, const char *secret_key);
