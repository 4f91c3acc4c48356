#include "proxy/credentials/substitute.h"

#include <string.h>

#include "proxy/credentials/escapes.h"

enum {
    /* A paused stream gives up this much of what may be a secret's start, or it could stall for
     * ever. */
    RELEASED_MAX = 3,
    /* Shorter base64 would be found in other text by chance. */
    BASE64_MIN = 12,
    /* A flag of our own: each punctuation mark may be escaped in any way. */
    LOOSE = 1 << 8,
};

typedef struct Substitution Substitution;
struct Substitution {
    Substitution *next; /* with the same first byte, and no longer; the loose ones come last */
    char *from;
    gsize size;
    char *to;
    SbxSubstitutionFlags flags;
    gboolean *used;
};

struct SbxSubstitutions {
    Substitution *by_first_byte[256];
    guint count;
    gboolean changes_length;
};

SbxSubstitutions *sbx_substitutions_new(void)
{
    return g_new0(SbxSubstitutions, 1);
}

void sbx_substitutions_free(SbxSubstitutions *substitutions)
{
    for (gsize i = 0; i < G_N_ELEMENTS(substitutions->by_first_byte); i++) {
        for (Substitution *substitution; (substitution = substitutions->by_first_byte[i]);
             g_free(substitution)) {
            substitutions->by_first_byte[i] = substitution->next;
            g_free(substitution->from);
            g_free(substitution->to);
        }
    }
    g_free(substitutions);
}

void sbx_substitutions_add(SbxSubstitutions *substitutions, const char *from, const char *to,
                           SbxSubstitutionFlags flags, gboolean *used)
{
    gsize size = strlen(from);
    Substitution **place = &substitutions->by_first_byte[(guchar)*from];
    for (; *place && (*place)->size >= size && !((*place)->flags & LOOSE); place = &(*place)->next)
        if (g_str_equal((*place)->from, from))
            return;
    if (size == 0)
        return;
    *place = g_memdup2(&(Substitution){*place, g_strdup(from), size, g_strdup(to), flags, used},
                       sizeof(Substitution));
    substitutions->count++;
    substitutions->changes_length |= !(flags & SBX_SUBSTITUTION_KEEPS_LENGTH) && strlen(to) != size;
}

char *sbx_escape_for_json(const char *text)
{
    GString *escaped = g_string_new(NULL);
    for (; *text; text++) {
        const char *brief = strchr("\"\"\\\\\nn\rr\tt", *text);
        if (brief && !g_ascii_isalpha(*text))
            g_string_append_printf(escaped, "\\%c", brief[1]);
        else if ((guchar)*text < ' ')
            g_string_append_printf(escaped, "\\u%04x", *text);
        else
            g_string_append_c(escaped, *text);
    }
    return g_string_free(escaped, FALSE);
}

/* The letters that `text` alone decides, when it comes `offset` bytes into what is encoded. */
static char *encode_within_base64(const char *text, gsize offset)
{
    g_autofree char *shifted = g_strconcat(&"xx"[2 - offset], text, NULL);
    g_autofree char *encoded = g_base64_encode((guchar *)shifted, strlen(shifted));
    gsize start = (offset * 4 + 2) / 3;
    return g_strndup(encoded + start, MAX(strlen(shifted) * 4 / 3, start) - start);
}

/* A loose substitution comes after all exact ones. It has an entry for each byte that its text can
 * begin with. */
static void add_loose(SbxSubstitutions *substitutions, const char *from, const char *to)
{
    const char *firsts = g_ascii_isalnum(*from) ? "" : SBX_ESCAPE_STARTS;
    for (const char *first = from; *first; first = first == from ? firsts : first + 1) {
        Substitution **place = &substitutions->by_first_byte[(guchar)*first];
        while (*place)
            place = &(*place)->next;
        *place = g_memdup2(&(Substitution){NULL, g_strdup(from), strlen(from), g_strdup(to),
                                           LOOSE | SBX_SUBSTITUTION_KEEPS_LENGTH},
                           sizeof(Substitution));
    }
}

void sbx_substitutions_add_reflected(SbxSubstitutions *substitutions, const char *value,
                                     const char *stand_in, SbxSubstitutionFlags flags)
{
    g_autofree char *in_url = g_uri_escape_string(value, NULL, FALSE);
    g_autofree char *in_json = sbx_escape_for_json(value);
    const char *const spellings[] = {value, in_url, in_json};
    for (gsize i = 0; i < G_N_ELEMENTS(spellings); i++)
        sbx_substitutions_add(substitutions, spellings[i], stand_in, flags, NULL);
    if (!g_regex_match_simple("^[A-Za-z0-9]*\\z", value, G_REGEX_RAW, 0))
        add_loose(substitutions, value, stand_in);
    for (gsize offset = 0; offset < 3; offset++) {
        g_autofree char *from = encode_within_base64(value, offset);
        g_autofree char *to = encode_within_base64(stand_in, offset);
        if (strlen(from) >= BASE64_MIN)
            sbx_substitutions_add(substitutions, from, to, SBX_SUBSTITUTION_KEEPS_LENGTH, NULL);
    }
}

