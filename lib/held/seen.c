#include "held/seen.h"

#include "base/file.h"
#include "held/listing.h"

enum {
    CONTENT_MAX = 16 << 20,
    NOTE_MAX = 256,
};

static char *name_note(const SbxHolds *holds, const char *path)
{
    g_autofree char *name = sbx_holds_name_file("bases", path);
    return g_strconcat(holds->folder, "/", name, ".seen", NULL);
}

static char *describe(SbxVersion *version)
{
    if (version->fd >= 0)
        version->bytes = sbx_version_load(version, CONTENT_MAX);
    g_autofree char *digest =
        version->bytes ? g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, version->bytes) : NULL;
    return g_strdup_printf("%o %s", version->stamp.mode, digest ? digest : "");
}

void sbx_holds_note_seen(const SbxHolds *holds, const char *path, SbxVersion *version)
{
    g_autofree char *file = name_note(holds, path);
    g_autofree char *text = describe(version);
    g_file_set_contents_full(file, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL);
}

void sbx_holds_forget_seen(const SbxHolds *holds, const char *path)
{
    g_autofree char *file = name_note(holds, path);
    unlink(file);
}

gboolean sbx_holds_differs_from_seen(const SbxHolds *holds, const char *path)
{
    g_auto(SbxVersion) version = SBX_NO_VERSION;
    g_autofree char *file = name_note(holds, path);
    g_autofree char *seen = sbx_file_read(file, NOTE_MAX, NULL, NULL);
    g_autofree char *now =
        seen && sbx_holds_read_private(holds, path, &version) ? describe(&version) : NULL;
    return g_strcmp0(seen, now) != 0;
}
