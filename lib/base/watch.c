#include "base/watch.h"

#include <sys/socket.h>

#include "base/fd.h"

enum {
    ACCEPT_REST_MS = 100
};

struct SbxWatch {
    GSource source;
    int fd;
    GIOCondition events;
    void *tag;
    SbxWatchFunc callback;
    void *data;
};

static gboolean dispatch(GSource *source, GSourceFunc unused, void *unused_data)
{
    SbxWatch *watch = (SbxWatch *)source;
    GIOCondition ready = watch->tag ? g_source_query_unix_fd(source, watch->tag) : 0;
    if (ready)
        watch->callback(ready, watch->data);
    return G_SOURCE_CONTINUE;
}

SbxWatch *sbx_watch_new(int fd, GIOCondition events, SbxWatchFunc callback, void *data)
{
    static GSourceFuncs functions = {.dispatch = dispatch};
    SbxWatch *watch = (SbxWatch *)g_source_new(&functions, sizeof(SbxWatch));
    watch->fd = fd;
    watch->callback = callback;
    watch->data = data;
    sbx_watch_set_events(watch, events);
    g_source_attach(&watch->source, NULL);
    return watch;
}

void sbx_watch_set_events(SbxWatch *watch, GIOCondition events)
{
    if (events == watch->events)
        return;
    watch->events = events;
    if (!events)
        g_source_remove_unix_fd(&watch->source, g_steal_pointer(&watch->tag));
    else if (watch->tag)
        g_source_modify_unix_fd(&watch->source, watch->tag, events);
    else
        watch->tag = g_source_add_unix_fd(&watch->source, watch->fd, events);
}

void sbx_watch_clear(SbxWatch **watch)
{
    GSource *source = (GSource *)g_steal_pointer(watch);
    if (source) {
        g_source_destroy(source);
        g_source_unref(source);
    }
}

struct SbxListener {
    int fd;
    SbxWatch *watch;
    guint rest_timer;
    SbxAcceptFunc callback;
    void *data;
};

static void resume_accepting(void *data)
{
    SbxListener *listener = data;
    listener->rest_timer = 0;
    sbx_watch_set_events(listener->watch, G_IO_IN);
}

static void accept_one(GIOCondition ready, void *data)
{
    SbxListener *listener = data;
    int connection = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection >= 0) {
        listener->callback(connection, listener->data);
    } else if (!sbx_errno_is_transient() && errno != ECONNABORTED) {
        sbx_watch_set_events(listener->watch, 0);
        listener->rest_timer = g_timeout_add_once(ACCEPT_REST_MS, resume_accepting, listener);
    }
}

SbxListener *sbx_listener_new(int fd, SbxAcceptFunc callback, void *data)
{
    SbxListener *listener = g_new(SbxListener, 1);
    *listener = (SbxListener){.fd = fd, .callback = callback, .data = data};
    listener->watch = sbx_watch_new(fd, G_IO_IN, accept_one, listener);
    return listener;
}

void sbx_listener_clear(SbxListener **pointer)
{
    g_autofree SbxListener *listener = g_steal_pointer(pointer);
    if (!listener)
        return;
    sbx_timer_clear(&listener->rest_timer);
    sbx_watch_clear(&listener->watch);
    sbx_fd_close(&listener->fd);
}
