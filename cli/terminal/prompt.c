#include "terminal/prompt.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "args/options.h"
#include "output/output.h"
#include "terminal/signals.h"
#include "terminal/terminal.h"

enum {
    /* More than the library takes, so that it is the one to refuse. */
    INPUT_MAX = 64 << 10,
    CONTROL_C = 3,
    CONTROL_D = 4,
    CONTROL_U = 21,
    DELETE = 127,
};

static gssize read_to_end(char *text)
{
    gssize size = 0;
    for (gssize count = 1; count != 0 && size < INPUT_MAX; size += MAX(count, 0)) {
        count = read(STDIN_FILENO, text + size, INPUT_MAX - (gsize)size);
        if (count < 0 && errno != EINTR &&
            (errno != EAGAIN || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, -1) < 0))
            return -1;
    }
    return size;
}

/* The terminal's own line editing would cut a token at 4 KiB. -1 if the user interrupts. */
static gssize read_typed(char *text)
{
    gssize size = 0;
    for (char key = 0; size < INPUT_MAX && read(STDIN_FILENO, &key, 1) == 1;) {
        if (key == CONTROL_C)
            return -1;
        if (key == '\r' || key == '\n' || key == CONTROL_D)
            break;
        if (key == DELETE || key == '\b')
            while (size > 0 && (text[--size] & 0xc0) == 0x80) {
            }
        else if (key == CONTROL_U)
            size = 0;
        else
            text[size++] = key;
    }
    return size;
}

int read_secret_value(const Call *call, const char *name, SbxSecret *secret)
{
    static char text[INPUT_MAX];
    gboolean prompts = isatty(STDIN_FILENO);
    if (prompts && has_option(call, "no-input"))
        return usage_error(call,
                           "with --no-input, the value must come through a pipe or from --command");
    signals_set_prompting(TRUE);
    if (prompts) {
        terminal_make_raw();
        (void)fprintf(stderr, "Value for %s (it is not shown): ", name);
    }
    gssize size = prompts ? read_typed(text) : read_to_end(text);
    if (prompts) {
        /* The rest of a pasted text must not reach the shell. */
        tcflush(STDIN_FILENO, TCIFLUSH);
        terminal_restore();
        (void)fputc('\n', stderr);
    }
    signals_set_prompting(FALSE);
    g_autoptr(SbxError) error = NULL;
    if (size >= 0)
        sbx_secret_set_value(secret, text, (gsize)size, &error);
    explicit_bzero(text, sizeof text);
    if (size >= 0)
        return error ? failure(call, error) : 0;
    say("%s", prompts ? "interrupted" : "cannot read standard input");
    return prompts ? 128 + SIGINT : EXIT_FAILED;
}
