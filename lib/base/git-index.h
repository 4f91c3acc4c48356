/* Finds the entries of git's index. The format is in git's gitformat-index(5). */
#pragma once

#include <glib.h>

enum {
    SBX_GIT_INDEX_MAX = 128 << 20
};

/* An entry begins with this. Every number is big-endian. */
typedef struct {
    guint32 times[4];
    guint32 device;
    guint32 inode;
    guint32 mode;
    guint32 uid;
    guint32 gid;
    guint32 size;
} SbxGitEntry;

/* Returns the offset of each entry and then that of their end, or NULL if the bytes are no index
 * with such digests. */
GArray *sbx_git_index_find_entries(const guint8 *bytes, gsize size, gsize digest_size);

/* A hash of what is staged, which a mere `git status` leaves as it is. It is 0 for no index. */
guint64 sbx_git_index_hash_staged(const guint8 *bytes, gsize size);
