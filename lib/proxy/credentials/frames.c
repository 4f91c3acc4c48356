/* Substitutes within messages that state their length. At a message's end nothing is held back. */
#include "proxy/credentials/substitute.h"

enum {
    FINAL = 0x80,
    EXTENSION_BITS = 0x70,
    CONTROL = 0x08,
    OPCODE_BITS = 0x0f,
    MASKED = 0x80,
    TWO_BYTE_LENGTH = 126,
    EIGHT_BYTE_LENGTH = 127,
    /* A longer frame is passed on as several. */
    FRAGMENT_SIZE = 64 << 10,
    ENVELOPE_SIZE = 5,
};

typedef struct {
    SbxRewriter rewriter; /* holds the frame's head */
    SbxRewriter *messages;
    SbxRewriter *controls;
    gboolean in_payload;
    guint64 left;
    GString *payload;
    guint8 opcode; /* for the message's next fragment */
} Frames;

static void clear(SbxRewriter *self)
{
    Frames *frames = (Frames *)self;
    sbx_rewriter_free(frames->messages);
    sbx_rewriter_free(frames->controls);
    g_string_free(frames->payload, TRUE);
}

static const char *finish(SbxRewriter *self, GString *out)
{
    return self->held->len > 0 ? "it ended within a message" : NULL;
}

static guint64 read_number(const char *bytes, gsize size)
{
    guint64 number = 0;
    for (gsize i = 0; i < size; i++)
        number = number << 8 | (guchar)bytes[i];
    return number;
}

static gsize count_length_bytes(guint64 first)
{
    return first == EIGHT_BYTE_LENGTH ? 8 : first == TWO_BYTE_LENGTH ? 2 : 0;
}

static void write_frame(Frames *frames, guint first_byte, GString *out)
{
    gsize size = frames->payload->len;
    gsize length = size > G_MAXUINT16 ? EIGHT_BYTE_LENGTH : MIN(size, TWO_BYTE_LENGTH);
    g_string_append_c(g_string_append_c(out, (char)first_byte), (char)length);
    for (gsize i = count_length_bytes(length); i-- > 0;)
        g_string_append_c(out, (char)((guint64)size >> 8 * i));
    g_string_append_len(out, frames->payload->str, (gssize)size);
    g_string_truncate(frames->payload, 0);
}

static const char *read_frame_head(Frames *frames)
{
    const GString *head = frames->rewriter.held;
    guint first = (guchar)head->str[0];
    guint length = (guchar)head->str[1];
    if (head->len < 2 + count_length_bytes(length))
        return NULL;
    if (first & EXTENSION_BITS || length & MASKED || (first & CONTROL && length >= TWO_BYTE_LENGTH))
        return "a WebSocket frame is compressed or malformed";
    frames->left = head->len > 2 ? read_number(head->str + 2, head->len - 2) : length;
    frames->in_payload = TRUE;
    if (!(first & CONTROL) && first & OPCODE_BITS)
        frames->opcode = first & OPCODE_BITS;
    return NULL;
}

static void end_frame(Frames *frames)
{
    g_string_truncate(frames->rewriter.held, 0);
    frames->in_payload = FALSE;
}

static void take_frame_payload(Frames *frames, const char *data, gsize size, GString *out)
{
    guint first = (guchar)frames->rewriter.held->str[0];
    SbxRewriter *inner = first & CONTROL ? frames->controls : frames->messages;
    inner->feed(inner, data, size, frames->payload);
    gboolean is_last = frames->left == 0 && first & (FINAL | CONTROL);
    if (is_last)
        inner->finish(inner, frames->payload);
    if (frames->left > 0 && frames->payload->len < FRAGMENT_SIZE)
        return;
    write_frame(frames, first & CONTROL ? first : (is_last ? FINAL : 0) | frames->opcode, out);
    frames->opcode = first & CONTROL ? frames->opcode : 0;
    if (frames->left == 0)
        end_frame(frames);
}

static void read_envelope(Frames *frames, GString *out)
{
    const GString *head = frames->rewriter.held;
    if (head->len == ENVELOPE_SIZE) {
        frames->left = read_number(head->str + 1, ENVELOPE_SIZE - 1);
        frames->in_payload = TRUE;
        g_string_append_len(out, head->str, ENVELOPE_SIZE);
    }
}

static void take_message(Frames *frames, const char *data, gsize size, GString *out)
{
    frames->messages->feed(frames->messages, data, size, out);
    if (frames->left > 0)
        return;
    frames->messages->finish(frames->messages, out);
    end_frame(frames);
}

static const char *feed(Frames *frames, const char *data, gsize size, gboolean is_websocket,
                        GString *out)
{
    for (const char *end = data + size; data < end;) {
        if (!frames->in_payload) {
            g_string_append_c(frames->rewriter.held, *data++);
            const char *problem = is_websocket ? read_frame_head(frames) : NULL;
            if (problem)
                return problem;
            if (!is_websocket)
                read_envelope(frames, out);
        }
        if (frames->in_payload) {
            gsize taken = MIN(frames->left, (gsize)(end - data));
            frames->left -= taken;
            (is_websocket ? take_frame_payload : take_message)(frames, data, taken, out);
            data += taken;
        }
    }
    return NULL;
}

static const char *feed_websocket(SbxRewriter *self, const char *data, gsize size, GString *out)
{
    return feed((Frames *)self, data, size, TRUE, out);
}

static const char *feed_envelopes(SbxRewriter *self, const char *data, gsize size, GString *out)
{
    return feed((Frames *)self, data, size, FALSE, out);
}

static SbxRewriter *new_frames(const SbxSubstitutions *substitutions, gboolean is_websocket)
{
    Frames *frames = sbx_rewriter_new(
        sizeof *frames,
        (SbxRewriter){is_websocket ? feed_websocket : feed_envelopes, finish, NULL, clear});
    frames->messages = sbx_substitution_stream_new(substitutions, !is_websocket);
    frames->controls = sbx_substitution_stream_new(substitutions, TRUE);
    frames->payload = g_string_new(NULL);
    return &frames->rewriter;
}

SbxRewriter *sbx_substitution_websocket_new(const SbxSubstitutions *substitutions)
{
    return new_frames(substitutions, TRUE);
}

SbxRewriter *sbx_substitution_envelopes_new(const SbxSubstitutions *substitutions)
{
    return new_frames(substitutions, FALSE);
}
