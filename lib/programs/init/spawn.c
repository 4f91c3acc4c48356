#include "programs/init/spawn.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pty.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/command-tag.h"
#include "programs/init/actions.h"
#include "programs/init/broker.h"
#include "programs/init/job-control.h"
#include "programs/init/probe.h"
#include "programs/init/share.h"
#include "programs/init/user.h"

#define BACKGROUND_LOG "/var/log/sbx-hooks.log"

void sbx_terminal_resize(int fd, SbxMessage *size)
{
    ioctl(fd, TIOCSWINSZ,
          &(struct winsize){.ws_row = (guint16)sbx_message_get_number(size, SBX_KEY_ROWS),
                            .ws_col = (guint16)sbx_message_get_number(size, SBX_KEY_COLUMNS)});
}

static gboolean open_terminal(SbxMessage *request, int *ours, int *theirs, GError **error)
{
    if (openpty(&ours[0], &theirs[0], NULL, NULL, NULL) < 0)
        return sbx_fail_errno(error, "cannot open a terminal");
    struct termios modes;
    tcgetattr(theirs[0], &modes);
    modes.c_iflag |= IUTF8;
    tcsetattr(theirs[0], TCSANOW, &modes);
    sbx_terminal_resize(ours[0], request);
    ours[1] = dup(ours[0]);
    theirs[1] = dup(theirs[0]);
    theirs[2] = dup(theirs[0]);
    return TRUE;
}

static gboolean open_pipes(SbxMessage *request, int *ours, int *theirs, GError **error)
{
    if (!sbx_fd_pipe(&theirs[0], &ours[0], error) || !sbx_fd_pipe(&ours[1], &theirs[1], error))
        return FALSE;
    if (!sbx_message_get_number(request, SBX_KEY_MERGE_OUTPUT))
        return sbx_fd_pipe(&ours[2], &theirs[2], error);
    theirs[2] = dup(theirs[1]);
    return TRUE;
}

static gboolean may_make_or_fill(const char *folder)
{
    g_autofree char *parent = g_path_get_dirname(folder);
    return access(folder, W_OK) == 0 ||
           (errno == ENOENT && folder[1] && strchr(folder, '/') && may_make_or_fill(parent));
}

/* Some tools fail without a cache to write to. Only here is it known what the view allows. */
static char **add_temporary_places(SbxMessage *request, char **environment)
{
    const char *temporary = access("/tmp", W_OK) == 0 ? "/tmp" : "/dev/shm";
    g_autofree char *home = g_strdup(g_environ_getenv(environment, "HOME"));
    g_auto(GStrv) caches = sbx_message_dup_texts(request, SBX_KEY_CACHES);
    for (char **pair = caches; home && pair[0] && pair[1]; pair += 2) {
        g_autofree char *usual = g_build_filename(home, pair[1], NULL);
        g_autofree char *instead = g_build_filename(temporary, pair[1], NULL);
        if (!may_make_or_fill(usual))
            environment = g_environ_setenv(environment, pair[0], instead, FALSE);
    }
    return g_environ_setenv(environment, "TMPDIR", temporary, FALSE);
}

static char **build_environment(SbxMessage *request, const SbxUser *user)
{
    char **environment = sbx_message_dup_texts(request, SBX_KEY_ENV);
    if (!user)
        return add_temporary_places(request, environment);
    environment = g_environ_setenv(environment, "HOME", user->home, FALSE);
    if (sbx_message_get_number(request, SBX_KEY_HOOK))
        return environment;
    environment = g_environ_setenv(environment, "USER", user->name, FALSE);
    environment = g_environ_setenv(environment, "LOGNAME", user->name, FALSE);
    return g_environ_setenv(environment, "SHELL", user->shell, FALSE);
}

static gboolean take_streams(const int *streams, const SbxUser *user, gboolean has_terminal)
{
    /* The user must own them to open /dev/stdout and the like. */
    for (int fd = 0; fd < SBX_STREAMS_PER_COMMAND; fd++)
        if (dup2(streams[fd], fd) < 0 || (user && fchown(fd, user->uid, (gid_t)-1) < 0))
            return FALSE;
    close_range(SBX_STREAMS_PER_COMMAND, ~0U, CLOSE_RANGE_CLOEXEC);
    return setsid() >= 0 && (!has_terminal || ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0);
}

/* What root keeps in a container of Docker's. */
static void drop_privileges(void)
{
    static const guint64 kept = 1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER |
                                1U << CAP_FSETID | 1U << CAP_KILL | 1U << CAP_SETGID |
                                1U << CAP_SETUID | 1U << CAP_SETPCAP | 1U << CAP_NET_BIND_SERVICE |
                                1U << CAP_NET_RAW | 1U << CAP_SYS_CHROOT | 1U << CAP_MKNOD |
                                1U << CAP_AUDIT_WRITE | 1U << CAP_SETFCAP;
    for (guint capability = 0; capability < 64; capability++)
        if (!(kept >> capability & 1))
            prctl(PR_CAPBSET_DROP, capability);
}

