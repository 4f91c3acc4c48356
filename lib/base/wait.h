/* Every blocking step polls through here, so each can be cancelled and has a deadline. */
#pragma once

#include <glib.h>
#include <poll.h>
#include <sandbox/cancel.h>

typedef struct {
    SbxCancel *cancel; /* may be NULL */
    gint64 deadline;   /* monotonic microseconds */
} SbxWait;

/* Ends after `limit_ms`, or sooner if `cancel` says so. */
SbxWait sbx_wait_for(SbxCancel *cancel, guint64 limit_ms);

/* Ends only as `cancel` says. */
SbxWait sbx_wait_unlimited(SbxCancel *cancel);

/* Fails if the wait is over. */
gboolean sbx_wait_check(SbxWait wait, GError **error);

/* Returns when one of up to 8 descriptors is ready. */
gboolean sbx_wait_poll(SbxWait wait, struct pollfd *fds, guint count, GError **error);
gboolean sbx_wait_fd(SbxWait wait, int fd, short events, GError **error);

/* A short pause between tries at something that cannot be polled, such as a file lock. */
gboolean sbx_wait_retry(SbxWait wait, GError **error);

/* This pause is for something that is expected within a millisecond or two. */
gboolean sbx_wait_briefly(SbxWait wait, GError **error);