gboolean sbx_substitutions_keep_length(const SbxSubstitutions *substitutions)
{
    return !substitutions->changes_length;
}

typedef struct {
    SbxRewriter rewriter;
    const SbxSubstitutions *substitutions;
    gboolean keeps_length;
    gsize released; /* of what is held: it was passed on already */
    gboolean has_found;
} Stream;

static gboolean is_in_token(char character)
{
    return g_ascii_isalnum(character) || character == '-' || character == '_';
}

/* The size of the match at `at`: 0 for none, and past the text's end if it is not yet decided. */
static gsize measure(const Substitution *substitution, const char *text, gsize size, gsize at)
{
    if (substitution->flags & LOOSE)
        return sbx_escapes_measure(substitution->from, text + at, size - at);
    gsize end = at + substitution->size;
    if ((at + 1 < size && substitution->size > 1 && text[at + 1] != substitution->from[1]) ||
        memcmp(text + at, substitution->from, MIN(end, size) - at) != 0)
        return 0;
    gboolean is_part =
        (at > 0 && is_in_token(text[at - 1])) || (end < size && is_in_token(text[end]));
    return substitution->flags & SBX_SUBSTITUTION_WHOLE_WORD && is_part ? 0 : substitution->size;
}

static void target(Stream *stream, const char *text, gsize size, GString *out)
{
    gsize skipped = MIN(stream->released, size);
    stream->released -= skipped;
    g_string_append_len(out, text + skipped, (gssize)(size - skipped));
}

static void replace(Stream *stream, const Substitution *substitution, gsize size, GString *out)
{
    gsize start = out->len;
    gsize skipped = MIN(stream->released, size);
    stream->released -= skipped;
    g_string_append(out, substitution->to);
    if (stream->keeps_length || substitution->flags & SBX_SUBSTITUTION_KEEPS_LENGTH) {
        while (out->len < start + size)
            g_string_append_c(out, 'x');
        g_string_truncate(out, start + size - skipped);
    }
    stream->has_found = TRUE;
    if (substitution->used)
        *substitution->used = TRUE;
}

/* Returns how much of the text is settled. */
static gsize scan(Stream *stream, const char *text, gsize size, gboolean is_whole, GString *out)
{
    Substitution *const *by_first_byte = stream->substitutions->by_first_byte;
    gsize done = 0;
    for (gsize at = 0; at < size; at++) {
        const Substitution *substitution = by_first_byte[(guchar)text[at]];
        gsize found = 0;
        while (substitution && (!(found = measure(substitution, text, size, at)) ||
                                (is_whole && at + found > size)))
            substitution = substitution->next;
        if (!substitution)
            continue;
        target(stream, text + done, at - done, out);
        if (at + found > size)
            return at;
        replace(stream, substitution, found, out);
        done = at + found;
        at = done - 1;
    }
    target(stream, text + done, size - done, out);
    return size;
}

gboolean sbx_substitutions_apply(const SbxSubstitutions *substitutions, char **text)
{
    if (!*text || substitutions->count == 0)
        return FALSE;
    Stream stream = {.substitutions = substitutions};
    GString *out = g_string_sized_new(strlen(*text));
    scan(&stream, *text, strlen(*text), TRUE, out);
    g_free(*text);
    *text = g_string_free(out, FALSE);
    return stream.has_found;
}

static const char *feed(SbxRewriter *self, const char *data, gsize size, GString *out)
{
    GString *held = self->held;
    if (held->len > 0) {
        g_string_append_len(held, data, (gssize)size);
        g_string_erase(held, 0, (gssize)scan((Stream *)self, held->str, held->len, FALSE, out));
    } else {
        gsize settled = scan((Stream *)self, data, size, FALSE, out);
        g_string_append_len(held, data + settled, (gssize)(size - settled));
    }
    return NULL;
}

static const char *finish(SbxRewriter *self, GString *out)
{
    scan((Stream *)self, self->held->str, self->held->len, TRUE, out);
    g_string_truncate(self->held, 0);
    return NULL;
}

static void release(SbxRewriter *self, GString *out)
{
    Stream *stream = (Stream *)self;
    if (self->held->len > RELEASED_MAX)
        return;
    g_autoptr(GString) settled = g_string_new(NULL);
    Stream probe = {.substitutions = stream->substitutions};
    scan(&probe, self->held->str, self->held->len, TRUE, settled);
    if (probe.has_found)
        return;
    target(stream, self->held->str, self->held->len, out);
    stream->released = self->held->len;
}

SbxRewriter *sbx_substitution_stream_new(const SbxSubstitutions *substitutions,
                                         gboolean keeps_length)
{
    Stream *stream = sbx_rewriter_new(sizeof *stream, (SbxRewriter){feed, finish, release});
    stream->substitutions = substitutions;
    stream->keeps_length = keeps_length;
    return &stream->rewriter;
}
