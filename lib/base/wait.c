#include "base/wait.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"

enum {
    POLL_MAX = 8,
    RETRY_MS = 10,
    BRIEF_US = 250,
};

struct SbxCancel {
    int fd;
    atomic_bool triggered;
    _Atomic gint64 deadline;
};

static gint64 deadline_after(guint64 ms)
{
    return ms > G_MAXINT64 / 2000 ? G_MAXINT64 : g_get_monotonic_time() + (gint64)ms * 1000;
}

SbxCancel *sbx_cancel_new(SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        sbx_error_set_errno(error, "cannot make a cancel handle");
        return NULL;
    }
    SbxCancel *cancel = g_new0(SbxCancel, 1);
    cancel->fd = fd;
    cancel->deadline = G_MAXINT64;
    return cancel;
}

void sbx_cancel_trigger(SbxCancel *cancel)
{
    int saved = errno;
    cancel->triggered = true;
    eventfd_write(cancel->fd, 1);
    errno = saved;
}

void sbx_cancel_set_timeout_ms(SbxCancel *cancel, uint64_t timeout_ms)
{
    cancel->deadline = deadline_after(timeout_ms);
}

void sbx_cancel_free(SbxCancel *cancel)
{
    if (cancel)
        close(cancel->fd);
    g_free(cancel);
}

SbxWait sbx_wait_for(SbxCancel *cancel, guint64 limit_ms)
{
    gint64 own = deadline_after(limit_ms);
    gint64 callers = cancel ? cancel->deadline : G_MAXINT64;
    return (SbxWait){cancel, MIN(own, callers)};
}

SbxWait sbx_wait_unlimited(SbxCancel *cancel)
{
    return sbx_wait_for(cancel, G_MAXUINT64);
}

gboolean sbx_wait_check(SbxWait wait, GError **error)
{
    if (wait.cancel && wait.cancel->triggered)
        return sbx_fail(error, SBX_ERROR_CANCELLED, "cancelled");
    if (g_get_monotonic_time() >= wait.deadline)
        return sbx_fail(error, SBX_ERROR_TIMEOUT, "timed out");
    return TRUE;
}

/* Returns how many of `fds` are ready, or -1. */
static int poll_once(SbxWait wait, struct pollfd *fds, guint count, int most_ms, GError **error)
{
    g_assert(count <= POLL_MAX);
    if (!sbx_wait_check(wait, error))
        return -1;
    struct pollfd all[POLL_MAX + 1] = {{wait.cancel ? wait.cancel->fd : -1, POLLIN, 0}};
    for (guint i = 0; i < count; i++)
        all[i + 1] = (struct pollfd){fds[i].fd, fds[i].events, 0};
    gint64 left_ms = (wait.deadline - g_get_monotonic_time()) / 1000 + 1;
    if (poll(all, count + 1, (int)CLAMP(left_ms, 0, most_ms)) < 0 && errno != EINTR) {
        sbx_error_set_errno(error, "poll");
        return -1;
    }
    int ready = 0;
    for (guint i = 0; i < count; i++) {
        fds[i].revents = all[i + 1].revents;
        ready += fds[i].revents != 0;
    }
    return ready;
}

gboolean sbx_wait_poll(SbxWait wait, struct pollfd *fds, guint count, GError **error)
{
    int ready = 0;
    while (ready == 0)
        ready = poll_once(wait, fds, count, G_MAXINT, error);
    return ready > 0;
}

gboolean sbx_wait_fd(SbxWait wait, int fd, short events, GError **error)
{
    return sbx_wait_poll(wait, &(struct pollfd){fd, events, 0}, 1, error);
}

gboolean sbx_wait_retry(SbxWait wait, GError **error)
{
    return poll_once(wait, NULL, 0, RETRY_MS, error) == 0;
}

gboolean sbx_wait_briefly(SbxWait wait, GError **error)
{
    g_usleep(BRIEF_US);
    return sbx_wait_check(wait, error);
}
