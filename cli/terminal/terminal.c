#include "terminal/terminal.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

static struct termios original;
static GMutex lock;
static gboolean wants_raw;
static gboolean is_raw;
static gboolean shares_input;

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

gboolean terminal_is_ours(void)
{
    pid_t group = tcgetpgrp(STDIN_FILENO);
    return group < 0 || group == getpgrp();
}

static void apply_raw(void)
{
    if (!wants_raw || is_raw || (shares_input && !terminal_is_ours()) ||
        tcgetattr(STDIN_FILENO, &original) < 0)
        return;
    struct termios raw = original;
    cfmakeraw(&raw);
    is_raw = TRUE;
    tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

void terminal_make_raw(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    wants_raw = TRUE;
    apply_raw();
}

void terminal_follow_foreground(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    shares_input = TRUE;
    apply_raw();
}

gboolean terminal_wants_raw(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return wants_raw;
}

void terminal_restore(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
    wants_raw = is_raw = FALSE;
}

void terminal_reset_modes(void)
{
    /* The cursor is saved and restored, since leaving a screen or its margins would move it. */
    if (isatty(STDOUT_FILENO))
        dprintf(STDOUT_FILENO, "\0337\033[?1049l\0337\033[r\0338\033[0m\033[?7;25h\033[?1;1000;"
                               "1002;1003;1004;1005;1006;1015;2004l"
                               "\033[<99u\033[>4;0m\033>\033[999B\r\n");
}
