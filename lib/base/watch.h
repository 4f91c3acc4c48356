/* Descriptors and timers in the default main context. For our own programs, not the library. */
#pragma once

#include <glib.h>

typedef struct SbxWatch SbxWatch;
typedef void (*SbxWatchFunc)(GIOCondition ready, void *data);

/* Does not own `fd`. The callback may free the watch. */
SbxWatch *sbx_watch_new(int fd, GIOCondition events, SbxWatchFunc callback, void *data);

/* With no events, even a hang-up goes unreported, so a paused watch cannot spin. */
void sbx_watch_set_events(SbxWatch *watch, GIOCondition events);

void sbx_watch_clear(SbxWatch **watch);

static inline void sbx_timer_clear(guint *timer)
{
    g_clear_handle_id(timer, g_source_remove);
}

/* Accepts connections on a listening socket, and rests while descriptors run short. */
typedef struct SbxListener SbxListener;
typedef void (*SbxAcceptFunc)(int connection, void *data);

/* Takes `fd`. The callback takes the non-blocking connection, and may free the listener. */
SbxListener *sbx_listener_new(int fd, SbxAcceptFunc callback, void *data);
void sbx_listener_clear(SbxListener **listener);
