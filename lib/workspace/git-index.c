/* git takes a tracked file that is hidden for changed or deleted, and would commit that. This reads
 * just enough of the index to warn of it. A sandbox may have written the file. */
#include <string.h>

#include "base/file.h"
#include "workspace/git-config.h"
#include "workspace/scan-private.h"

#define INDEX_MAX ((gsize)256 << 20)

enum {
    HEADER_SIZE = 12,
    STATUS_SIZE = 40,
    SHA1_SIZE = 20,
    SHA256_SIZE = 32,
    ASSUMED_UNCHANGED = 0x80,
    HAS_MORE_FLAGS = 0x40,
    SKIPS_WORK_TREE = 0x40,
};

typedef struct {
    const guint8 *next;
    const guint8 *end; /* followed by a NUL */
    gboolean compressed;
    GString *path;
    gsize base_length;
    gssize flags_offset; /* after the file's status and its hash */
} Reader;

/* Version 4 says how much of the previous name to drop. */
static gboolean shorten_path(Reader *reader)
{
    gsize dropped = *reader->next & 0x7f;
    while (*reader->next++ & 0x80 && reader->next < reader->end && dropped < PATH_MAX)
        dropped = (dropped + 1) << 7 | (*reader->next & 0x7f);
    if (reader->next >= reader->end || dropped > reader->path->len - reader->base_length)
        return FALSE;
    g_string_truncate(reader->path, reader->path->len - dropped);
    return TRUE;
}

static gboolean read_entry(Reader *reader, gboolean *is_checked)
{
    const guint8 *start = reader->next;
    if (reader->end - start < reader->flags_offset + 5)
        return FALSE;
    const guint8 *flags = start + reader->flags_offset;
    gboolean has_more = (flags[0] & HAS_MORE_FLAGS) != 0;
    *is_checked = !(flags[0] & ASSUMED_UNCHANGED) && !(has_more && flags[2] & SKIPS_WORK_TREE);
    reader->next = flags + (has_more ? 4 : 2);
    if (!reader->compressed)
        g_string_truncate(reader->path, reader->base_length);
    else if (!shorten_path(reader))
        return FALSE;
    gsize length = strlen((const char *)reader->next);
    g_string_append(reader->path, (const char *)reader->next);
    gsize size = (gsize)(reader->next - start) + length + 1;
    size = reader->compressed ? size : (size + 7) & ~(gsize)7;
    reader->next = start + MIN(size, (gsize)(reader->end - start));
    return reader->path->len < PATH_MAX;
}

static char *find_index(const char *workspace, GString *top)
{
    for (g_string_assign(top, workspace); top->len > 1;
         g_string_truncate(top, (gsize)(strrchr(top->str, '/') - top->str))) {
        g_autofree char *path = g_strconcat(top->str, "/.git/index", NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&path);
    }
    return NULL;
}

static gboolean hides_by_choice(const SbxScan *scan)
{
    for (guint i = 0; i < scan->matches->len; i++) {
        const SbxMatch *match = scan->matches->pdata[i];
        if (match->mark == SBX_MARK_DENY_READ && !(match->flags & SBX_MARK_BUILT_IN) &&
            g_hash_table_size(match->paths) > 0)
            return TRUE;
    }
    return FALSE;
}

char *sbx_scan_find_tracked_hidden(const SbxScan *scan, const char *workspace)
{
    g_autoptr(GString) path = g_string_new(NULL);
    g_autofree char *file = workspace && hides_by_choice(scan) ? find_index(workspace, path) : NULL;
    gsize size = 0;
    g_autofree char *bytes = file && sbx_view_get_access(scan->view, file) == SBX_VIEW_WRITABLE
                                 ? sbx_file_read_regular(file, INDEX_MAX, &size)
                                 : NULL;
    if (size < HEADER_SIZE || memcmp(bytes, "DIRC", 4) != 0)
        return NULL;
    guint32 count = 0;
    memcpy(&count, bytes + 8, sizeof count);
    g_autofree char *config = g_strconcat(path->str, "/.git/config", NULL);
    g_autofree char *format = sbx_git_config_dup_value(config, "extensions.objectformat");
    g_string_append_c(path, '/');
    Reader reader = {(guint8 *)bytes + HEADER_SIZE,
                     (guint8 *)bytes + size,
                     bytes[7] == 4,
                     path,
                     path->len,
                     STATUS_SIZE + (g_strcmp0(format, "sha256") == 0 ? SHA256_SIZE : SHA1_SIZE)};
    gboolean is_checked = FALSE;
    for (guint32 left = GUINT32_FROM_BE(count); left > 0 && read_entry(&reader, &is_checked);
         left--)
        if (is_checked && sbx_view_get_access(scan->view, path->str) == SBX_VIEW_HIDDEN)
            return g_strdup(path->str);
    return NULL;
}
