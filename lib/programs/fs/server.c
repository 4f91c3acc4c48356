#include "programs/fs/server.h"

#include <sched.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "ipc/channel.h"
#include "programs/fs/cache/events.h"
#include "programs/fs/cache/revalidation.h"
#include "programs/fs/cache/tasks.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/control.h"
#include "programs/fs/requests/dispatch.h"
#include "programs/fs/requests/keeper.h"
#include "programs/fs/requests/workers.h"
#include "programs/fs/tree/reach.h"
#include "programs/fs/virtio/vhost.h"

enum {
    /* Requests come in runs, and waking up takes longer than serving one. So after a request the
     * server stays awake for a while, which grows as long as that pays. */
    AWAKE_MIN_US = 50,
    AWAKE_MAX_US = 2000,
    /* While it is awake, it looks at its other descriptors this often. */
    GLANCE_US = 200,
    FORGETS_PER_STEP = 256,
    FORGETS_PER_INTERRUPT = 64,
    ANSWER_TIMEOUT_MS = 10000,
};

enum {
    QEMU,
    SUPERVISOR,
    EVENTS,
    WORKERS,
    KICKS,
    WATCHED = KICKS + SBX_FS_RINGS,
};

static int ended_jobs = -1;

gboolean sbx_fs_server_open(GError **error)
{
    umask(0);
    if (sbx_fs_watches_open() < 0)
        g_printerr("sbx-fs: cannot use inotify, so the guest caches nothing: %s\n",
                   g_strerror(errno));
    sbx_fs_nodes_open();
    ended_jobs = sbx_fs_workers_open();
    return ended_jobs >= 0 || sbx_fail_errno(error, "cannot make a pipe");
}

gint64 sbx_fs_server_step(void)
{
    SbxFsRing *forgets = &sbx_fs_rings[SBX_FS_RING_FORGETS];
    gboolean has_served = sbx_fs_dispatch(&sbx_fs_rings[SBX_FS_RING_REQUESTS]);
    for (guint i = 0; i < FORGETS_PER_STEP && sbx_fs_dispatch(forgets); i++)
        has_served = TRUE;
    gint64 waiting_due_at = sbx_fs_dispatch_waiting();
    if (forgets->unannounced >= FORGETS_PER_INTERRUPT)
        sbx_fs_ring_announce(forgets);
    sbx_fs_events_recover();
    gint64 now = g_get_monotonic_time();
    gint64 pass_due_at = sbx_fs_revalidation_advance(now, has_served);
    gint64 holds_due_at = sbx_fs_holds_trim(now);
    sbx_fs_nodes_sweep();
    gint64 callers_due_at = sbx_fs_workers_check_callers(now);
    gint64 tasks_due_at = sbx_fs_tasks_advance(now);
    gint64 keeper_due_at = sbx_fs_keeper_advance(now);
    tasks_due_at = MIN(MIN(tasks_due_at, keeper_due_at), waiting_due_at);
    return has_served ? 0 : MIN(MIN(pass_due_at, holds_due_at), MIN(callers_due_at, tasks_due_at));
}

static gboolean serve_supervisor(SbxChannel *channel)
{
    g_autoptr(SbxMessage) message = NULL;
    g_autoptr(GError) error = NULL;
    SbxReadResult result = sbx_channel_read_message(channel, &message, NULL);
    if (result != SBX_READ_DONE)
        return result == SBX_READ_PENDING;
    int fds[] = {sbx_channel_take_fd(channel, 0), sbx_channel_take_fd(channel, 1)};
    g_autoptr(SbxMessage) answer = sbx_fs_control_serve(message, fds, &error)
                                       ? sbx_message_new(SBX_MSG_DONE)
                                       : sbx_message_new_error(error);
    sbx_fd_close(&fds[0]);
    sbx_fd_close(&fds[1]);
    return sbx_channel_send(channel, answer, NULL, 0, sbx_wait_for(NULL, ANSWER_TIMEOUT_MS), NULL);
}

/* Returns FALSE if a request came before the guest could know that it has to kick. */
static gboolean want_kicks(gboolean wanted)
{
    gboolean is_idle = TRUE;
    for (guint i = 0; i < SBX_FS_RINGS; i++) {
        sbx_fs_ring_want_kicks(&sbx_fs_rings[i], wanted);
        is_idle &= !sbx_fs_ring_has_work(&sbx_fs_rings[i]);
    }
    return is_idle;
}

static void look(struct pollfd *watched, gint64 timeout_us)
{
    for (guint i = 0; i < SBX_FS_RINGS; i++)
        watched[KICKS + i] = (struct pollfd){sbx_fs_rings[i].kick, POLLIN, 0};
    if (timeout_us > 0) {
        sbx_fs_ring_announce(&sbx_fs_rings[SBX_FS_RING_FORGETS]);
        timeout_us = want_kicks(TRUE) ? timeout_us : 0;
    }
    struct timespec timeout = {timeout_us / G_USEC_PER_SEC, timeout_us % G_USEC_PER_SEC * 1000};
    if (ppoll(watched, WATCHED, &timeout, NULL) < 0)
        for (guint i = 0; i < WATCHED; i++)
            watched[i].revents = 0;
    want_kicks(FALSE);
    eventfd_t kicks = 0;
    for (guint i = 0; i < SBX_FS_RINGS; i++)
        if (watched[KICKS + i].revents && eventfd_read(sbx_fs_rings[i].kick, &kicks) < 0 &&
            !sbx_errno_is_transient())
            sbx_fd_close(&sbx_fs_rings[i].kick);
    if (watched[EVENTS].revents)
        sbx_fs_events_drain();
    if (watched[WORKERS].revents)
        sbx_fs_workers_collect();
}

static gint64 adapt(gint64 awake_us, gint64 pause_us)
{
    if (pause_us > AWAKE_MAX_US)
        return MAX(awake_us / 2, AWAKE_MIN_US);
    return pause_us > awake_us ? MIN(awake_us * 2, AWAKE_MAX_US) : awake_us;
}

gboolean sbx_fs_server_run(int listener, int supervisor, GError **error)
{
    g_autoptr(SbxChannel) channel = sbx_channel_new(supervisor, SBX_FRAME_MAX);
    struct pollfd watched[WATCHED] = {[QEMU] = {listener, POLLIN, 0},
                                      [SUPERVISOR] = {supervisor, POLLIN, 0},
                                      [EVENTS] = {sbx_fs_watches_get_fd(), POLLIN, 0},
                                      [WORKERS] = {ended_jobs, POLLIN, 0}};
    gint64 awake_us = AWAKE_MIN_US;
    gint64 served_at = 0;
    gint64 looked_at = 0;
    for (;;) {
        gint64 due_at = sbx_fs_server_step();
        gint64 now = g_get_monotonic_time();
        if (due_at == 0) {
            awake_us = adapt(awake_us, now - served_at);
            served_at = now;
        }
        gboolean is_awake = now - served_at < awake_us;
        if (is_awake && now - looked_at < GLANCE_US) {
            sched_yield();
            continue;
        }
        look(watched, is_awake ? 0 : MAX(due_at - now, 0));
        looked_at = g_get_monotonic_time();
        if (watched[SUPERVISOR].revents && !serve_supervisor(channel))
            return TRUE;
        if (watched[QEMU].revents && listener >= 0) {
            watched[QEMU].fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
            sbx_fd_close(&listener);
            if (watched[QEMU].fd < 0)
                return sbx_fail_errno(error, "cannot accept QEMU's connection");
        } else if (watched[QEMU].revents && !sbx_fs_vhost_serve(watched[QEMU].fd, error)) {
            return !*error;
        }
    }
}
