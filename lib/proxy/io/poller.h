/* The proxy's sockets share one epoll descriptor, since GLib's loop pays for each of its own on
 * every turn. Events are edges: each tells of a change, once. */
#pragma once

#include <glib.h>
#include <sys/epoll.h>

typedef struct {
    void (*ready)(guint32 events, void *data);
    void *data;
} SbxPolled;

/* `polled` must stay in place until it is removed, which its own callback may do. */
gboolean sbx_poller_add(int fd, SbxPolled *polled);
void sbx_poller_remove(int fd, const SbxPolled *polled);

/* While requests come over a thousand a second, the thread stays awake between events, since
 * falling asleep and waking would be a large part of each one's time. */
void sbx_poller_note_request(void);
