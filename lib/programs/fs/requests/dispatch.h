/* Checks each FUSE request, and hands it to the function that serves it. */
#pragma once

#include "programs/fs/virtio/ring.h"

/* Serves the ring's next request. Returns FALSE if there is none. */
gboolean sbx_fs_dispatch(SbxFsRing *ring);

/* Ends all that the guest has begun, as when it unmounts the share. */
void sbx_fs_forget_guest(void);
