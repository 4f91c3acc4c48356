#include "programs/init/docker.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/watch.h"
#include "ipc/socket.h"
#include "programs/init/spawn.h"

#define SOCKET "/run/docker.sock"
#define LOG "/var/log/dockerd.log"

enum {
    ACTIVATION_FD = 3,
    ANSWER_MS = 2000,
    /* dockerd gives containerd 15 s to start, which a busy host can miss until both are cached. */
    START_TRIES = 3,
};

static int listener = -1;
static SbxWatch *first_use;
static pid_t engine;
static char *engine_path;
static guint failures;

/* The engine is given the socket in the manner of systemd's activation. */
static pid_t spawn(int socket)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    (void)signal(SIGPIPE, SIG_DFL);
    sbx_scheduling_set_patient(FALSE);
    setsid();
    g_mkdir_with_parents("/var/log", 0755);
    int log = open(LOG, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    if (socket >= 0) {
        g_autofree char *own_pid = g_strdup_printf("%d", getpid());
        setenv("PATH", engine_path, TRUE);
        setenv("LISTEN_PID", own_pid, TRUE);
        setenv("LISTEN_FDS", "1", TRUE);
        fcntl(dup2(socket, ACTIVATION_FD), F_SETFD, 0);
    }
    close_range(ACTIVATION_FD + (socket >= 0), ~0U, 0);
    execlp("dockerd", "dockerd", socket >= 0 ? "--host=fd://" : NULL, NULL);
    g_printerr("cannot run dockerd: %s\n", strerrordesc_np(errno));
    _exit(127);
}

static void on_first_use(GIOCondition ready, void *unused)
{
    engine = spawn(listener);
    sbx_watch_set_events(first_use, engine > 0 ? 0 : G_IO_IN);
}

gboolean sbx_docker_await_use(const char *search_path, GError **error)
{
    engine_path = g_strdup(search_path);
    if ((listener = sbx_socket_listen(SOCKET, error)) < 0)
        return FALSE;
    chmod(SOCKET, 0666);
    first_use = sbx_watch_new(listener, G_IO_IN, on_first_use, NULL);
    return TRUE;
}

void sbx_docker_reaped(pid_t pid)
{
    if (pid != engine)
        return;
    gboolean is_awaited = poll(&(struct pollfd){listener, POLLIN, 0}, 1, 0) == 1;
    failures = is_awaited ? (failures + 1) % START_TRIES : 0;
    /* Those who wait would start it again and again. */
    sbx_fd_set_nonblocking(listener);
    for (int fd;
         is_awaited && failures == 0 && (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        close(fd);
    engine = 0;
    sbx_watch_set_events(first_use, G_IO_IN);
}

static gboolean answers(void)
{
    static const char ping[] = "GET /_ping HTTP/1.0\r\n\r\n";
    char status[16] = "";
    sbx_autofd int fd = sbx_socket_connect(SOCKET);
    return fd >= 0 && send(fd, ping, strlen(ping), MSG_NOSIGNAL) > 0 &&
           sbx_wait_fd(sbx_wait_for(NULL, ANSWER_MS), fd, POLLIN, NULL) &&
           read(fd, status, sizeof status - 1) > 0 && strstr(status, " 200");
}

gboolean sbx_docker_start(GError **error)
{
    pid_t pid = spawn(-1);
    for (guint tries = 0; !answers();) {
        gboolean has_ended = waitpid(pid, NULL, WNOHANG) != 0;
        if (has_ended && ++tries < START_TRIES) {
            pid = spawn(-1);
        } else if (has_ended) {
            g_autofree char *log = sbx_file_read(LOG, 1 << 20, NULL, NULL);
            g_printerr("%s", log ? log : "");
            return sbx_fail(error, SBX_ERROR_FAILED, "dockerd ended before it answered");
        }
        g_usleep(G_USEC_PER_SEC / 5);
    }
    return chmod(SOCKET, 0666) == 0 || sbx_fail_errno(error, "cannot open up " SOCKET);
}
