/* Git's index records the owner of each file, and git reads every file whose owner has changed. The
 * user has other ids in the guest than on the host, so the two sides would spoil the index for each
 * other. The server therefore translates those ids in the index, as it does in a file's attributes.
 */
#pragma once

#include "programs/fs/cache/leases.h"

typedef enum {
    SBX_FS_FOR_GUEST,
    SBX_FS_FOR_HOST,
} SbxFsSide;

gboolean sbx_fs_is_git_index(const SbxFsNode *folder, const char *name);

/* Returns the guest's form of the index, or NULL if that is the file as it is. The bytes are
 * borrowed until the next call. */
GBytes *sbx_fs_git_index_load(const SbxFsFile *file);

/* Gives an index that the guest has written the host's form, before it takes the old one's place.
 */
void sbx_fs_git_index_store(SbxFsNode *node);

/* Changes the ids and the checksum in place. Returns FALSE, and changes nothing, unless the bytes
 * are a whole index that has such ids. */
gboolean sbx_fs_git_index_translate(guint8 *bytes, gsize size, SbxFsSide to);
