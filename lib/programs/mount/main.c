/* sbx-mount first|more|refresh|drop|cover|huge|lend ROOT: mounts a view in a jail. It is static so
 * that it starts quickly, since a sandbox waits for it. */
#include "base/file.h"
#include "programs/common/nsenter.h"
#include "programs/mount/mount.h"

#define VIEW_MAX ((gsize)512 << 20)

int main(int argc, char **argv)
{
    if (argc != 3) {
        g_printerr("sbx-mount is run by sbx-supervisor, not by hand\n");
        return 2;
    }
    GError *error = NULL;
    gsize size = 0;
    g_autofree char *input = g_strdup_printf("/proc/self/fd/%d", SBX_NSENTER_INPUT_FD);
    g_autofree char *bytes = sbx_file_read(input, VIEW_MAX, &size, &error);
    if (bytes && sbx_nsenter_join(&error))
        (g_str_equal(argv[1], "first")     ? sbx_mount_view
         : g_str_equal(argv[1], "more")    ? sbx_mount_more
         : g_str_equal(argv[1], "refresh") ? sbx_mount_refresh
         : g_str_equal(argv[1], "drop")    ? sbx_mount_drop
         : g_str_equal(argv[1], "huge")    ? sbx_mount_huge_pages
         : g_str_equal(argv[1], "cover")   ? sbx_mount_cover
                                           : sbx_mount_lend)(SBX_NSENTER_NAMESPACE_FD, argv[2],
                                                           sbx_view_decode(bytes, size), &error);
    sbx_nsenter_answer(error, NULL, 0);
}
