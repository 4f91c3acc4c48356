#include "ipc/child.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/trace.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define REPORT_SUCCESS "\"$@\" && echo >/proc/self/fd/"

enum {
    REAP_TIMEOUT_MS = 5000,
    LINE_MAX_BYTES = 8192,
};

SbxLaunch *sbx_launch_new(const char *program)
{
    SbxLaunch *launch = g_new(SbxLaunch, 1);
    *launch = (SbxLaunch){sbx_strings_new(), sbx_strings_new(), g_array_new(0, 0, sizeof(int))};
    sbx_strings_add(launch->argv, program, NULL);
    sbx_strings_add(launch->environment, "PATH=" SBX_SYSTEM_PATH, "LC_ALL=C.UTF-8", NULL);
    g_array_append_vals(launch->fds, (int[]){-1, -1, -1}, 3);
    g_array_set_clear_func(launch->fds, (GDestroyNotify)sbx_fd_close);
    return launch;
}

SbxLaunch *sbx_launch_new_tool(const char *name, const char *package, GError **error)
{
    g_autofree char *program = sbx_find_program(name, package, error);
    return program ? sbx_launch_new(program) : NULL;
}

void sbx_launch_free(SbxLaunch *launch)
{
    g_ptr_array_unref(launch->argv);
    g_ptr_array_unref(launch->environment);
    g_array_unref(launch->fds);
    g_free(launch);
}

void sbx_launch_take_stdio(SbxLaunch *launch, int number, int fd)
{
    sbx_fd_close(&g_array_index(launch->fds, int, number));
    g_array_index(launch->fds, int, number) = fd;
}

int sbx_launch_take_fd(SbxLaunch *launch, int fd)
{
    g_array_append_val(launch->fds, fd);
    return (int)launch->fds->len - 1;
}

int sbx_launch_capture(SbxLaunch *launch, GError **error)
{
    int read_end = -1;
    int write_end = -1;
    if (!sbx_fd_pipe(&read_end, &write_end, error))
        return -1;
    sbx_launch_take_stdio(launch, STDOUT_FILENO, write_end);
    sbx_launch_take_stdio(launch, STDERR_FILENO, fcntl(write_end, F_DUPFD_CLOEXEC, 3));
    sbx_fd_set_nonblocking(read_end);
    return read_end;
}

/* Returns 0 or an errno value. */
static int plan_descriptors(GArray *fds, posix_spawn_file_actions_t *actions)
{
    int count = (int)fds->len;
    int failure = 0;
    for (int number = 0; number < count && !failure; number++) {
        int *fd = &g_array_index(fds, int, number);
        if (*fd < 0) {
            failure = posix_spawn_file_actions_addopen(actions, number, "/dev/null", O_RDWR, 0);
            continue;
        }
        /* Move it above every target first, so that no move overwrites a later source. */
        int moved = fcntl(*fd, F_DUPFD_CLOEXEC, count);
        failure = moved < 0 ? errno : posix_spawn_file_actions_adddup2(actions, moved, number);
        sbx_fd_close(fd);
        *fd = moved;
    }
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, count);
}

static SbxChild *spawn(const SbxLaunch *launch, GError **error)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_addchdir_np(&actions, "/");

    pid_t pid = 0;
    char **argv = (char **)launch->argv->pdata;
    int failure = plan_descriptors(launch->fds, &actions);
    if (!failure)
        failure = posix_spawn(&pid, argv[0], &actions, &attributes, argv,
                              (char **)launch->environment->pdata);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure) {
        errno = failure;
        sbx_error_set_errno(error, "cannot run %s", argv[0]);
        return NULL;
    }
    SbxChild *child = g_new(SbxChild, 1);
    /* No pidfd means that it has ended, in a program that reaps its children by itself. */
    *child = (SbxChild){pid, sbx_pidfd_open(pid)};
    return child;
}

static SbxStartFunc starter = spawn;

void sbx_launch_delegate(SbxStartFunc start)
{
    starter = start;
}

SbxChild *sbx_launch_start(SbxLaunch *launch, GError **error)
{
    sbx_trace("running %s", *sbx_launch_get_command(sbx_strv(launch->argv)));
    SbxChild *child = starter(launch, error);
    g_array_set_size(launch->fds, 0);
    return child;
}

int sbx_pidfd_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

void sbx_pidfd_kill(int pidfd)
{
    syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
}

/* A child that has not been started yet is left to find its descriptors closed. */
static void take_news(SbxChild *child)
{
    g_autoptr(SbxChannel) news = g_steal_pointer(&child->news);
    g_autoptr(SbxMessage) started =
        news ? sbx_channel_receive(news, sbx_wait_for(NULL, 0), NULL) : NULL;
    if (started) {
        child->pid = (pid_t)sbx_message_get_number(started, SBX_KEY_PID);
        child->pidfd = sbx_channel_take_fd(news, 0);
    }
}

void sbx_child_free(SbxChild *child)
{
    take_news(child);
    if (child->pidfd >= 0) {
        if (poll(&(struct pollfd){child->pidfd, POLLIN, 0}, 1, 0) == 0)
            kill(-child->pid, SIGKILL);
        sbx_wait_fd(sbx_wait_for(NULL, REAP_TIMEOUT_MS), child->pidfd, POLLIN, NULL);
        siginfo_t info;
        waitid(P_PIDFD, (id_t)child->pidfd, &info, WEXITED | WNOHANG);
    }
    sbx_fd_close(&child->pidfd);
    g_free(child);
}

