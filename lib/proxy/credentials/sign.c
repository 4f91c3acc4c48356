/* Signs an AWS request anew, if it names a stand-in as its key. */
#include <string.h>

#include "base/text.h"
#include "ipc/probe.h"
#include "proxy/credentials/injection.h"

#define TOKEN_HEADER "x-amz-security-token"
#define SIGNED_CHUNKS "STREAMING-" SBX_AWS_ALGORITHM "-PAYLOAD"

static const char *get_stated_hash(const SbxDeal *deal)
{
    const char *stated = sbx_fields_find(deal->exchange->request->fields, "x-amz-content-sha256");
    return !stated && deal->claim->is_presigned && sbx_aws_claim_is_for_s3(deal->claim)
               ? "UNSIGNED-PAYLOAD"
               : stated;
}

static gboolean has_signed_chunks(const SbxDeal *deal)
{
    const char *stated = get_stated_hash(deal);
    return stated && g_str_has_prefix(stated, SIGNED_CHUNKS);
}

const char *sbx_sign_plan(SbxDeal *deal)
{
    const SbxHead *request = deal->exchange->request;
    const char *time = sbx_fields_find(request->fields, "x-amz-date");
    deal->claim =
        sbx_aws_claim_read(sbx_fields_find(request->fields, "authorization"),
                           time ? time : sbx_fields_find(request->fields, "date"), request->target);
    if (!deal->claim)
        return strstr(request->target, "AWSAccessKeyId=" SBX_STAND_IN) ||
                       strstr(request->target, "AWSAccessKeyId=" SBX_MASK_PREFIX)
                   ? "the URL has an old kind of signature; sign with SigV4 (in botocore, s3v4)"
                   : NULL;
    for (guint i = 0; !deal->signer && i < deal->uses->len; i++) {
        SbxUse *use = &g_array_index(deal->uses, SbxUse, i);
        const SbxSecret *secret = use->credential->secret;
        if (secret->kind == SBX_SECRET_AWS && g_str_equal(secret->stand_in, deal->claim->key_id))
            deal->signer = use;
    }
    if (!deal->signer || deal->signer->value->problem)
        return deal->signer ? deal->signer->value->problem : NULL;
    const SbxCredential *credential = deal->signer->credential;
    const char *stated = get_stated_hash(deal);
    if ((credential->refuses_presigned && deal->claim->is_presigned) ||
        (credential->refuses_chunks && has_signed_chunks(deal)))
        return "the settings' credentials.sigv4 deny this kind of signature";
    if (stated && g_str_has_prefix(stated, "STREAMING-AWS4") && !has_signed_chunks(deal))
        return "an event stream cannot be signed anew";
    return sbx_aws_claim_find_fault(deal->claim);
}

gboolean sbx_sign_needs_body(const SbxDeal *deal)
{
    return !get_stated_hash(deal);
}

/* As the server will see them. Those that concern one connection are left out, and so unsigned. */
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

static char *sign(const SbxDeal *deal, SbxAwsRequest parts, const char *secret_key)
{
    const SbxHead *request = deal->exchange->request;
    g_autoptr(GPtrArray) headers = list_headers(request);
    parts.method = request->method;
    parts.target = request->target;
    parts.headers = headers;
    return sbx_aws_sign(deal->claim, &parts, secret_key);
}

static void set_parameter(SbxHead *request, const char *name, const char *value)
{
    g_autofree char *old = request->target;
    request->target = sbx_aws_set_parameter(old, name, value);
}

static void name_real_key(SbxDeal *deal, const char *credential)
{
    SbxHead *request = deal->exchange->request;
    SbxAwsClaim *claim = deal->claim;
    const char *token = deal->signer->value->aws_token;
    sbx_fields_set(request->fields, TOKEN_HEADER, claim->is_presigned ? NULL : token);
    g_autoptr(GPtrArray) headers = list_headers(request);
    char *names = sbx_aws_list_signed_headers(claim, headers, TOKEN_HEADER);
    g_free(claim->signed_headers);
    claim->signed_headers = names;
    if (claim->is_presigned) {
        set_parameter(request, "X-Amz-Credential", credential);
        set_parameter(request, "X-Amz-SignedHeaders", names);
        set_parameter(request, "X-Amz-Security-Token", token);
    }
}

const char *sbx_sign_request(SbxDeal *deal, const char *(*adjust)(SbxDeal *deal))
{
    SbxHead *request = deal->exchange->request;
    SbxAwsClaim *claim = deal->claim;
    const SbxValue *value = deal->signer->value;
    const SbxFlow *body = deal->up ? &deal->up->out : &deal->exchange->up;
    g_autofree char *hash =
        get_stated_hash(deal)
            ? g_strdup(get_stated_hash(deal))
            : g_compute_checksum_for_data(G_CHECKSUM_SHA256, sbx_flow_get_data(body),
                                          sbx_flow_get_size(body));
    /* The client's own signature shows how it, and so its server, reads the query. */
    SbxAwsRequest parts = {.payload_hash = hash, .query_is_canonical = TRUE};
    g_autofree char *as_spelled = sign(deal, parts, deal->signer->credential->aws_stand_in);
    parts.query_is_canonical = g_str_equal(as_spelled, claim->signature);
    const char *problem = adjust(deal);
    if (problem)
        return problem;

    g_autofree char *credential = g_strjoin("/", value->text, claim->scope, NULL);
    name_real_key(deal, credential);
    g_autofree char *given = claim->signature;
    claim->signature = sign(deal, parts, value->aws_secret);
    /* With it, an echoed presigned URL would work from anywhere. */
    sbx_swaps_add(deal->echoes, claim->signature, given, SBX_SWAP_KEEPS_LENGTH, NULL);
    g_autofree char *authorization =
        g_strdup_printf(SBX_AWS_ALGORITHM " Credential=%s, SignedHeaders=%s, Signature=%s",
                        credential, claim->signed_headers, claim->signature);
    if (claim->is_presigned)
        set_parameter(request, "X-Amz-Signature", claim->signature);
    else
        sbx_fields_set(request->fields, "Authorization", authorization);
    if (deal->up && has_signed_chunks(deal))
        deal->up->rewriter = sbx_aws_chunks_new(claim, value->aws_secret);
    sbx_deal_note_use(deal, deal->signer, "signature");
    return NULL;
}
