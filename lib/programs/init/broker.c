/* broker.h tells how the broker works. */
#include "programs/init/broker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "programs/init/trap.h"

/* This ioctl opens the file that a socket is bound to. We define it because linux/un.h clashes with
 * sys/un.h. */
#define OPEN_SOCKET_FILE 0x89E0

enum {
    OWN_SOCKETS_MAX = 512,
    WAITING_MAX = 1024,
};

typedef struct {
    guint64 id;
    int socket;
    int target; /* the socket file that the address names, or -1 */
    socklen_t size;
    union {
        struct sockaddr generic;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address;
} Attempt;

static char **allowed_paths;
static int refusals = -1;
static gint waiting;

/* The files of the sockets that listen inside. Each is kept open, so that no other gets its inode.
 */
static struct {
    int fd;
    dev_t device;
    ino_t inode;
} own[OWN_SOCKETS_MAX];
static guint own_count;

static gboolean drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capset, &header, none) == 0;
}

static pid_t find_process(pid_t thread)
{
    char text[512];
    sbx_thread_read_file(thread, "status", text, sizeof text);
    const char *line = strstr(text, "\nTgid:");
    return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : thread;
}

/* Our copy of the call's first argument. */
static int borrow_socket(const struct seccomp_notif *call)
{
    sbx_autofd int process = (int)syscall(SYS_pidfd_open, call->pid, 0);
    if (process < 0)
        process = (int)syscall(SYS_pidfd_open, find_process((pid_t)call->pid), 0);
    return (int)syscall(SYS_pidfd_getfd, process, (int)call->data.args[0], 0);
}

static gboolean is_own(const struct stat *file)
{
    for (guint i = 0; i < own_count; i++)
        if (own[i].device == file->st_dev && own[i].inode == file->st_ino)
            return TRUE;
    return FALSE;
}

static void forget_removed(void)
{
    struct stat file;
    for (guint i = own_count; i-- > 0;) {
        if (fstat(own[i].fd, &file) == 0 && file.st_nlink > 0)
            continue;
        close(own[i].fd);
        own[i] = own[--own_count];
    }
}

/* A listen() may go through, since whichever socket it then reaches, it only listens. */
static void serve_listen(const struct seccomp_notif *call)
{
    sbx_autofd int socket = borrow_socket(call);
    int domain = 0;
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    sbx_autofd int bound = domain == AF_UNIX ? ioctl(socket, OPEN_SOCKET_FILE) : -1;
    struct stat file;
    if (bound >= 0 && fstat(bound, &file) == 0 && !is_own(&file)) {
        forget_removed();
        if (own_count == OWN_SOCKETS_MAX) {
            sbx_trap_answer(call->id, ENOBUFS);
            return;
        }
        own[own_count].device = file.st_dev;
        own[own_count].inode = file.st_ino;
        own[own_count++].fd = g_steal_fd(&bound);
    }
    sbx_fd_close(&socket);
    sbx_trap_pass(call->id);
}

static int open_as_caller(pid_t caller, const char *path)
{
    static const char *const selves[] = {"/proc/self/", "/proc/thread-self/"};
    char whole[256];
    if (*path != '/')
        (void)snprintf(whole, sizeof whole, "/proc/%d/cwd/%s", caller, path);
    else
        g_strlcpy(whole, path, sizeof whole);
    for (gsize i = 0; i < G_N_ELEMENTS(selves); i++)
        if (strncmp(path, selves[i], strlen(selves[i])) == 0)
            (void)snprintf(whole, sizeof whole, "/proc/%d/%s", caller, path + strlen(selves[i]));
    return open(whole, O_PATH | O_CLOEXEC);
}

/* Judges the file that the address leads to, and points the address at that very file. Returns 0 or
 * an errno value. */
static int vet_path(pid_t caller, Attempt *attempt)
{
    struct sockaddr_un *address = &attempt->address.local;
    struct stat file;
    if (attempt->size > sizeof *address)
        return EINVAL;
    attempt->target = open_as_caller(caller, address->sun_path);
    if (attempt->target < 0 || fstat(attempt->target, &file) < 0)
        return errno;
    if (!S_ISSOCK(file.st_mode))
        return ECONNREFUSED;
    (void)snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d",
                   attempt->target);
    attempt->size = sizeof *address;
    if (is_own(&file))
        return 0;
    char path[PATH_MAX] = "";
    if (readlink(address->sun_path, path, sizeof path - 1) <= 0)
        return EACCES;
    for (char **allowed = allowed_paths; *allowed; allowed++)
        if (sbx_path_is_within(path, *allowed))
            return 0;
    send(refusals, path, strlen(path), MSG_DONTWAIT | MSG_NOSIGNAL);
    /* As for a socket that nobody listens on, which is what one left by an earlier run is. */
    return ECONNREFUSED;
}

static void finish(Attempt *attempt, int error_number)
{
    sbx_fd_close(&attempt->socket);
    sbx_fd_close(&attempt->target);
    sbx_trap_answer(attempt->id, error_number);
    free(attempt);
}

static void *connect_in_thread(void *data)
{
    Attempt *attempt = data;
    gboolean done = drop_capabilities() &&
                    connect(attempt->socket, &attempt->address.generic, attempt->size) == 0;
    finish(attempt, done ? 0 : errno);
    g_atomic_int_add(&waiting, -1);
    return NULL;
}

static int read_attempt(const struct seccomp_notif *call, Attempt *attempt)
{
    attempt->socket = borrow_socket(call);
    if (attempt->socket < 0)
        return errno;
    attempt->size = (socklen_t)call->data.args[2];
    if (attempt->size > sizeof attempt->address)
        return EINVAL;
    struct iovec ours = {&attempt->address, attempt->size};
    struct iovec theirs = {(void *)call->data.args[1], attempt->size};
    if (process_vm_readv((pid_t)call->pid, &ours, 1, &theirs, 1, 0) != (ssize_t)attempt->size)
        return EFAULT;
    /* An abstract name belongs to the network namespace, and so to the sandbox. */
    gboolean has_path =
        attempt->address.generic.sa_family == AF_UNIX && attempt->address.local.sun_path[0];
    int failure = has_path ? vet_path((pid_t)call->pid, attempt) : 0;
    /* Otherwise the pid may have been another process's. */
    return failure || sbx_trap_is_waiting(call->id) ? failure : ESRCH;
}

static void serve_connect(const struct seccomp_notif *call)
{
    Attempt *attempt = g_new0(Attempt, 1);
    attempt->id = call->id;
    attempt->target = -1;
    int failure = read_attempt(call, attempt);
    if (failure) {
        finish(attempt, failure);
        return;
    }
    /* It may block, and is made without our capabilities. */
    if (g_atomic_int_add(&waiting, 1) >= WAITING_MAX ||
        sbx_thread_start(connect_in_thread, attempt)) {
        g_atomic_int_add(&waiting, -1);
        finish(attempt, EAGAIN);
    }
}

static void serve(const struct seccomp_notif *call)
{
    (call->data.nr == SYS_connect ? serve_connect : serve_listen)(call);
}

/* The jail's own filter has already ended any call through another ABI. */
static gboolean trap_calls(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return sbx_trap_start((struct sock_fprog){G_N_ELEMENTS(code), code}, serve);
}

int sbx_broker_start(char **allowed, GError **error)
{
    int pair[2];
    allowed_paths = allowed;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 ||
        !trap_calls() || !drop_capabilities() || prctl(PR_SET_DUMPABLE, 0) < 0) {
        sbx_error_set_errno(error, "cannot shut the host's sockets off");
        return -1;
    }
    refusals = pair[1];
    return pair[0];
}
