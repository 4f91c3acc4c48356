/* What passes between a sandbox and a secret's host: plain, in WebSocket frames, in gRPC messages,
 * in signed chunks, as a signature or as a token. How a stream is cut changes nothing. */
#include <string.h>

#include "fuzz.h"
#include "proxy/credentials/sigv4.h"
#include "proxy/credentials/substitute.h"
#include "secret/jwt.h"

#define SECRET "dummy/secret+value"

/* Takes the rewriter. NULL if it refuses the stream. */
static GString *rewrite(SbxRewriter *taken, const char *data, gsize size, gsize step)
{
    g_autoptr(SbxRewriter) rewriter = taken;
    g_autoptr(GString) out = g_string_new(NULL);
    for (gsize at = 0; at < size; at += step)
        if (rewriter->feed(rewriter, data + at, MIN(step, size - at), out))
            return NULL;
    return rewriter->finish(rewriter, out) ? NULL : g_steal_pointer(&out);
}

static void check_plain(const SbxSubstitutions *substitutions, const char *data, gsize size,
                        gsize step)
{
    g_autoptr(GString) whole =
        rewrite(sbx_substitution_stream_new(substitutions, FALSE), data, size, size);
    g_autoptr(GString) cut =
        rewrite(sbx_substitution_stream_new(substitutions, FALSE), data, size, step);
    g_assert_true(whole && cut && g_string_equal(whole, cut));
    g_assert_null(memmem(whole->str, whole->len, SECRET, strlen(SECRET)));
}

static void check_signed(const guint8 *data, gsize size, gsize step)
{
    g_autofree char *authorization = fuzz_take_text(&data, &size);
    g_autofree char *target = fuzz_take_text(&data, &size);
    g_autoptr(JsonObject) claims = sbx_jwt_read_claims(authorization);
    g_autoptr(SbxAwsSignature) claim =
        *target == '/' ? sbx_aws_signature_read(authorization, "20260101T000000Z", target) : NULL;
    if (!claim || sbx_aws_signature_find_fault(claim))
        return;
    g_autoptr(GPtrArray) headers = g_ptr_array_new();
    g_free(
        sbx_aws_sign(claim, &(SbxAwsRequest){"PUT", target, headers, "UNSIGNED-PAYLOAD"}, SECRET));
    g_autoptr(GString) body =
        rewrite(sbx_aws_chunks_new(claim, SECRET), (const char *)data, size, step);
    g_assert_true(!body || body->len == size);
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static SbxSubstitutions *substitutions;
    if (!substitutions) {
        substitutions = sbx_substitutions_new();
        sbx_substitutions_add_reflected(substitutions, SECRET, "STAND-IN", 0);
    }
    const char *text = (const char *)data;
    gsize step = 1 + size % 23;
    check_plain(substitutions, text, size, step);
    g_autoptr(GString) frames =
        rewrite(sbx_substitution_websocket_new(substitutions), text, size, step);
    g_autoptr(GString) messages =
        rewrite(sbx_substitution_envelopes_new(substitutions), text, size, step);
    check_signed(data, size, step);
    return 0;
}
