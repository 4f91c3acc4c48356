#include "proxy/io/poller.h"

#include <sched.h>

#include "base/watch.h"

enum {
    EVENTS_MAX = 64,
    BURST_GAP_US = 1000,
    /* After this long, the main loop has its turn. */
    STAY_US = 1000,
};

static int epoll = -1;
static struct epoll_event events[EVENTS_MAX];
static int count;
static gint64 awake_until;
static guint return_timer;

/* Says whether anything came. */
static gboolean serve(void)
{
    count = epoll_wait(epoll, events, EVENTS_MAX, 0);
    for (int i = 0; i < count; i++) {
        const SbxPolled *polled = events[i].data.ptr;
        if (polled)
            polled->ready(events[i].events, polled->data);
    }
    gboolean served = count > 0;
    count = 0;
    return served;
}

static void serve_while_awake(void *unused)
{
    sbx_timer_clear(&return_timer);
    gint64 turn_ends = g_get_monotonic_time() + STAY_US;
    serve();
    while (g_get_monotonic_time() < MIN(awake_until, turn_ends))
        if (!serve())
            sched_yield();
    if (awake_until > turn_ends)
        return_timer = g_timeout_add_once(0, serve_while_awake, NULL);
}

static void on_ready(GIOCondition ready, void *unused)
{
    serve_while_awake(NULL);
}

void sbx_poller_note_request(void)
{
    static gint64 last;
    gint64 now = g_get_monotonic_time();
    awake_until = now - last < BURST_GAP_US ? now + BURST_GAP_US : 0;
    last = now;
}

gboolean sbx_poller_add(int fd, SbxPolled *polled)
{
    if (epoll < 0 && (epoll = epoll_create1(EPOLL_CLOEXEC)) >= 0)
        sbx_watch_new(epoll, G_IO_IN, on_ready, NULL);
    struct epoll_event wanted = {EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, {polled}};
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &wanted) == 0;
}

void sbx_poller_remove(int fd, const SbxPolled *polled)
{
    epoll_ctl(epoll, EPOLL_CTL_DEL, fd, NULL);
    for (int i = 0; i < count; i++)
        if (events[i].data.ptr == polled)
            events[i].data.ptr = NULL;
}
