#include "terminal/detach.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"

#define USUAL_KEYS "ctrl-]"

enum {
    KEYS_MAX = 8,
    CONTROL_MASK = 0x1f,
};

static struct {
    char character;
    gboolean with_control;
} keys[KEYS_MAX];
static guint key_count;
static gint is_asked;
static int passing[2];

int detach_read_keys(const Call *call)
{
    const char *given =
        has_option(call, "detach-keys") ? option_value(call, "detach-keys") : USUAL_KEYS;
    g_autofree char *lower = g_ascii_strdown(given, -1);
    g_auto(GStrv) names = g_strsplit(g_str_equal(lower, "none") ? "" : lower, ",", -1);
    for (key_count = 0; names[key_count]; key_count++) {
        const char *name = names[key_count];
        if (key_count == KEYS_MAX ||
            !g_regex_match_simple("^(ctrl-[]a-z@[\\\\^_]|[!-~])\\z", name, G_REGEX_RAW, 0))
            return usage_error(
                call, "--detach-keys takes up to %d keys, such as ctrl-p,ctrl-q, or the word none",
                KEYS_MAX);
        keys[key_count].character = name[strlen(name) - 1];
        keys[key_count].with_control = name[1] != '\0';
    }
    return 0;
}

/* The size of the key's spelling at `input`, or 0. A program may have asked the terminal for
 * kitty's or xterm's longer spellings. */
static gsize match_key(guint index, const char *input, gsize size)
{
    char character = keys[index].character;
    if (*input == (keys[index].with_control ? character & CONTROL_MASK : character))
        return 1;
    g_autofree char *kitty = g_strdup_printf("\033[%d;5u", character);
    g_autofree char *xterm = g_strdup_printf("\033[27;5;%d~", character);
    const char *spelling = size > 2 && input[2] == '2' ? xterm : kitty;
    return keys[index].with_control && size >= strlen(spelling) &&
                   memcmp(input, spelling, strlen(spelling)) == 0
               ? strlen(spelling)
               : 0;
}

static void pass_on(GString *held)
{
    for (gssize count = 0; held->len > 0 && (count = write(passing[1], held->str, held->len)) > 0;)
        g_string_erase(held, 0, count);
}

static void *watch(void *cancel)
{
    g_autoptr(GString) held = g_string_new(NULL); /* the keys that have matched so far */
    g_autoptr(GString) rest = g_string_new(NULL);
    guint matched = 0;
    char input[4096];
    for (ssize_t size;
         matched < key_count && (size = read(STDIN_FILENO, input, sizeof input)) > 0;) {
        for (gsize at = 0; at < (gsize)size && matched < key_count;) {
            gsize length = match_key(matched, input + at, (gsize)size - at);
            if (!length && matched > 0) {
                g_string_append_len(rest, held->str, (gssize)held->len);
                g_string_truncate(held, 0);
                matched = 0;
                continue;
            }
            g_string_append_len(length ? held : rest, input + at, (gssize)MAX(length, 1));
            matched += length > 0;
            at += MAX(length, 1);
        }
        pass_on(rest);
    }
    /* A terminal that has closed is left in the same way. */
    g_atomic_int_set(&is_asked, TRUE);
    sbx_cancel_trigger(cancel);
    return NULL;
}

int detach_watch(const Call *call)
{
    if (key_count == 0 || !isatty(STDIN_FILENO) || pipe2(passing, O_CLOEXEC) < 0)
        return STDIN_FILENO;
    g_thread_unref(g_thread_new("keys", watch, call->cancel));
    return passing[0];
}

gboolean detach_was_asked(void)
{
    return g_atomic_int_get(&is_asked);
}
