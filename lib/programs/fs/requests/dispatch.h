/* Checks each FUSE request, and hands it to the function that serves it. */
#pragma once

#include "programs/fs/virtio/ring.h"

/* Serves the ring's next request. Returns FALSE if there is none. */
gboolean sbx_fs_dispatch(SbxFsRing *ring);
/* Serves the requests that have waited to be told apart (callers.h). Returns when it is next due.
 */
gint64 sbx_fs_dispatch_waiting(void);

/* Ends all that the guest has begun, as when it unmounts the share. */
void sbx_fs_forget_guest(void);
