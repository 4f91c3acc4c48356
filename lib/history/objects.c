#include "history/objects.h"

#include <stdio.h>

#include "base/fd.h"

enum {
    SAMPLE_SIZE = 4096,
    BLOCK_SIZE = 512,
};

/* Hashing all of a large file would take longer than copying it. So the name only finds the object
 * that may be equal, and the bytes are then compared. */
static char *name_shared(const SbxHistory *history, int fd, off_t size)
{
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_MD5);
    const off_t starts[] = {0, size / 2, MAX(size - SAMPLE_SIZE, 0)};
    for (gsize i = 0; i < G_N_ELEMENTS(starts); i++) {
        guint8 sample[SAMPLE_SIZE];
        g_checksum_update(checksum, sample, MAX(pread(fd, sample, sizeof sample, starts[i]), 0));
    }
    return g_strdup_printf("%s/" SBX_HISTORY_OBJECTS "/%jd-%s", history->folder, (intmax_t)size,
                           g_checksum_get_string(checksum));
}

static gboolean link_if_equal(const char *shared, int fd, off_t size, const char *path)
{
    SbxStamp stamp = {S_IFREG, .size = (guint64)size};
    g_autofree char *draft = g_strconcat(path, ".draft", NULL);
    if (link(shared, draft) < 0)
        return FALSE;
    gboolean is_linked = sbx_versions_are_alike(&(SbxVersion){stamp, .fd = fd},
                                                &(SbxVersion){stamp, .object = draft, .fd = -1}) &&
                         rename(draft, path) == 0;
    unlink(draft);
    return is_linked;
}

/* The newer of two that only look alike takes the name, since it is likelier to come again. */
static void offer(const SbxHistory *history, const char *path, const char *shared)
{
    if (link(path, shared) == 0)
        return;
    g_free(sbx_history_make(history, SBX_HISTORY_OBJECTS));
    unlink(shared);
    if (link(path, shared) < 0)
        errno = 0;
}

gint64 sbx_object_copy(const SbxHistory *history, const char *run_folder, guint number, int from)
{
    struct stat info;
    if (fstat(from, &info) < 0)
        return -1;
    g_autofree char *path = g_strdup_printf("%s/%u", run_folder, number);
    g_autofree char *shared = name_shared(history, from, info.st_size);
    if (link_if_equal(shared, from, info.st_size, path))
        return 0;
    g_autofree char *draft = g_strconcat(path, ".draft", NULL);
    sbx_autofd int to = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (to < 0 || fchmod(to, 0600) < 0 || !sbx_fd_copy(from, to) || rename(draft, path) < 0) {
        int saved = errno;
        unlink(draft);
        errno = saved;
        return -1;
    }
    offer(history, path, shared);
    return info.st_blocks * BLOCK_SIZE;
}

gboolean sbx_object_link(const char *run_folder, guint number, int from)
{
    g_autofree char *path = g_strdup_printf("%s/%u", run_folder, number);
    return linkat(AT_FDCWD, sbx_fd_link(from).path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

gboolean sbx_object_share(const SbxHistory *history, const char *run_folder, guint number)
{
    struct stat info;
    g_autofree char *path = g_strdup_printf("%s/%u", run_folder, number);
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return FALSE;
    g_autofree char *shared = name_shared(history, fd, info.st_size);
    if (link_if_equal(shared, fd, info.st_size, path))
        return TRUE;
    offer(history, path, shared);
    return FALSE;
}
