#include "terminal/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "terminal/terminal.h"

enum {
    BACKGROUND_LOOK_US = 100000
};

static struct termios modes;
static int passing[2];
static gint typed_interrupt;
static gint typed_suspend;

static void note(gint *typed, cc_t key, const char *input, ssize_t size)
{
    if (key != _POSIX_VDISABLE && memchr(input, key, (gsize)size))
        g_atomic_int_set(typed, TRUE);
}

/* Reading in the background would stop sbx, though the command may want no input. Nothing tells a
 * running program that it has come to the foreground. */
static ssize_t read_in_foreground(char *input, gsize room)
{
    for (;; g_usleep(BACKGROUND_LOOK_US)) {
        if (!terminal_is_ours())
            continue;
        terminal_follow_foreground();
        ssize_t size = read(STDIN_FILENO, input, room);
        if (size >= 0 || (errno != EAGAIN && terminal_is_ours()))
            return size;
    }
}

static void *watch(void *unused)
{
    char input[4096];
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTTIN);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    for (ssize_t size; (size = read_in_foreground(input, sizeof input)) > 0;) {
        note(&typed_interrupt, modes.c_cc[VINTR], input, size);
        note(&typed_suspend, modes.c_cc[VSUSP], input, size);
        /* A pipe takes this much whole. */
        if (write(passing[1], input, (gsize)size) != size)
            break;
    }
    close(passing[1]);
    return NULL;
}

int keys_watch(void)
{
    if (tcgetattr(STDIN_FILENO, &modes) < 0 || pipe2(passing, O_CLOEXEC) < 0)
        return STDIN_FILENO;
    terminal_follow_foreground();
    g_thread_unref(g_thread_new("keys", watch, NULL));
    return passing[0];
}

gboolean keys_take(int signal_number)
{
    return g_atomic_int_exchange(signal_number == SIGINT ? &typed_interrupt : &typed_suspend,
                                 FALSE);
}
