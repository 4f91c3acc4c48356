#include "terminal.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios original;
static gint is_raw;

int terminal_find(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (isatty(fd))
            return fd;
    return -1;
}

gboolean terminal_is_interactive(void)
{
    const char *kind = g_getenv("TERM");
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && kind && *kind &&
           !g_str_equal(kind, "dumb");
}

gboolean terminal_get_size(int fd, guint16 *rows, guint16 *columns)
{
    struct winsize size;
    if (ioctl(fd, TIOCGWINSZ, &size) < 0 || size.ws_row == 0 || size.ws_col == 0)
        return FALSE;
    *rows = size.ws_row;
    *columns = size.ws_col;
    return TRUE;
}

void terminal_make_raw(void)
{
    if (tcgetattr(STDIN_FILENO, &original) < 0)
        return;
    struct termios raw = original;
    cfmakeraw(&raw);
    g_atomic_int_set(&is_raw, TRUE);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

gboolean terminal_is_raw(void)
{
    return g_atomic_int_get(&is_raw);
}

void terminal_restore(void)
{
    if (g_atomic_int_compare_and_exchange(&is_raw, TRUE, FALSE))
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

void terminal_reset_modes(void)
{
    /* The cursor is saved and restored, since leaving a screen or its margins would move it. */
    if (isatty(STDOUT_FILENO))
        dprintf(STDOUT_FILENO, "\0337\033[?1049l\0337\033[r\0338\033[0m\033[?7;25h\033[?1;1000;"
                               "1002;1003;1004;1005;1006;1015;2004l"
                               "\033[<99u\033[>4;0m\033>\033[999B\r\n");
}
