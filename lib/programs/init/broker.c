/* broker.h tells how the broker works. The main thread forks while the broker's threads run, so
 * they use no lock of GLib's. */
#include "programs/init/broker.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <semaphore.h>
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

/* This ioctl opens the file that a socket is bound to. We define it because linux/un.h clashes with
 * sys/un.h. */
#define OPEN_SOCKET_FILE 0x89E0

enum {
    OWN_SOCKETS_MAX = 512,
    WAITING_MAX = 1024,
    STACK_SIZE = 128 << 10,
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
static int listener = -1;
static int refusals = -1;
static sem_t listener_is_set;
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

static void answer(guint64 id, int error_number, guint32 flags)
{
    struct seccomp_notif_resp response = {.id = id, .error = -error_number, .flags = flags};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static pid_t find_process(pid_t thread)
{
    char text[512] = "";
    (void)snprintf(text, sizeof text, "/proc/%d/status", thread);
    sbx_autofd int fd = open(text, O_RDONLY | O_CLOEXEC);
    memset(text, 0, sizeof text);
    const char *line = read(fd, text, sizeof text - 1) > 0 ? strstr(text, "\nTgid:") : NULL;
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
            answer(call->id, ENOBUFS, 0);
            return;
        }
        own[own_count].device = file.st_dev;
        own[own_count].inode = file.st_ino;
        own[own_count++].fd = g_steal_fd(&bound);
    }
    sbx_fd_close(&socket);
    answer(call->id, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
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
    answer(attempt->id, error_number, 0);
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

static int start_thread(void *(*work)(void *), void *data)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int failure = pthread_create(&thread, &attributes, work, data);
    pthread_attr_destroy(&attributes);
    return failure;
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
    return failure || ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0 ? failure
                                                                                    : ESRCH;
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
    if (g_atomic_int_add(&waiting, 1) >= WAITING_MAX || start_thread(connect_in_thread, attempt)) {
        g_atomic_int_add(&waiting, -1);
        finish(attempt, EAGAIN);
    }
}

static void *serve(void *unused)
{
    sem_wait(&listener_is_set);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            (call.data.nr == SYS_connect ? serve_connect : serve_listen)(&call);
        else if (errno != EINTR && errno != ENOENT)
            _exit(1);
    }
}

/* The jail's own filter has already ended any call through another ABI. */
static int install_filter(void)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_connect, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_listen, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {G_N_ELEMENTS(code), code};
    /* The kernel allows one listener, so no later filter can answer in our place. Before Linux
     * 5.19, a signal can make a caller repeat a call that we have made. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return (int)fd;
}

int sbx_broker_start(char **allowed, GError **error)
{
    int pair[2];
    allowed_paths = allowed;
    sem_init(&listener_is_set, 0, 0);
    /* The thread comes first, so that it stays outside the filter. */
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0 ||
        (errno = start_thread(serve, NULL)) != 0 || (listener = install_filter()) < 0 ||
        !drop_capabilities() || prctl(PR_SET_DUMPABLE, 0) < 0) {
        sbx_error_set_errno(error, "cannot shut the host's sockets off");
        return -1;
    }
    refusals = pair[1];
    sem_post(&listener_is_set);
    return pair[0];
}
