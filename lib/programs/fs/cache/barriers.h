/* Answers that are held back until init has done the tasks that came before them. */
#pragma once

#include "programs/fs/virtio/call.h"

/* A barrier waits for the tasks whose numbers are below `number`. Returns 0 or an errno value. */
int sbx_fs_barrier_add(SbxFsCall *call, guint64 number, int error_number, const void *body,
                       gsize size);
/* This one also waits for replays, for a while, and fails if the refreshes never end. */
void sbx_fs_barrier_add_strict(SbxFsCall *kept, guint64 number);
gboolean sbx_fs_barriers_await_replays(void);

/* Takes the numbers of the oldest tasks that are not done. Returns when it is next due. */
gint64 sbx_fs_barriers_advance(guint64 refresh, guint64 replay, gint64 now);
