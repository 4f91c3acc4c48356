/* However a stream is cut, the same comes out. */
#include <string.h>

#include "proxy/credentials/substitute.h"

enum {
    ROUNDS = 3000
};

/* Three letters, so that texts overlap and begin with each other. */
static char *make_text(GRand *random, int least, int most)
{
    char *text = g_strnfill((gsize)g_rand_int_range(random, least, most + 1), 'a');
    for (char *letter = text; *letter; letter++)
        *letter = "abc"[g_rand_int_range(random, 0, 3)];
    return text;
}

static char *replace_plainly(const char *text, const char *longer, const char *shorter)
{
    GString *out = g_string_new(NULL);
    while (*text) {
        const char *found = g_str_has_prefix(text, longer)    ? longer
                            : g_str_has_prefix(text, shorter) ? shorter
                                                              : NULL;
        g_string_append(out, (!found ? (char[]){*text, 0} : found == longer ? "<L>" : "<S>"));
        text += found ? strlen(found) : 1;
    }
    return g_string_free(out, FALSE);
}

static GString *feed_in_pieces(GRand *random, SbxRewriter *taken, const GString *input,
                               gboolean pauses)
{
    g_autoptr(SbxRewriter) rewriter = taken;
    GString *out = g_string_new(NULL);
    for (gsize at = 0, size; at < input->len; at += size) {
        size = (gsize)g_rand_int_range(random, 1, 8);
        size = MIN(size, input->len - at);
        g_assert_null(rewriter->feed(rewriter, input->str + at, size, out));
        if (pauses)
            rewriter->pause(rewriter, out);
    }
    g_assert_null(rewriter->finish(rewriter, out));
    return out;
}

/* One message in random fragments, with a ping before each. */
static GString *cut_into_frames(GRand *random, const char *text)
{
    GString *frames = g_string_new(NULL);
    for (int opcode = 1, size; opcode || *text; opcode = 0, text += size) {
        size = g_rand_int_range(random, 0, 9);
        size = MIN(size, (int)strlen(text));
        const char heads[] = {(char)0x89, 0, (char)(opcode | (text[size] ? 0 : 0x80)), (char)size};
        g_string_append_len(g_string_append_len(frames, heads, sizeof heads), text, size);
    }
    return frames;
}

static char *join_frames(const GString *frames)
{
    GString *text = g_string_new(NULL);
    guchar last = 0;
    for (gsize at = 0; at < frames->len; at += 2 + (gsize)frames->str[at + 1]) {
        last = (guchar)frames->str[at];
        g_string_append_len(text, frames->str + at + 2, frames->str[at + 1]);
    }
    g_assert_true(last == 0x80 || last == 0x81);
    return g_string_free(text, FALSE);
}

static void test_pieces(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *shorter = make_text(random, 2, 3);
        g_autofree char *longer = make_text(random, 4, 6);
        g_autofree char *text = make_text(random, 0, 60);
        g_autofree char *expected = replace_plainly(text, longer, shorter);
        g_autoptr(SbxSubstitutions) substitutions = sbx_substitutions_new();
        sbx_substitutions_add(substitutions, shorter, "<S>", 0, NULL);
        sbx_substitutions_add(substitutions, longer, "<L>", 0, NULL);
        g_autoptr(GString) input = g_string_new(text);
        g_autoptr(GString) streamed =
            feed_in_pieces(random, sbx_substitution_stream_new(substitutions, FALSE), input, FALSE);
        g_assert_cmpstr(streamed->str, ==, expected);

        g_autoptr(GString) frames = cut_into_frames(random, text);
        g_autoptr(GString) framed =
            feed_in_pieces(random, sbx_substitution_websocket_new(substitutions), frames, FALSE);
        g_autofree char *message = join_frames(framed);
        g_assert_cmpstr(message, ==, expected);

        g_autoptr(GString) paused =
            feed_in_pieces(random, sbx_substitution_stream_new(substitutions, TRUE), input, TRUE);
        g_assert_cmpuint(paused->len, ==, input->len);
    }
}

/* What a pause lets through must never add up to the value. */
static void test_pauses(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *value = make_text(random, 4, 8);
        g_autofree char *before = make_text(random, 0, 9);
        g_autoptr(GString) input = g_string_new(NULL);
        g_string_printf(input, "%s%s%s%s", before, value, value, before);
        g_autoptr(SbxSubstitutions) substitutions = sbx_substitutions_new();
        sbx_substitutions_add(substitutions, value, "_", 0, NULL);
        g_autoptr(GString) out = feed_in_pieces(
            random, sbx_substitution_stream_new(substitutions, round % 2), input, TRUE);
        g_assert_null(strstr(out->str, value));
    }
}

static void append_escaped(GRand *random, GString *text, char mark)
{
    switch (g_ascii_isalnum(mark) ? 0 : g_rand_int_range(random, 0, 8)) {
    case 1:
        g_string_append_printf(text, "%%%02x", mark);
        break;
    case 2:
        g_string_append_printf(text, "%%25%02X", mark);
        break;
    case 3:
        g_string_append_printf(text, "\\u%04X", mark);
        break;
    case 4:
        g_string_append_printf(text, "\\\\\\%c", mark);
        break;
    case 5:
        g_string_append_printf(text, "&#%d;", mark);
        break;
    case 6:
        g_string_append(text, (mark == '&' ? "&amp;" : mark == '"' ? "&quot;" : (char[]){mark, 0}));
        break;
    default:
        g_string_append_c(text, mark);
    }
}

static void test_escapes(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int round = 0; round < ROUNDS; round++) {
        const char *value = &"/a+b&c\"d_e="[round % 2];
        g_autoptr(SbxSubstitutions) substitutions = sbx_substitutions_new();
        sbx_substitutions_add_reflected(substitutions, value, "x", 0);
        g_autoptr(GString) input = g_string_new("<");
        for (const char *mark = value; *mark; mark++)
            append_escaped(random, input, *mark);
        g_string_append(input, ">/a+b&c%");
        g_autoptr(GString) out =
            feed_in_pieces(random, sbx_substitution_stream_new(substitutions, FALSE), input, FALSE);
        g_assert_cmpstr(out->str + 1 + strspn(out->str + 1, "x"), ==, ">/a+b&c%");
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/substitute/pieces", test_pieces);
    g_test_add_func("/substitute/pauses", test_pauses);
    g_test_add_func("/substitute/escapes", test_escapes);
    return g_test_run();
}
