/* sbx-init: PID 1 of a sandbox. It is static, and needs nothing from the image. In a process
 * sandbox its argument is "process", and its standard input leads to the host. */
#include <fcntl.h>
#include <signal.h>

#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "base/fd.h"
#include "base/watch.h"
#include "programs/init/boot.h"
#include "programs/init/broker.h"
#include "programs/init/commands.h"
#include "programs/init/disks.h"
#include "programs/init/docker.h"
#include "programs/init/memory.h"
#include "programs/init/ports.h"
#include "programs/init/setup.h"
#include "programs/init/spawn.h"

enum {
    OPEN_FILES = 1 << 20,
    LAST_WORDS_MS = 2000,
    TERM_GRACE_MS = 5000,
    KILL_GRACE_MS = 2000,
};

static SbxLink *host;
static SbxMux *mux;
static gboolean in_vm;

static void send_last(SbxMessage *message)
{
    sbx_channel_send(sbx_link_get_channel(host), message, NULL, 0,
                     sbx_wait_for(NULL, LAST_WORDS_MS), NULL);
}

static void announce_flushed(void)
{
    if (host)
        send_last(sbx_message_new(SBX_MSG_FLUSHED));
}

static void signal_all_and_wait(int signal_number, guint grace_ms)
{
    kill(-1, signal_number);
    SbxWait wait = sbx_wait_for(NULL, grace_ms);
    pid_t reaped = 0;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) >= 0)
        if (reaped == 0 && !sbx_wait_retry(wait, NULL))
            return;
}

G_GNUC_NORETURN static void shut_down(void)
{
    sbx_own_disks_thaw();
    /* Without its supervisor nobody keeps a process sandbox's guards, so it gets no grace. */
    if (in_vm || host) {
        signal_all_and_wait(SIGTERM, TERM_GRACE_MS);
        signal_all_and_wait(SIGKILL, KILL_GRACE_MS);
    }
    if (in_vm)
        sbx_boot_power_off(announce_flushed);
    announce_flushed();
    _exit(0);
}

G_GNUC_NORETURN static void die(const GError *error)
{
    g_printerr("sbx-init: %s\n", error ? error->message : "it failed");
    if (host)
        send_last(sbx_message_new_error(error));
    shut_down();
}

static void shift_clock(gint64 offset_us)
{
    gint64 now = g_get_real_time() + offset_us;
    clock_settime(CLOCK_REALTIME,
                  &(struct timespec){now / G_USEC_PER_SEC, now % G_USEC_PER_SEC * 1000});
}

static gboolean configure(SbxMessage *settings, GError **error)
{
    const char *docker_path = sbx_message_get_text(settings, SBX_KEY_DOCKER_PATH);
    if (in_vm)
        return sbx_boot_switch_root(sbx_message_get_number(settings, SBX_KEY_HAS_TOP) != 0,
                                    error) &&
               sbx_setup_apply(settings, error) &&
               sbx_ports_open(host, mux, settings, TRUE, error) &&
               (!*docker_path || sbx_docker_await_use(docker_path, error));
    return sbx_broker_install(settings, error) && sbx_ports_open(host, mux, settings, FALSE, error);
}

static void on_message(SbxMessage *message, void *data)
{
    g_autoptr(GError) error = NULL;
    if (sbx_message_is(message, SBX_MSG_CONFIGURE)) {
        if (!configure(message, &error))
            die(error);
        if (in_vm)
            sbx_scheduling_set_patient(TRUE);
        sbx_link_send(host, sbx_message_new(SBX_MSG_READY));
    } else if (sbx_message_is(message, SBX_MSG_PING)) {
        SbxMessage *pong = sbx_message_new(SBX_MSG_PONG);
        sbx_message_set_number(pong, SBX_KEY_TIME, g_get_real_time());
        sbx_link_send(host, pong);
        if (in_vm)
            sbx_memory_check_idle();
    } else if (sbx_message_is(message, SBX_MSG_SHIFT_CLOCK)) {
        shift_clock(sbx_message_get_number(message, SBX_KEY_OFFSET));
    } else if (sbx_message_is(message, SBX_MSG_RELAY)) {
        sbx_ports_take_relay(message);
    } else if (sbx_message_is(message, SBX_MSG_FREEZE)) {
        sbx_own_disks_freeze(host);
    } else if (sbx_message_is(message, SBX_MSG_THAW)) {
        sbx_own_disks_thaw();
    } else if (sbx_message_is(message, SBX_MSG_POWER_OFF)) {
        sbx_commands_hang_up_terminals();
        shut_down();
    } else {
        sbx_commands_handle(message);
    }
}

static void on_closed(const GError *cause, void *data)
{
    host = NULL;
    die(cause);
}

static void reap_children(GIOCondition ready, void *signals)
{
    struct signalfd_siginfo info;
    while (read(GPOINTER_TO_INT(signals), &info, sizeof info) > 0) {
    }
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        if (WIFSTOPPED(status)) {
            sbx_commands_stopped(pid, WSTOPSIG(status));
            continue;
        }
        sbx_memory_reaped(pid);
        sbx_own_disks_reaped(pid, status);
        sbx_docker_reaped(pid);
        sbx_commands_reaped(pid, status);
    }
}

static void watch_children(void)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, NULL);
    int signals = signalfd(-1, &children, SFD_CLOEXEC | SFD_NONBLOCK);
    sbx_watch_new(signals, G_IO_IN, reap_children, GINT_TO_POINTER(signals));
}

/* The port reads as closed until the host's end is known to be open. A blocking write waits for
 * that. */
static int greet_host(GError **error)
{
    int port = in_vm ? sbx_boot_open_port(error) : dup(STDIN_FILENO);
    if (port < 0)
        return -1;
    g_autoptr(SbxChannel) channel = sbx_channel_new(port, 0);
    g_autoptr(SbxMessage) hello = sbx_message_new(SBX_MSG_HELLO);
    sbx_message_set_number(hello, SBX_KEY_VERSION, SBX_PROTOCOL_VERSION);
    if (!sbx_channel_send(channel, hello, NULL, 0, sbx_wait_unlimited(NULL), error))
        return -1;
    sbx_fd_set_nonblocking(port);
    return fcntl(port, F_DUPFD_CLOEXEC, 3);
}

int main(int argc, char **argv)
{
    static const SbxLinkHandlers handlers = {on_message, on_closed};
    if (getpid() != 1) {
        g_printerr("sbx-init runs only as a sandbox's first process\n");
        return 2;
    }
    in_vm = argc < 2 || !g_str_equal(argv[1], "process");
    umask(022);
    (void)signal(SIGPIPE, SIG_IGN);
    if (in_vm)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES / 16, OPEN_FILES});
    g_autoptr(GError) error = NULL;
    int port = greet_host(&error);
    if (port < 0)
        die(error);
    host = sbx_link_new(port, SBX_FRAME_MAX, &handlers, NULL);
    mux = sbx_mux_new(host);
    sbx_commands_init(host, mux, in_vm);
    watch_children();
    /* Meanwhile the host mounts the shares, or a spare waits. */
    if (in_vm && !sbx_boot_load_modules(&error))
        die(error);
    for (;;)
        g_main_context_iteration(NULL, TRUE);
}