/* The command counts as ended, and the program goes on by itself. */
static gboolean leave_for_background(void)
{
    pid_t pid = fork();
    if (pid > 0)
        _exit(0);
    g_mkdir_with_parents("/var/log", 0755);
    int log = open(BACKGROUND_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0644);
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    return pid == 0 && setsid() >= 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
           dup2(log < 0 ? nothing : log, STDOUT_FILENO) >= 0 &&
           dup2(STDOUT_FILENO, STDERR_FILENO) >= 0;
}

static gboolean become_user(SbxMessage *request, const SbxUser *user)
{
    if (sbx_message_get_number(request, SBX_KEY_ACTION))
        return TRUE;
    if (user)
        sbx_scheduling_set_patient(FALSE);
    if (sbx_message_get_number(request, SBX_KEY_BACKGROUND) && !leave_for_background())
        return FALSE;
    if (sbx_message_get_number(request, SBX_KEY_UNPRIVILEGED))
        drop_privileges();
    if (user)
        return sbx_user_become(user);
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur =
        MIN((rlim_t)sbx_message_get_number(request, SBX_KEY_OPEN_FILES), files.rlim_max);
    umask((mode_t)sbx_message_get_number(request, SBX_KEY_UMASK));
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}

/* Runs in the child, and returns only on failure. */
static void become_program(SbxMessage *request, const SbxUser *user, const int *streams,
                           gboolean has_terminal, GError **error)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    g_auto(GStrv) argv = sbx_message_dup_texts(request, SBX_KEY_ARGV);
    const char *workdir = sbx_message_get_text(request, SBX_KEY_WORKDIR);
    sbx_command_tag_set((guint32)sbx_message_get_number(request, SBX_KEY_ID));
    sbx_broker_catch_up();
    if (!argv[0]) {
        sbx_error_set(error, SBX_ERROR_INVALID, "the command is empty");
    } else if (!sbx_share_catch_up(error)) {
        return;
    } else if (!take_streams(streams, user, has_terminal) || !become_user(request, user)) {
        sbx_error_set_errno(error, "cannot set up the command");
    } else if (chdir(workdir) < 0) {
        sbx_error_set(error, SBX_ERROR_INVALID, "cannot enter the working folder %s: %s", workdir,
                      strerrordesc_np(errno));
    } else {
        environ = build_environment(request, user);
        if (sbx_message_get_number(request, SBX_KEY_PROBE))
            sbx_probes_run(argv);
        if (sbx_message_get_number(request, SBX_KEY_ACTION))
            sbx_action_run(argv, user);
        if (sbx_message_get_number(request, SBX_KEY_MAY_SUSPEND))
            sbx_job_control_enable();
        execvp(argv[0], argv);
        if (errno == ENOENT || errno == ENOTDIR)
            sbx_error_set(error, SBX_ERROR_COMMAND_NOT_FOUND, "%s: command not found", argv[0]);
        else
            sbx_error_set(error, SBX_ERROR_NOT_EXECUTABLE, "%s: %s", argv[0],
                          strerrordesc_np(errno));
    }
}

static void close_streams(int *streams)
{
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        sbx_fd_close(&streams[i]);
}

gboolean sbx_spawn(SbxMessage *request, gboolean has_users, SbxSpawned *spawned, GError **error)
{
    g_autoptr(SbxUser) user =
        has_users ? sbx_user_find(sbx_message_get_text(request, SBX_KEY_USER), error) : NULL;
    sbx_autofd int verdict = -1;
    sbx_autofd int verdict_writer = -1;
    if ((has_users && !user) || !sbx_fd_pipe(&verdict, &verdict_writer, error))
        return FALSE;
    gboolean has_terminal = sbx_message_get_number(request, SBX_KEY_TERMINAL) != 0;
    *spawned = (SbxSpawned){-1, {-1, -1, -1}, has_terminal, -1};
    int theirs[] = {-1, -1, -1};
    if (has_terminal ? open_terminal(request, spawned->streams, theirs, error)
                     : open_pipes(request, spawned->streams, theirs, error)) {
        spawned->pid = fork();
        if (spawned->pid < 0)
            sbx_error_set_errno(error, "cannot start a process");
    }
    if (spawned->pid == 0) {
        GError *cause = NULL;
        become_program(request, user, theirs, has_terminal, &cause);
        dprintf(verdict_writer, "%c%s", cause->code, cause->message);
        _exit(127);
    }
    close_streams(theirs);
    if (spawned->pid < 0) {
        close_streams(spawned->streams);
        return FALSE;
    }
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        sbx_fd_set_nonblocking(spawned->streams[i]);
    spawned->verdict = g_steal_fd(&verdict);
    return TRUE;
}

void sbx_scheduling_set_patient(gboolean is_patient)
{
    sched_setscheduler(0, is_patient ? SCHED_BATCH : SCHED_OTHER, &(struct sched_param){0});
}
