/* Signs an AWS request anew, if it names a stand-in as its key. */
#include <string.h>

#include "base/text.h"
#include "ipc/probe.h"
#include "proxy/credentials/injection.h"

#define TOKEN_HEADER "x-amz-security-token"
#define SIGNED_CHUNKS "STREAMING-" SBX_AWS_ALGORITHM "-PAYLOAD"

static const char *get_stated_hash(const SbxInjection *injection)
{
    const char *stated =
        sbx_fields_find(injection->exchange->request->fields, "x-amz-content-sha256");
    return !stated && injection->signed_by->is_presigned &&
                   sbx_aws_signature_is_for_s3(injection->signed_by)
               ? "UNSIGNED-PAYLOAD"
               : stated;
}

static gboolean has_signed_chunks(const SbxInjection *injection)
{
    const char *stated = get_stated_hash(injection);
    return stated && g_str_has_prefix(stated, SIGNED_CHUNKS);
}

const char *sbx_sign_plan(SbxInjection *injection)
{
    const SbxHead *request = injection->exchange->request;
    const char *time = sbx_fields_find(request->fields, "x-amz-date");
    injection->signed_by = sbx_aws_signature_read(
        sbx_fields_find(request->fields, "authorization"),
        time ? time : sbx_fields_find(request->fields, "date"), request->target);
    if (!injection->signed_by)
        return strstr(request->target, "AWSAccessKeyId=" SBX_STAND_IN) ||
                       strstr(request->target, "AWSAccessKeyId=" SBX_MASK_PREFIX)
                   ? "the URL has an old kind of signature; sign with SigV4 (in botocore, s3v4)"
                   : NULL;
    for (guint i = 0; !injection->signer && i < injection->uses->len; i++) {
        SbxUse *use = &g_array_index(injection->uses, SbxUse, i);
        const SbxSecret *secret = use->credential->secret;
        if (secret->kind == SBX_SECRET_AWS &&
            g_str_equal(secret->stand_in, injection->signed_by->key_id))
            injection->signer = use;
    }
    if (!injection->signer || injection->signer->value->problem)
        return injection->signer ? injection->signer->value->problem : NULL;
    const SbxCredential *credential = injection->signer->credential;
    const char *stated = get_stated_hash(injection);
    if ((credential->refuses_presigned && injection->signed_by->is_presigned) ||
        (credential->refuses_chunks && has_signed_chunks(injection)))
        return "the settings' credentials.sigv4 deny this kind of signature";
    if (stated && g_str_has_prefix(stated, "STREAMING-AWS4") && !has_signed_chunks(injection))
        return "an event stream cannot be signed anew";
    return sbx_aws_signature_find_fault(injection->signed_by);
}

gboolean sbx_sign_needs_body(const SbxInjection *injection)
{
    return !get_stated_hash(injection);
}

/* Lists the headers as the server will see them. Hop-by-hop headers are left out, and so are
 * unsigned. */
static GPtrArray *list_headers(const SbxHead *request)
{
    GPtrArray *headers = sbx_strings_new();
    sbx_strings_add(headers, "host", request->authority, NULL);
    if (request->length >= 0) {
        sbx_strings_add(headers, "content-length", NULL);
        sbx_strings_add_printf(headers, "%ld", request->length);
    }
    for (guint i = 0; i < request->fields->len; i++) {
        const SbxField *field = &g_array_index(request->fields, SbxField, i);
        if (g_ascii_strcasecmp(field->name, "expect") != 0)
            sbx_strings_add(headers, field->name, field->value, NULL);
    }
    return headers;
}

static char *sign(const SbxInjection *injection, SbxAwsRequest parts, const char *secret_key)
{
    const SbxHead *request = injection->exchange->request;
    g_autoptr(GPtrArray) headers = list_headers(request);
    parts.method = request->method;
    parts.target = request->target;
    parts.headers = headers;
    return sbx_aws_sign(injection->signed_by, &parts, secret_key);
}

static void set_parameter(SbxHead *request, const char *name, const char *value)
{
    g_autofree char *old = request->target;
    request->target = sbx_aws_set_parameter(old, name, value);
}

static void name_real_key(SbxInjection *injection, const char *credential)
{
    SbxHead *request = injection->exchange->request;
    SbxAwsSignature *signed_by = injection->signed_by;
    const char *token = injection->signer->value->aws_token;
    sbx_fields_set(request->fields, TOKEN_HEADER, signed_by->is_presigned ? NULL : token);
    g_autoptr(GPtrArray) headers = list_headers(request);
    char *names = sbx_aws_list_signed_headers(signed_by, headers, TOKEN_HEADER);
    g_free(signed_by->signed_headers);
    signed_by->signed_headers = names;
    if (signed_by->is_presigned) {
        set_parameter(request, "X-Amz-Credential", credential);
        set_parameter(request, "X-Amz-SignedHeaders", names);
        set_parameter(request, "X-Amz-Security-Token", token);
    }
}

const char *sbx_sign_request(SbxInjection *injection,
                             const char *(*adjust)(SbxInjection *injection))
{
    SbxHead *request = injection->exchange->request;
    SbxAwsSignature *signed_by = injection->signed_by;
    const SbxValue *value = injection->signer->value;
    const SbxFlow *body = injection->up ? &injection->up->out : &injection->exchange->up;
    g_autofree char *hash =
        get_stated_hash(injection)
            ? g_strdup(get_stated_hash(injection))
            : g_compute_checksum_for_data(G_CHECKSUM_SHA256, sbx_flow_get_data(body),
                                          sbx_flow_get_size(body));
    /* The client's own signature shows how it, and so its server, reads the query. */
    SbxAwsRequest parts = {.payload_hash = hash, .query_is_canonical = TRUE};
    g_autofree char *as_spelled =
        sign(injection, parts, injection->signer->credential->aws_stand_in);
    parts.query_is_canonical = g_str_equal(as_spelled, signed_by->signature);
    const char *problem = adjust(injection);
    if (problem)
        return problem;

    g_autofree char *credential = g_strjoin("/", value->text, signed_by->scope, NULL);
    name_real_key(injection, credential);
    g_autofree char *given = signed_by->signature;
    signed_by->signature = sign(injection, parts, value->aws_secret);
    /* The real signature is redacted too, or a reflected presigned URL would work from anywhere. */
    sbx_substitutions_add(injection->reflected, signed_by->signature, given,
                          SBX_SUBSTITUTION_KEEPS_LENGTH, NULL);
    g_autofree char *authorization =
        g_strdup_printf(SBX_AWS_ALGORITHM " Credential=%s, SignedHeaders=%s, Signature=%s",
                        credential, signed_by->signed_headers, signed_by->signature);
    if (signed_by->is_presigned)
        set_parameter(request, "X-Amz-Signature", signed_by->signature);
    else
        sbx_fields_set(request->fields, "Authorization", authorization);
    if (injection->up && has_signed_chunks(injection))
        injection->up->rewriter = sbx_aws_chunks_new(signed_by, value->aws_secret);
    sbx_injection_note_use(injection, injection->signer, "signature");
    return NULL;
}
