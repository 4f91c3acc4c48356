/* The layers of an image. What we make of them is a tar that we can read, with no name twice. */
#include <unistd.h>

#include "base/file.h"
#include "fuzz.h"
#include "oci/rootfs.h"
#include "oci/tar.h"

static gboolean check_entry(const SbxTarEntry *entry, void *seen, GError **error)
{
    g_assert_true(!entry->hardlink || g_hash_table_contains(seen, entry->hardlink));
    g_assert_true(g_hash_table_add(seen, g_strdup(entry->path)));
    return TRUE;
}

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    static const char *const names[] = {"lower", "middle", "upper"};
    /* A little can claim to unpack to very much. */
    g_autoptr(SbxRootfs) rootfs = sbx_rootfs_new(sbx_wait_for(NULL, 200));
    for (gsize i = 0; i < G_N_ELEMENTS(names) && size > 0; i++) {
        g_autoptr(GBytes) layer = fuzz_take_part(&data, &size);
        const char *file =
            fuzz_write_file(names[i], g_bytes_get_data(layer, NULL), g_bytes_get_size(layer));
        if (!sbx_rootfs_add_layer(rootfs, file, NULL, NULL))
            return 0;
        if (i == 0 && size % 2)
            sbx_rootfs_mark_base(rootfs);
    }
    sbx_rootfs_find(rootfs, "/etc/passwd", TRUE);
    const char *merged = fuzz_get_path("merged");
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GError) error = NULL;
    if (sbx_rootfs_write(rootfs, merged, NULL))
        sbx_tar_read(merged, check_entry, seen, NULL, sbx_wait_unlimited(NULL), &error);
    g_assert_no_error(error);
    unlink(merged);
    return 0;
}
