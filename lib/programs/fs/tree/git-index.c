#include "programs/fs/tree/git-index.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "base/fd.h"
#include "base/git-index.h"
#include "programs/fs/cache/watches.h"
#include "programs/fs/tree/reach.h"

enum {
    DIGEST_MAX = 32,
};

static void compute_digest(GChecksumType type, const guint8 *bytes, gsize size, guint8 *digest)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(type);
    gsize digest_size = (gsize)g_checksum_type_get_length(type);
    g_checksum_update(checksum, bytes, (gssize)size);
    g_checksum_get_digest(checksum, digest, &digest_size);
}

/* The guest sees every other id as nobody's. That is taken to be the last such id in an index, as
 * in a team's folder. If it is not, git reads those files once more. */
static guint32 translate_id(guint32 id, guint32 host, guint32 guest, guint32 *other, SbxFsSide to)
{
    if (to == SBX_FS_FOR_HOST)
        return id == guest ? host : id == SBX_FS_NOBODY ? *other : id;
    if (id == host)
        return guest;
    *other = id;
    return SBX_FS_NOBODY;
}

/* Returns whether any entry has ids to change. */
static gboolean translate_entries(guint8 *bytes, const GArray *offsets, SbxFsSide to,
                                  gboolean is_dry_run)
{
    static SbxFsOwner other = {SBX_FS_NOBODY, SBX_FS_NOBODY};
    const SbxFsOwner host = sbx_fs_host_owner;
    const SbxFsOwner guest = sbx_fs_guest_owner;
    gboolean differs = FALSE;
    for (guint i = 0; i + 1 < offsets->len; i++) {
        guint8 *place = bytes + g_array_index(offsets, gsize, i);
        SbxGitEntry entry;
        memcpy(&entry, place, sizeof entry);
        /* Git has not looked at this file yet. */
        if (!entry.inode && !entry.times[0])
            continue;
        entry.uid = htonl(translate_id(ntohl(entry.uid), host.uid, guest.uid, &other.uid, to));
        entry.gid = htonl(translate_id(ntohl(entry.gid), host.gid, guest.gid, &other.gid, to));
        differs |= memcmp(place, &entry, sizeof entry) != 0;
        if (!is_dry_run)
            memcpy(place, &entry, sizeof entry);
    }
    return differs;
}

gboolean sbx_fs_git_index_translate(guint8 *bytes, gsize size, SbxFsSide to)
{
    static const GChecksumType types[] = {G_CHECKSUM_SHA1, G_CHECKSUM_SHA256};
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++) {
        gsize digest_size = (gsize)g_checksum_type_get_length(types[i]);
        g_autoptr(GArray) offsets = sbx_git_index_find_entries(bytes, size, digest_size);
        if (!offsets || !translate_entries(bytes, offsets, to, TRUE))
            continue;
        /* With index.skipHash, git leaves the checksum as zeros. */
        guint8 *stored = bytes + size - digest_size;
        guint8 digest[DIGEST_MAX] = {0};
        gboolean is_summed = memcmp(stored, digest, digest_size) != 0;
        if (is_summed)
            compute_digest(types[i], bytes, size - digest_size, digest);
        if (memcmp(stored, digest, digest_size) != 0)
            continue;
        translate_entries(bytes, offsets, to, FALSE);
        if (is_summed)
            compute_digest(types[i], bytes, size - digest_size, stored);
        return TRUE;
    }
    return FALSE;
}

gboolean sbx_fs_is_git_index(const SbxFsNode *folder, const char *name)
{
    return folder->git == SBX_FS_GIT_TOP && g_str_equal(name, "index");
}

static GBytes *read_translated(int fd, const struct statx *info, SbxFsSide to)
{
    gsize size = info->stx_size;
    g_autofree guint8 *bytes = size <= SBX_GIT_INDEX_MAX ? g_malloc(size) : NULL;
    if (!bytes || pread(fd, bytes, size, 0) != (ssize_t)size ||
        !sbx_fs_git_index_translate(bytes, size, to))
        return NULL;
    return g_bytes_new_take(g_steal_pointer(&bytes), size);
}

GBytes *sbx_fs_git_index_load(const SbxFsFile *file)
{
    static GBytes *bytes;
    static struct {
        guint64 device;
        guint64 inode;
        SbxFsStamp stamp;
        guint64 file; /* It is 0 once the stamp alone tells that the bytes are still right. */
    } last;
    struct statx info;
    if (!sbx_fs_examine(file->fd, &info))
        return NULL;
    SbxFsStamp stamp = sbx_fs_get_stamp(&info);
    if (last.device == sbx_fs_get_device(&info) && last.inode == info.stx_ino &&
        memcmp(&last.stamp, &stamp, sizeof stamp) == 0 && (!last.file || last.file == file->id))
        return bytes;
    g_clear_pointer(&bytes, g_bytes_unref);
    last.device = sbx_fs_get_device(&info);
    last.inode = info.stx_ino;
    last.stamp = stamp;
    last.file = g_get_real_time() - stamp.ctime / 1000 > (gint64)2 * G_USEC_PER_SEC ? 0 : file->id;
    bytes = read_translated(file->fd, &info, SBX_FS_FOR_GUEST);
    return bytes;
}

void sbx_fs_git_index_store(SbxFsNode *node)
{
    struct statx info;
    sbx_autofd int fd = S_ISREG(node->mode) ? sbx_fs_reopen(sbx_fs_reach(node, 0), O_RDWR) : -1;
    if (!sbx_fs_examine(fd, &info))
        return;
    sbx_fs_echo_expect(node->id, NULL, IN_MODIFY | IN_CLOSE_WRITE);
    g_autoptr(GBytes) bytes = read_translated(fd, &info, SBX_FS_FOR_HOST);
    if (!bytes)
        return;
    sbx_fd_write_all(fd, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    /* Git compares this time with those of the files. */
    futimens(fd,
             (struct timespec[]){{0, UTIME_OMIT}, {info.stx_mtime.tv_sec, info.stx_mtime.tv_nsec}});
}
