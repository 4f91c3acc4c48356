#include "history/rebuildable.h"

#include <string.h>

#include "base/beneath.h"
#include "base/fd.h"
#include "base/text.h"

#define TAG_SIGNATURE "Signature: 8a477f597d28d172789f06886806bc55"

enum {
    TAG_DELAY_MAX_S = 5
};

GHashTable *sbx_rebuildable_new_cache(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static gint64 find_birth(int fd)
{
    struct statx info;
    return statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &info) == 0 && info.stx_mask & STATX_BTIME
               ? info.stx_btime.tv_sec
               : 0;
}

/* A tool tags its cache as it makes it. A later tag may be a sandbox's, put among your sources. */
static gboolean is_tagged(int root, const char *folder)
{
    char text[sizeof TAG_SIGNATURE] = "";
    struct stat info;
    g_autofree char *path = sbx_relative_join(folder, "CACHEDIR.TAG");
    sbx_autofd int tag = sbx_stat_beneath(root, path, &info) && S_ISREG(info.st_mode)
                             ? sbx_open_beneath(root, path, O_RDONLY | O_NONBLOCK)
                             : -1;
    sbx_autofd int fd = tag < 0 ? -1 : sbx_open_beneath(root, folder, O_PATH);
    gint64 birth = fd < 0 ? 0 : find_birth(fd);
    return birth && read(tag, text, sizeof text - 1) > 0 && g_str_equal(text, TAG_SIGNATURE) &&
           ABS(find_birth(tag) - birth) <= TAG_DELAY_MAX_S &&
           ABS(info.st_ctime - birth) <= TAG_DELAY_MAX_S;
}

gsize sbx_rebuildable_measure(GHashTable *known, const SbxSite *site)
{
    const char *path = site->path;
    for (const char *end = path; !site->is_private && (end = strchr(end, '/')); end++) {
        g_autofree char *folder = g_strndup(path, (gsize)(end - path));
        g_autofree char *key = sbx_relative_join(site->root->key, folder);
        void *answer = NULL;
        if (!g_hash_table_lookup_extended(known, key, NULL, &answer)) {
            answer = GINT_TO_POINTER(
                sbx_text_is_one_of(sbx_relative_get_name(folder), "node_modules .venv") ||
                is_tagged(site->root->fd, folder));
            g_hash_table_insert(known, g_steal_pointer(&key), answer);
        }
        if (answer)
            return (gsize)(end - path);
    }
    return 0;
}
