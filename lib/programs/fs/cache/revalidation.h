/* Finds the changes that raise no event in a file's folder: a write through a memory map, and
 * anything that is done through a new hard link elsewhere. A pass compares the stamp of each leased
 * file with the host's, a few files at a time. */
#pragma once

#include "programs/fs/virtio/call.h"

/* Answers the call once a whole new pass and the tasks before its end are done. Returns 0 or an
 * errno value. */
int sbx_fs_answer_when_revalidated(const SbxFsCall *call);

/* Call this between requests. It returns when it is next due. An idle guest starts no pass. */
gint64 sbx_fs_revalidation_advance(gint64 now, gboolean is_guest_active);
void sbx_fs_revalidation_clear(void);
