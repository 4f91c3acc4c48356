/* The file is a line with its checksum, and then lines in pairs: a record's stamp, and its text. */
#include "api/sandbox/summaries.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "config.h"
#include "state/record.h"

#define FILE_MAX ((gsize)64 << 20)

enum {
    /* Two writes closer than the file system's clock tick may have one stamp. */
    SETTLED_AFTER_US = 100000
};

struct SbxSummaries {
    char *path;
    char *stored;
    GHashTable *texts; /* into `stored`, by stamp */
    GString *wanted;
    char *made;
    gboolean has_news;
};

/* Another release's texts may differ, so its cache fails the check too. */
static char *compute_check(const char *pairs)
{
    return g_strdup_printf("%s %08x", SBX_VERSION, g_str_hash(pairs));
}

SbxSummaries *sbx_summaries_open(const SbxPaths *paths)
{
    SbxSummaries *summaries = g_new0(SbxSummaries, 1);
    summaries->path = g_build_filename(paths->state, "listing.cache", NULL);
    summaries->stored = sbx_file_read_regular(summaries->path, FILE_MAX, NULL);
    summaries->texts = g_hash_table_new(g_str_hash, g_str_equal);
    summaries->wanted = g_string_new(NULL);
    char *rest = summaries->stored;
    const char *check = strsep(&rest, "\n");
    g_autofree char *expected = rest ? compute_check(rest) : NULL;
    while (rest && *rest && g_strcmp0(check, expected) == 0) {
        char *stamp = strsep(&rest, "\n");
        g_hash_table_insert(summaries->texts, stamp, strsep(&rest, "\n"));
    }
    return summaries;
}

void sbx_summaries_close(SbxSummaries *summaries)
{
    if (summaries->has_news) {
        g_autofree char *check = compute_check(summaries->wanted->str);
        g_autofree char *text = g_strjoin("\n", check, summaries->wanted->str, NULL);
        sbx_file_write(summaries->path, text, -1, 0600, NULL);
    }
    g_string_free(summaries->wanted, TRUE);
    g_hash_table_unref(summaries->texts);
    g_free(summaries->made);
    g_free(summaries->stored);
    g_free(summaries->path);
    g_free(summaries);
}

const char *sbx_summaries_get(SbxSummaries *summaries, const char *folder,
                              char *(*make)(const char *folder))
{
    g_autofree char *path = g_strconcat(folder, "/" SBX_FILE_RECORD, NULL);
    struct stat info;
    if (stat(path, &info) < 0)
        return NULL;
    gint64 changed = info.st_ctim.tv_sec * G_USEC_PER_SEC + info.st_ctim.tv_nsec / 1000;
    g_autofree char *stamp = g_strdup_printf("%lx %lx %lx", info.st_ino, info.st_size, changed);
    const char *text = g_hash_table_lookup(summaries->texts, stamp);
    if (!text) {
        g_free(summaries->made);
        text = summaries->made = make(folder);
        if (!text || g_get_real_time() - changed < SETTLED_AFTER_US)
            return text;
        summaries->has_news = TRUE;
    }
    g_string_append_printf(summaries->wanted, "%s\n%s\n", stamp, text);
    return text;
}
