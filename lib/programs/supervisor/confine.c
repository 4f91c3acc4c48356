#include "programs/supervisor/confine.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/watch.h"
#include "ipc/channel.h"
#include "ipc/child.h"
#include "jail/seccomp.h"
#include "programs/supervisor/launch-check.h"
#include "programs/supervisor/supervisor.h"

#include <signal.h>
#include <sys/prctl.h>

enum {
    LAUNCHER_FD = 3,
    DESCRIPTORS_MAX = 16,
};

static SbxChannel *launcher;
static SbxChild *launcher_process;

static SbxChild *start_here(SbxChannel *channel, SbxMessage *request, GError **error)
{
    g_auto(GStrv) argv = sbx_message_dup_texts(request, SBX_KEY_ARGV);
    g_auto(GStrv) environment = sbx_message_dup_texts(request, SBX_KEY_ENV);
    if (!sbx_launch_check((const char *const *)argv, (const char *const *)environment, error))
        return NULL;
    g_autoptr(SbxLaunch) launch = sbx_launch_new(argv[0]);
    sbx_strings_add_all(launch->argv, (const char *const *)argv + 1);
    g_ptr_array_set_size(launch->environment, 0);
    sbx_strings_add_all(launch->environment, (const char *const *)environment);
    guint64 sent = (guint64)sbx_message_get_number(request, SBX_KEY_FDS);
    g_array_set_size(launch->fds, 0);
    for (guint number = 0, taken = 0; number < DESCRIPTORS_MAX; number++)
        if (number <= STDERR_FILENO || sent >> number)
            sbx_launch_take_fd(launch,
                               sent >> number & 1 ? sbx_channel_take_fd(channel, taken++) : -1);
    return sbx_launch_start(launch, error);
}

static void serve_one(SbxChannel *channel)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxMessage) request = sbx_channel_receive(channel, sbx_wait_for(NULL, 0), &error);
    g_autofree SbxChild *child = request ? start_here(channel, request, &error) : NULL;
    sbx_autofd int pidfd = child ? child->pidfd : -1;
    g_autoptr(SbxMessage) answer =
        child ? sbx_message_new(SBX_MSG_STARTED) : sbx_message_new_error(error);
    sbx_message_set_number(answer, SBX_KEY_PID, child ? child->pid : 0);
    sbx_channel_send(channel, answer, &pidfd, pidfd >= 0, sbx_wait_for(NULL, 0), NULL);
}

/* Each request comes in a socket of its own, so the supervisor never waits for an answer. */
static void serve(SbxChannel *supervisor_end)
{
    for (;;) {
        g_autoptr(SbxMessage) call =
            sbx_channel_receive(supervisor_end, sbx_wait_unlimited(NULL), NULL);
        if (!call)
            return;
        g_autoptr(SbxChannel) channel =
            sbx_channel_new(sbx_channel_take_fd(supervisor_end, 0), SBX_FRAME_MAX);
        serve_one(channel);
    }
}

gboolean sbx_launcher_fork(void)
{
    int ours = -1;
    sbx_autofd int theirs = -1;
    pid_t pid = sbx_fd_socketpair(&ours, &theirs, NULL) ? fork() : -1;
    if (pid == 0) {
        prctl(PR_SET_NAME, "sbx-launcher");
        /* A signal for all of a user's programs must leave the supervisor its last steps. */
        (void)signal(SIGTERM, SIG_IGN);
        (void)signal(SIGINT, SIG_IGN);
        dup2(theirs, LAUNCHER_FD);
        close_range(LAUNCHER_FD + 1, ~0U, 0);
        serve(sbx_channel_new(LAUNCHER_FD, SBX_FRAME_MAX));
        _exit(0);
    }
    if (pid < 0)
        return FALSE;
    launcher = sbx_channel_new(ours, SBX_FRAME_DATA_MAX);
    launcher_process = g_memdup2(&(SbxChild){pid, sbx_pidfd_open(pid)}, sizeof(SbxChild));
    return TRUE;
}

void sbx_launcher_dismiss(void)
{
    g_clear_pointer(&launcher, sbx_channel_free);
    sbx_pidfd_kill(launcher_process->pidfd);
    g_clear_pointer(&launcher_process, sbx_child_free);
}

static SbxChild *start_there(const SbxLaunch *launch, GError **error)
{
    int fds[SBX_FRAME_FDS_MAX];
    guint count = 0;
    gint64 sent = 0;
    for (guint number = 0; number < launch->fds->len; number++) {
        if (g_array_index(launch->fds, int, number) < 0)
            continue;
        g_assert(count < SBX_FRAME_FDS_MAX && number < DESCRIPTORS_MAX);
        fds[count++] = g_array_index(launch->fds, int, number);
        sent |= 1 << number;
    }
    g_autoptr(SbxMessage) request = sbx_message_new(SBX_MSG_START);
    sbx_message_set_texts(request, SBX_KEY_ARGV, sbx_strv(launch->argv));
    sbx_message_set_texts(request, SBX_KEY_ENV, sbx_strv(launch->environment));
    sbx_message_set_number(request, SBX_KEY_FDS, sent);
    int ours = -1;
    sbx_autofd int theirs = -1;
    if (!sbx_fd_socketpair(&ours, &theirs, error))
        return NULL;
    g_autoptr(SbxChannel) news = sbx_channel_new(ours, SBX_FRAME_DATA_MAX);
    g_autoptr(SbxMessage) call = sbx_message_new(SBX_MSG_CALL);
    if (!sbx_channel_send(news, request, fds, count, sbx_wait_for(NULL, 0), error))
        return NULL;
    /* A launcher that is hundreds of calls behind is stuck, and its end stops the sandbox. */
    if (!sbx_channel_send(launcher, call, &theirs, 1, sbx_wait_for(NULL, 0), error)) {
        sbx_pidfd_kill(launcher_process->pidfd);
        return NULL;
    }
    return g_memdup2(&(SbxChild){.pidfd = -1, .news = g_steal_pointer(&news)}, sizeof(SbxChild));
}

static void on_launcher_gone(GIOCondition ready, void *watch)
{
    sbx_watch_clear(watch);
    sbx_supervisor_fail("sbx-launcher ended unexpectedly");
}

gboolean sbx_supervisor_confine(GError **error)
{
    static SbxWatch *watch;
    watch = sbx_watch_new(launcher_process->pidfd, G_IO_IN, on_launcher_gone, &watch);
    sbx_launch_delegate(start_there);
    return sbx_seccomp_confine_self(error);
}
