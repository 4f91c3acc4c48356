/* Each chunk is "SIZE;chunk-signature=SIGNATURE", its data, and two line ends between and after.
 * The signature comes before the data that it covers, so one chunk at a time is held. */
#include <string.h>

#include "proxy/credentials/sigv4.h"

#define CHUNK_MARK ";chunk-signature="
#define TRAILER_MARK "x-amz-trailer-signature:"
#define MALFORMED "its signed chunks are malformed"

enum {
    SIGNATURE_SIZE = 64,
    HEAD_MAX = 128,
    CHUNK_MAX = 16 << 20,
    TRAILERS_MAX = 16 << 10,
};

typedef struct {
    SbxRewriter rewriter;
    const SbxAwsSignature *signed_by;
    const char *secret_key;
    char previous[SIGNATURE_SIZE + 1];
    gboolean has_last; /* so all that is held is trailers */
} Chunks;

/* Writes the signature at `place`. */
static void sign(Chunks *chunks, const char *data, gsize size, char *place)
{
    g_autofree char *of_nothing = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "", 0);
    g_autofree char *of_data =
        g_compute_checksum_for_data(G_CHECKSUM_SHA256, (const guchar *)data, size);
    g_autofree char *rest = chunks->has_last
                                ? g_strjoin("\n", chunks->previous, of_data, NULL)
                                : g_strjoin("\n", chunks->previous, of_nothing, of_data, NULL);
    g_autofree char *signature = sbx_aws_sign_text(chunks->signed_by,
                                                   chunks->has_last ? SBX_AWS_ALGORITHM "-TRAILER"
                                                                    : SBX_AWS_ALGORITHM "-PAYLOAD",
                                                   rest, chunks->secret_key);
    g_strlcpy(chunks->previous, signature, sizeof chunks->previous);
    memcpy(place, chunks->previous, SIGNATURE_SIZE);
}

/* Sets `taken` to 0 if the chunk is not whole yet. */
static const char *sign_chunk(Chunks *chunks, char *text, gsize have, gsize *taken)
{
    char *end = memmem(text, MIN(have, HEAD_MAX), "\r\n", 2);
    char *mark = NULL;
    *taken = 0;
    if (!end)
        return have < HEAD_MAX ? NULL : MALFORMED;
    guint64 size = g_ascii_strtoull(text, &mark, 16);
    if (!g_ascii_isxdigit(*text) || !g_str_has_prefix(mark, CHUNK_MARK) ||
        mark + strlen(CHUNK_MARK) + SIGNATURE_SIZE != end)
        return MALFORMED;
    if (size > CHUNK_MAX)
        return "a signed chunk is over the limit of 16 MiB";
    gsize whole = (gsize)(end + 2 - text) + size + (size > 0 ? 2 : 0);
    if (have < whole)
        return NULL;
    if (memcmp(text + whole - 2, "\r\n", 2) != 0)
        return MALFORMED;
    sign(chunks, end + 2, size, end - SIGNATURE_SIZE);
    chunks->has_last = size == 0;
    *taken = whole;
    return NULL;
}

static const char *feed(SbxRewriter *self, const char *data, gsize size, GString *out)
{
    Chunks *chunks = (Chunks *)self;
    GString *held = g_string_append_len(self->held, data, (gssize)size);
    gsize done = 0;
    for (gsize taken = 1; taken > 0 && !chunks->has_last; done += taken) {
        const char *problem = sign_chunk(chunks, held->str + done, held->len - done, &taken);
        if (problem)
            return problem;
    }
    g_string_append_len(out, held->str, (gssize)done);
    if (done > 0)
        g_string_erase(held, 0, (gssize)done);
    return chunks->has_last && held->len > TRAILERS_MAX ? MALFORMED : NULL;
}

static const char *finish(SbxRewriter *self, GString *out)
{
    Chunks *chunks = (Chunks *)self;
    char *mark = strstr(self->held->str, TRAILER_MARK);
    if (!chunks->has_last || (mark && strlen(mark) < strlen(TRAILER_MARK) + SIGNATURE_SIZE))
        return MALFORMED;
    g_autofree char *trailers =
        g_strndup(self->held->str, mark ? (gsize)(mark - self->held->str) : 0);
    g_auto(GStrv) lines = g_strsplit_set(trailers, "\r\n", -1);
    g_autoptr(GString) canonical = g_string_new(NULL);
    for (char **line = lines; *line; line++)
        if (**line)
            g_string_append_printf(canonical, "%s\n", *line);
    if (mark)
        sign(chunks, canonical->str, canonical->len, mark + strlen(TRAILER_MARK));
    g_string_append_len(out, self->held->str, (gssize)self->held->len);
    g_string_truncate(self->held, 0);
    return NULL;
}

SbxRewriter *sbx_aws_chunks_new(const SbxAwsSignature *signed_by, const char *secret_key)
{
    Chunks *chunks = sbx_rewriter_new(sizeof *chunks, (SbxRewriter){feed, finish});
    chunks->signed_by = signed_by;
    chunks->secret_key = secret_key;
    g_strlcpy(chunks->previous, signed_by->signature, sizeof chunks->previous);
    return &chunks->rewriter;
}
