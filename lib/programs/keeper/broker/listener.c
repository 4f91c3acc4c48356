/* The seccomp listener, on which calls arrive and are answered. */
#include <pthread.h>
#include <sys/ioctl.h>

#include "base/fd.h"
#include "programs/keeper/broker/calls.h"

/* These of Linux 6.6 are newer than Debian 12's headers. */
#define SET_FLAGS SECCOMP_IOW(4, __u64)
#define SYNC_WAKE_UP 1UL

enum {
    THREADS_MAX = 1024,
    STACK_SIZE = 256 << 10,
};

static int listener = -1;
static gint threads;

void sbx_calls_listen(int fd)
{
    listener = fd;
    /* The caller and the broker then take turns on one CPU, which is several times quicker. */
    ioctl(listener, SET_FLAGS, SYNC_WAKE_UP);
}

gboolean sbx_calls_receive(struct seccomp_notif *notice)
{
    *notice = (struct seccomp_notif){0};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, notice) == 0;
}

void sbx_call_answer(guint64 id, int result)
{
    struct seccomp_notif_resp response = {
        .id = id,
        .error = -MAX(result, 0),
        .flags = result == SBX_LEAVE_TO_KERNEL ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0};
    if (result != SBX_ANSWERED)
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

int sbx_call_answer_with(guint64 id, int fd, gboolean closes_on_exec)
{
    struct seccomp_notif_addfd request = {id, SECCOMP_ADDFD_FLAG_SEND, (guint32)fd, 0,
                                          closes_on_exec ? O_CLOEXEC : 0};
    return fd < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &request) < 0 ? errno
                                                                              : SBX_ANSWERED;
}

gboolean sbx_call_is_waiting(const SbxCall *call)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

typedef struct {
    void (*work)(void *data);
    void *data;
} Job;

static void *run_job(void *data)
{
    g_autofree Job *job = data;
    job->work(job->data);
    g_atomic_int_add(&threads, -1);
    return NULL;
}

gboolean sbx_call_run_in_thread(void (*work)(void *data), void *data)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    Job *job = g_memdup2(&(Job){work, data}, sizeof(Job));
    gboolean has_started = g_atomic_int_add(&threads, 1) < THREADS_MAX &&
                           pthread_create(&thread, &attributes, run_job, job) == 0;
    pthread_attr_destroy(&attributes);
    if (!has_started) {
        g_atomic_int_add(&threads, -1);
        g_free(job);
    }
    return has_started;
}
