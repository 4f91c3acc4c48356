#include "vm/disk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "ipc/child.h"
#include "jail/bwrap.h"

enum {
    HEADER_SIZE_AT = 24,
    /* The header, two clusters of reference counts and the first table; a write adds more. */
    EMPTY_LAYER_MAX = 4 * 65536,
    /* The byte that QEMU locks while it may write a file. */
    WRITER_LOCK_AT = 101,
};

static gboolean make_file_system(const char *path, guint64 size_mib, SbxWait wait, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("mke2fs", "e2fsprogs", error);
    if (!launch || !sbx_file_replace(path, "", 0, 0600, error))
        return FALSE;
    /* Metadata is kept together and left unwritten, so that a new disk takes little room. */
    sbx_strings_add(launch->argv, "-q", "-F", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "8192",
                    "-m", "0", "-O", "sparse_super2,^resize_inode", "-E",
                    "lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,packed_meta_blocks=1,"
                    "root_owner=0:0",
                    path, NULL);
    sbx_strings_add_printf(launch->argv, "%luM", size_mib);
    return sbx_launch_run(launch, "cannot format the sandbox's disk", NULL, NULL, wait, error);
}

gboolean sbx_disk_create(const char *path, guint64 size_mib, SbxWait wait, GError **error)
{
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("qemu-img", "qemu-utils", error);
    if (!launch)
        return FALSE;
    g_autofree char *raw = g_strconcat(path, ".raw", NULL);
    sbx_strings_add(launch->argv, "convert", "-f", "raw", "-O", "qcow2", raw, path, NULL);
    gboolean made =
        make_file_system(raw, size_mib, wait, error) &&
        sbx_launch_run(launch, "cannot make the sandbox's disk", NULL, NULL, wait, error) &&
        sbx_file_commit(path, path, error);
    unlink(raw);
    return made;
}

gboolean sbx_disk_create_layer(const char *path, const char *below, SbxWait wait, GError **error)
{
    guint64 size = 0;
    sbx_autofd int fd = open(below, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || pread(fd, &size, sizeof size, HEADER_SIZE_AT) != sizeof size)
        return sbx_fail_errno(error, "cannot read %s", below);
    g_autoptr(SbxLaunch) launch = sbx_launch_new_tool("qemu-img", "qemu-utils", error);
    if (!launch || !sbx_file_write(path, "", 0, 0600, error))
        return FALSE;
    sbx_strings_add(launch->argv, "create", "-q", "-f", "qcow2", path, NULL);
    sbx_strings_add_printf(launch->argv, "%lu", GUINT64_FROM_BE(size));
    return sbx_launch_run(launch, "cannot add a layer to the disk", NULL, NULL, wait, error) &&
           sbx_file_commit(path, path, error);
}

gboolean sbx_disk_layer_is_empty(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_size <= EMPTY_LAYER_MAX;
}

gboolean sbx_disk_merge_top(const GPtrArray *files, SbxWait wait, GError **error)
{
    g_autofree char *program = sbx_find_program("qemu-img", "qemu-utils", error);
    g_autoptr(SbxLaunch) launch =
        program ? sbx_bwrap_new(SBX_SECCOMP_JAIL, (const char *[]){NULL}, error) : NULL;
    if (!launch)
        return FALSE;
    g_autoptr(GString) chain = g_string_new("null");
    for (guint i = 0; i < files->len; i++) {
        g_autofree char *place = g_strdup_printf("/layers/%u", i);
        g_autofree char *start = g_strdup_printf(
            "{\"driver\":\"qcow2\",\"file\":{\"driver\":\"file\",\"filename\":\"%s\"},\"backing\":",
            place);
        sbx_bwrap_bind(launch, files->pdata[i], place, i + 2 < files->len);
        g_string_append_c(g_string_prepend(chain, start), '}');
    }
    sbx_strings_add(launch->argv, "--", program, "commit", "-q", "-d",
                    g_string_prepend(chain, "json:")->str, NULL);
    const char *lower = files->pdata[files->len - 2];
    return sbx_launch_run(launch, "cannot merge the disk's layers", NULL, NULL, wait, error) &&
           sbx_file_commit(lower, lower, error);
}

static gboolean wait_released(const char *path, gboolean is_top, SbxWait wait, GError **error)
{
    sbx_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return sbx_fail_errno(error, "cannot open %s", path);
    do {
        /* A fork may be reading the lower layers. */
        struct flock lock = {
            .l_type = F_WRLCK, .l_start = is_top ? 0 : WRITER_LOCK_AT, .l_len = !is_top};
        if (fcntl(fd, F_OFD_GETLK, &lock) < 0 || lock.l_type == F_UNLCK)
            return TRUE;
    } while (sbx_wait_retry(wait, error));
    return sbx_fail_prefix(error, "waiting for another program to close %s", path);
}

gboolean sbx_disk_wait_released(const GPtrArray *files, SbxWait wait, GError **error)
{
    for (guint i = 0; i < files->len; i++)
        if (!wait_released(files->pdata[i], i + 1 == files->len, wait, error))
            return FALSE;
    return TRUE;
}
