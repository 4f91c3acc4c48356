#include "keys.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

static struct termios modes;
static int passing[2];
static gint typed_interrupt;
static gint typed_suspend;

static void note(gint *typed, cc_t key, const char *input, ssize_t size)
{
    if (key != _POSIX_VDISABLE && memchr(input, key, (gsize)size))
        g_atomic_int_set(typed, TRUE);
}

static void *watch(void *unused)
{
    char input[4096];
    for (ssize_t size; (size = read(STDIN_FILENO, input, sizeof input)) > 0;) {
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
    g_thread_unref(g_thread_new("keys", watch, NULL));
    return passing[0];
}

gboolean keys_take(int signal_number)
{
    return g_atomic_int_exchange(signal_number == SIGINT ? &typed_interrupt : &typed_suspend,
                                 FALSE);
}