void sbx_child_release(SbxChild *child)
{
    struct sigaction action;
    take_news(child);
    if (sigaction(SIGCHLD, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        sbx_fd_close(&child->pidfd);
    sbx_child_free(child);
}

static void emit_lines(GString *pending, SbxLineFunc on_line, void *data)
{
    for (char *end; (end = memchr(pending->str, '\n', pending->len));) {
        *end = '\0';
        if (on_line)
            on_line(pending->str, data);
        g_string_erase(pending, 0, end - pending->str + 1);
    }
    g_string_truncate(pending, MIN(pending->len, LINE_MAX_BYTES));
}

static gboolean read_to_end(int fd, SbxLog *log, SbxLineFunc on_line, void *data, SbxWait wait,
                            GError **error)
{
    g_autoptr(GString) pending = g_string_new(NULL);
    while (sbx_wait_fd(wait, fd, POLLIN, error)) {
        char buffer[4096];
        ssize_t count = read(fd, buffer, sizeof buffer);
        if (count == 0 || (count < 0 && !sbx_errno_is_transient()))
            return TRUE;
        sbx_log_append(log, buffer, (gsize)MAX(count, 0));
        g_string_append_len(pending, buffer, MAX(count, 0));
        emit_lines(pending, on_line, data);
    }
    return FALSE;
}

/* The program that embeds us may ignore SIGCHLD or reap every child, and then wait() tells us
 * nothing. So a shell runs the tool and writes to a pipe if it succeeded. Returns the pipe. */
static int report_success_on_pipe(SbxLaunch *launch, GError **error)
{
    int read_end = -1;
    int write_end = -1;
    if (!sbx_fd_pipe(&read_end, &write_end, error))
        return -1;
    g_autoptr(GPtrArray) tool = g_steal_pointer(&launch->argv);
    launch->argv = sbx_strings_new();
    sbx_strings_add(launch->argv, "/bin/sh", "-c", NULL);
    sbx_strings_add_printf(launch->argv, REPORT_SUCCESS "%d",
                           sbx_launch_take_fd(launch, write_end));
    sbx_strings_add(launch->argv, "sh", NULL);
    sbx_strings_add_all(launch->argv, sbx_strv(tool));
    sbx_fd_set_nonblocking(read_end);
    return read_end;
}

const char *const *sbx_launch_get_command(const char *const *argv)
{
    gboolean is_wrapped = g_strv_length((char **)argv) > 4 && g_str_equal(argv[0], "/bin/sh") &&
                          g_str_equal(argv[1], "-c") && g_str_has_prefix(argv[2], REPORT_SUCCESS) &&
                          sbx_text_matches(argv[2] + strlen(REPORT_SUCCESS), "[0-9]+");
    return is_wrapped ? argv + 4 : argv;
}

gboolean sbx_launch_run(SbxLaunch *launch, const char *what, SbxLineFunc on_line, void *data,
                        SbxWait wait, GError **error)
{
    sbx_autofd int success = report_success_on_pipe(launch, error);
    sbx_autofd int output = success < 0 ? -1 : sbx_launch_capture(launch, error);
    g_autoptr(SbxChild) child = output < 0 ? NULL : sbx_launch_start(launch, error);
    g_autoptr(SbxLog) log = sbx_log_new(NULL);
    if (!child || !read_to_end(output, log, on_line, data, wait, error))
        return sbx_fail_prefix(error, "%s", what);
    char byte = 0;
    if (read(success, &byte, 1) == 1)
        return TRUE;
    gboolean full = strstr(sbx_log_get_tail(log), strerrordesc_np(ENOSPC)) != NULL;
    sbx_error_set(error, full ? SBX_ERROR_NO_SPACE : SBX_ERROR_FAILED, "%s%s", what,
                  full ? ": the host's disk is full" : "");
    sbx_error_add_log(error, "its last output", sbx_log_get_tail(log));
    return FALSE;
}

static void keep_line(const char *line, void *lines)
{
    sbx_strings_add(lines, line, NULL);
}

GPtrArray *sbx_launch_read_lines(SbxLaunch *launch, const char *what, SbxWait wait, GError **error)
{
    g_autoptr(GPtrArray) lines = sbx_strings_new();
    return sbx_launch_run(launch, what, keep_line, lines, wait, error) ? g_steal_pointer(&lines)
                                                                       : NULL;
}

GBytes *sbx_launch_read_output(SbxLaunch *launch, GBytes *input, SbxWait wait, GError **error)
{
    gsize size = 0;
    const void *bytes = input ? g_bytes_get_data(input, &size) : NULL;
    sbx_autofd int output = sbx_fd_from_data("", 0, error);
    int given = output < 0 ? -1 : sbx_fd_from_data(bytes, size, error);
    if (given < 0)
        return NULL;
    sbx_launch_take_stdio(launch, STDIN_FILENO, given);
    sbx_launch_take_stdio(launch, STDOUT_FILENO, fcntl(output, F_DUPFD_CLOEXEC, 0));
    g_autoptr(SbxChild) child = sbx_launch_start(launch, error);
    if (!child || (child->pidfd >= 0 && !sbx_wait_fd(wait, child->pidfd, POLLIN, error)))
        return NULL;
    char *text = sbx_file_read(sbx_fd_link(output).path, G_MAXINT32, &size, error);
    return text ? g_bytes_new_take(text, size) : NULL;
}

gboolean sbx_is_on_path(const char *program, const char *search_path)
{
    g_auto(GStrv) folders = g_strsplit(search_path, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *path = g_build_filename(*folder, program, NULL);
        if (access(path, X_OK) == 0)
            return TRUE;
    }
    return FALSE;
}
