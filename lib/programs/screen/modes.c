/* Tracks the terminal modes that libvterm does not keep. */
#include <stdlib.h>
#include <string.h>

#include "programs/screen/screen.h"

enum {
    SEQUENCE_MAX = 64
};

/* Cursor keys, wrapping, the cursor, the mouse, focus and pasting. */
static const long numbers[] = {1, 7, 25, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 2004};
static char switches[G_N_ELEMENTS(numbers)]; /* 'h', 'l', or 0 */

/* The last sequence of each kind. */
static char keyboard[SEQUENCE_MAX];
static char other_keys[SEQUENCE_MAX];
static char margins[SEQUENCE_MAX];
static gboolean has_keypad;

static void take_sequence(const char *sequence, char last)
{
    const char *next = sequence + strlen("\033[");
    if (*next == '?' && strchr("hl", last)) {
        for (; next; next = strchr(next + 1, ';'))
            for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++)
                if (strtol(next + 1, NULL, 10) == numbers[i])
                    switches[i] = last;
    } else if (last == 'u' && strchr("<>=", *next)) {
        g_strlcpy(keyboard, *next == '<' ? "" : sequence, sizeof keyboard);
    } else if (last == 'm' && g_str_has_prefix(next, ">4")) {
        g_strlcpy(other_keys, sequence, sizeof other_keys);
    } else if (last == 'r' && !next[strspn(next, "0123456789;") + 1]) {
        g_strlcpy(margins, sequence, sizeof margins);
    }
}

void sbx_modes_scan(const guint8 *output, gsize size)
{
    static char sequence[SEQUENCE_MAX];
    static gsize length;
    for (gsize i = 0; i < size; i++) {
        char byte = (char)output[i];
        if (byte == '\033' || length == SEQUENCE_MAX - 1 || !byte)
            length = 0;
        if (length == 0 && byte != '\033')
            continue;
        sequence[length++] = byte;
        sequence[length] = '\0';
        if (length == 2 && byte != '[') {
            has_keypad = byte == '=' || (has_keypad && byte != '>');
            length = 0;
        } else if (length > 2 && byte >= '@') {
            take_sequence(sequence, byte);
            length = 0;
        }
    }
}

void sbx_modes_draw(GString *drawing)
{
    for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (switches[i])
            g_string_append_printf(drawing, "\033[?%ld%c", numbers[i], switches[i]);
    g_string_append_printf(drawing, "%s%s%s%s", keyboard, other_keys, margins,
                           has_keypad ? "\033=" : "");
}
