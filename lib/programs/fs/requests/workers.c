#include "programs/fs/requests/workers.h"

#include <poll.h>
#include <signal.h>

#include "base/fd.h"
#include "programs/fs/cache/tasks.h"

enum {
    JOBS_MAX = 256,
    STACK_SIZE = 128 << 10,
    /* virtio-fs does not tell of signals, so init looks at each caller this often. */
    CHECK_US = 100000,
    STOP_RETRY_MS = 1,
};

static GQueue jobs = G_QUEUE_INIT;
static int ended[2]; /* a pipe of pointers to jobs */
static gint64 checked_at;

static void ignore_signal(int number)
{
}

int sbx_fs_workers_open(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    return pipe2(ended, O_CLOEXEC | O_NONBLOCK) == 0 ? ended[0] : -1;
}

static void *run(void *data)
{
    SbxFsJob *job = data;
    job->error_number = job->work(job) < 0 ? errno : 0;
    /* The pipe has room for all jobs at once. */
    sbx_fd_write_all(ended[1], &data, sizeof data);
    return NULL;
}

gboolean sbx_fs_workers_start(const SbxFsJob *job, const SbxFsCall *call)
{
    sbx_autofd int fd = jobs.length < JOBS_MAX ? fcntl(job->fd, F_DUPFD_CLOEXEC, 0) : -1;
    SbxFsCall *kept = fd < 0 ? NULL : sbx_fs_call_keep(call);
    if (!kept)
        return FALSE;
    SbxFsJob *copy = g_memdup2(job, sizeof *job);
    copy->fd = g_steal_fd(&fd);
    copy->call = kept;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int failure = pthread_create(&copy->thread, &attributes, run, copy);
    pthread_attr_destroy(&attributes);
    if (!failure) {
        g_queue_push_tail(&jobs, copy);
        return TRUE;
    }
    sbx_fs_call_drop(kept);
    close(copy->fd);
    g_free(copy);
    return FALSE;
}

void sbx_fs_workers_collect(void)
{
    for (void *data = NULL; read(ended[0], &data, sizeof data) == sizeof data;) {
        SbxFsJob *job = data;
        pthread_join(job->thread, NULL);
        g_queue_remove(&jobs, job);
        close(job->fd);
        job->finish(job);
        g_free(job);
    }
}

/* A signal that comes just before the system call is lost, and the next check sends another. */
static void interrupt(guint64 caller)
{
    for (const GList *link = jobs.head; link; link = link->next) {
        const SbxFsJob *job = link->data;
        if (job->is_interruptible && job->call->thread == caller)
            pthread_kill(job->thread, SIGUSR1);
    }
}

gint64 sbx_fs_workers_check_callers(gint64 now)
{
    gboolean is_due = now >= checked_at + CHECK_US;
    gboolean has_any = FALSE;
    for (const GList *link = jobs.head; link; link = link->next) {
        const SbxFsJob *job = link->data;
        has_any |= job->is_interruptible;
        if (job->is_interruptible && is_due && !sbx_fs_is_init_behind())
            sbx_fs_ask_init(&(SbxFsTask){SBX_TASK_IS_INTERRUPTED, .node = job->call->thread,
                                         .on_yes = interrupt});
    }
    if (is_due)
        checked_at = now;
    return has_any ? checked_at + CHECK_US : G_MAXINT64;
}

void sbx_fs_workers_stop(void)
{
    while (jobs.head) {
        for (const GList *link = jobs.head; link; link = link->next)
            pthread_kill(((SbxFsJob *)link->data)->thread, SIGUSR1);
        poll(&(struct pollfd){ended[0], POLLIN, 0}, 1, STOP_RETRY_MS);
        sbx_fs_workers_collect();
    }
}
