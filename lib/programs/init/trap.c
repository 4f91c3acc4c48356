#include "programs/init/trap.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    STACK_SIZE = 256 << 10
};

static int listener = -1;
static sem_t listener_is_set;
static SbxTrapFunc serve_call;

int sbx_thread_start(void *(*work)(void *), void *data)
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

void sbx_thread_read_file(pid_t thread, const char *name, char *text, gsize size)
{
    (void)snprintf(text, size, "/proc/%d/%s", thread, name);
    sbx_autofd int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, text, size - 1);
    text[MAX(length, 0)] = '\0';
}

void sbx_trap_answer(guint64 id, int error_number)
{
    struct seccomp_notif_resp response = {.id = id, .error = -error_number};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

void sbx_trap_pass(guint64 id)
{
    struct seccomp_notif_resp response = {.id = id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void *listen_for_calls(void *unused)
{
    sem_wait(&listener_is_set);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            serve_call(&call);
        else if (errno != EINTR && errno != ENOENT)
            _exit(1);
    }
}

/* The kernel allows one listener, so no later filter can answer in its place. Before Linux 5.19, a
 * signal can make a caller repeat a call that has been made for it. */
int sbx_trap_install(struct sock_fprog filter)
{
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                      flags | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &filter);
    if (fd < 0 && errno == EINVAL)
        fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &filter);
    return (int)fd;
}

gboolean sbx_trap_start(struct sock_fprog filter, SbxTrapFunc serve)
{
    serve_call = serve;
    sem_init(&listener_is_set, 0, 0);
    if ((errno = sbx_thread_start(listen_for_calls, NULL)) != 0)
        return FALSE;
    listener = sbx_trap_install(filter);
    return listener >= 0 && sem_post(&listener_is_set) == 0;
}
