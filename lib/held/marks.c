#include "held/marks.h"

#include <unistd.h>

enum {
    CONTENT_MAX = 8 << 20
};

/* Returns NULL for a version that no commit could release. */
static char *name_mark(const char *path, const SbxVersion *version)
{
    g_autoptr(GBytes) content = sbx_version_load(version, CONTENT_MAX);
    g_autofree char *digest =
        content ? g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, content) : NULL;
    g_autofree char *key = g_strconcat(path, "//", digest, NULL);
    return digest ? sbx_holds_name_file("marks", key) : NULL;
}

void sbx_holds_mark(const SbxHolds *holds, const char *path, const SbxVersion *version)
{
    g_autofree char *name = name_mark(path, version);
    if (name)
        mknodat(holds->fd, name, S_IFREG | 0600, 0);
}

void sbx_holds_unmark(const SbxHolds *holds, const char *path, const SbxVersion *version)
{
    g_autofree char *name = name_mark(path, version);
    if (name)
        unlinkat(holds->fd, name, 0);
}

gboolean sbx_holds_is_marked(const SbxHolds *holds, const char *path, const SbxVersion *version)
{
    g_autofree char *name = name_mark(path, version);
    return name && faccessat(holds->fd, name, F_OK, 0) == 0;
}
