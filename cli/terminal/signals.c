#include "terminal/signals.h"

#include <signal.h>
#include <unistd.h>

#include "terminal/keys.h"
#include "terminal/terminal.h"

enum {
    /* This many interrupts in a short time give up on a command that ignores them, or is stuck. */
    INSISTENCE = 3,
    INSISTENCE_WINDOW_US = 2 * G_USEC_PER_SEC,
};

static GMutex lock;
static sigset_t taken;
static SbxProcess *receiver;
static int receiver_terminal = -1;
static gboolean is_prompting;
static int interruption;
static gboolean had_interrupt;

static gboolean user_insists(int number)
{
    static gint64 first_at;
    static int count;
    if (number != SIGINT && number != SIGTERM)
        return FALSE;
    gint64 now = g_get_monotonic_time();
    if (now - first_at > INSISTENCE_WINDOW_US) {
        first_at = now;
        count = 0;
    }
    return ++count >= INSISTENCE;
}

static void pass_on_size(void)
{
    guint16 rows = 0;
    guint16 columns = 0;
    if (receiver && terminal_get_size(receiver_terminal, &rows, &columns))
        sbx_process_resize(receiver, rows, columns, NULL);
}

/* What ends us, or our terminal, does not end a job. */
static gboolean leaves_job(int number)
{
    return sbx_process_get_job(receiver) &&
           (number == SIGHUP || number == SIGTERM || number == SIGINT);
}

/* Has the signal do to us what it does to any program. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    (void)raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

/* The command gets SIGSTOP, since the kernel drops SIGTSTP for one without a terminal. */
static void suspend(void)
{
    gboolean stops_command = receiver && !sbx_process_get_job(receiver);
    gboolean was_raw = terminal_wants_raw();
    if (stops_command)
        sbx_process_signal(receiver, SIGSTOP, NULL);
    terminal_restore();
    suffer(SIGTSTP);
    if (was_raw)
        terminal_make_raw();
    pass_on_size();
    if (stops_command)
        sbx_process_signal(receiver, SIGCONT, NULL);
}

static void take(int number, SbxCancel *cancel)
{
    had_interrupt |= number == SIGINT;
    if (number == SIGWINCH) {
        pass_on_size();
    } else if (number == SIGTSTP) {
        suspend();
    } else if (receiver && !leaves_job(number) && !user_insists(number)) {
        sbx_process_signal(receiver, number, NULL);
    } else if (is_prompting || (interruption && user_insists(number))) {
        terminal_restore();
        if (number == SIGINT)
            suffer(number);
        _exit(128 + number);
    } else {
        interruption = number;
        sbx_cancel_trigger(cancel);
    }
}

static void *serve(void *cancel)
{
    for (int number = 0; sigwait(&taken, &number) == 0;) {
        g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
        take(number, cancel);
    }
    return NULL;
}

void signals_start(SbxCancel *cancel)
{
    static const int numbers[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                  SIGUSR1, SIGUSR2, SIGTSTP, SIGWINCH};
    sigemptyset(&taken);
    for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++) {
        /* What nohup or a shell told us to ignore stays ignored. */
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&taken, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &taken, NULL);
    g_thread_unref(g_thread_new("signals", serve, cancel));
}

void signals_pass_to(SbxProcess *process, int terminal)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    receiver = process;
    receiver_terminal = terminal;
    /* The window may have changed during the boot. */
    pass_on_size();
}

void signals_set_prompting(gboolean prompting)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    is_prompting = prompting;
}

int signals_get_interruption(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    return interruption;
}

void signals_take_suspension(void)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (keys_take(SIGTSTP) && sigismember(&taken, SIGTSTP))
        kill(0, SIGTSTP);
    else if (receiver)
        sbx_process_signal(receiver, SIGCONT, NULL);
}

void signals_end_if_interrupted(int status)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (status != 128 + SIGINT || !sigismember(&taken, SIGINT))
        return;
    gboolean was_typed = keys_take(SIGINT);
    if (was_typed)
        kill(0, SIGINT);
    if (was_typed || had_interrupt)
        suffer(SIGINT);
}
