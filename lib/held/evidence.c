#include "held/evidence.h"

#include <sys/stat.h>

#include "base/reader.h"

enum {
    SHA1_LENGTH = 40,
    HEADER_MAX = 128,
    MODE_EXECUTABLE = 0100755,
    MODE_FILE = 0100644,
};

struct SbxEvidence {
    gsize id_length;
    GHashTable *trees; /* GBytes, by id */
    GHashTable *tops;  /* the set of the trees of all trusted commits */
};

char *sbx_git_hash_object(const char *type, GBytes *content, const char *like)
{
    g_autoptr(GChecksum) checksum =
        g_checksum_new(strlen(like) == SHA1_LENGTH ? G_CHECKSUM_SHA1 : G_CHECKSUM_SHA256);
    gsize size = 0;
    const guint8 *bytes = g_bytes_get_data(content, &size);
    g_autofree char *header = g_strdup_printf("%s %zu", type, size);
    g_checksum_update(checksum, (const guint8 *)header, (gssize)strlen(header) + 1);
    g_checksum_update(checksum, bytes, (gssize)size);
    return g_strdup(g_checksum_get_string(checksum));
}

static GHashTable *new_objects(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
}

static char *take_line(SbxReader *reader)
{
    const guint8 *end =
        reader->left ? memchr(reader->next, '\n', MIN(reader->left, HEADER_MAX)) : NULL;
    gsize length = end ? (gsize)(end - reader->next) : 0;
    return end ? g_strndup(sbx_reader_take(reader, length + 1), length) : NULL;
}

static void read_batch(GBytes *batch, const char *like, GHashTable *trees, GHashTable *others)
{
    SbxReader reader = {0};
    const guint8 *start = reader.next = g_bytes_get_data(batch, &reader.left);
    for (;;) {
        g_autofree char *line = take_line(&reader);
        g_auto(GStrv) words = g_strsplit(line ? line : "", " ", -1);
        guint64 size = 0;
        if (g_strv_length(words) != 3 ||
            !g_ascii_string_to_unsigned(words[2], 10, 0, G_MAXINT32, &size, NULL))
            return;
        const guint8 *bytes = sbx_reader_take(&reader, size + 1);
        if (!bytes)
            return;
        g_autoptr(GBytes) content = g_bytes_new_from_bytes(batch, (gsize)(bytes - start), size);
        if (!g_str_equal(words[1], "blob"))
            g_hash_table_replace(g_str_equal(words[1], "tree") ? trees : others,
                                 sbx_git_hash_object(words[1], content, like),
                                 g_bytes_ref(content));
    }
}

/* A commit begins with its tree and its parents, and a tag with its object. */
static void follow(SbxEvidence *self, GBytes *object, GQueue *queue)
{
    SbxReader reader = {0};
    reader.next = g_bytes_get_data(object, &reader.left);
    for (;;) {
        g_autofree char *line = take_line(&reader);
        if (line && g_str_has_prefix(line, "tree "))
            g_hash_table_add(self->tops, g_strdup(strchr(line, ' ') + 1));
        else if (line && (g_str_has_prefix(line, "parent ") || g_str_has_prefix(line, "object ")))
            g_queue_push_tail(queue, g_strdup(strchr(line, ' ') + 1));
        else
            return;
    }
}

static gboolean is_missing(void *id, void *value, void *trees)
{
    return !g_hash_table_contains(trees, id);
}

SbxEvidence *sbx_evidence_new(GBytes *batch, const GPtrArray *tips)
{
    SbxEvidence *self = g_new(SbxEvidence, 1);
    *self = (SbxEvidence){strlen(tips->pdata[0]), new_objects(),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_autoptr(GHashTable) others = new_objects();
    read_batch(batch, tips->pdata[0], self->trees, others);
    GQueue queue = G_QUEUE_INIT;
    for (guint i = 0; i < tips->len; i++)
        g_queue_push_tail(&queue, g_strdup(tips->pdata[i]));
    for (char *id = NULL; (id = g_queue_pop_head(&queue)); g_free(id)) {
        GBytes *object = g_hash_table_lookup(others, id);
        if (object)
            follow(self, object, &queue);
        g_hash_table_remove(others, id);
    }
    g_hash_table_foreach_remove(self->tops, is_missing, self->trees);
    return self;
}

void sbx_evidence_free(SbxEvidence *self)
{
    g_hash_table_unref(self->trees);
    g_hash_table_unref(self->tops);
    g_free(self);
}

/* Returns "MODE ID" for the path, "" if the tree lacks it, or NULL if that is not known. */
static char *look_up(const SbxEvidence *self, const char *tree_id, const char *path)
{
    GBytes *tree = g_hash_table_lookup(self->trees, tree_id);
    if (!tree)
        return NULL;
    SbxReader reader = {0};
    reader.next = g_bytes_get_data(tree, &reader.left);
    gsize length = strcspn(path, "/");
    const char *entry = NULL;
    const guint8 *raw = NULL;
    while (reader.left > 0 && sbx_reader_take_text(&reader, &entry) == 0 &&
           (raw = sbx_reader_take(&reader, self->id_length / 2))) {
        const char *name = strchr(entry, ' ');
        if (!name || strlen(name + 1) != length || strncmp(name + 1, path, length) != 0)
            continue;
        g_autoptr(GString) id = g_string_new(NULL);
        for (gsize i = 0; i < self->id_length / 2; i++)
            g_string_append_printf(id, "%02x", raw[i]);
        if (!path[length])
            return g_strdup_printf("%.*s %s", (int)(name - entry), entry, id->str);
        return g_str_has_prefix(entry, "40000 ") ? look_up(self, id->str, path + length + 1)
                                                 : g_strdup("");
    }
    return g_strdup("");
}

static GHashTable *collect(const SbxEvidence *self, const char *path)
{
    GHashTable *found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GList) tops = g_hash_table_get_keys(self->tops);
    for (const GList *top = tops; top; top = top->next) {
        char *entry = look_up(self, top->data, path);
        if (entry)
            g_hash_table_add(found, entry);
    }
    return found;
}

gboolean sbx_evidence_shows_blob(const SbxEvidence *self, const char *path, guint32 mode,
                                 const char *id)
{
    g_autoptr(GHashTable) found = collect(self, path);
    g_autofree char *wanted = g_strdup_printf("%o %s",
                                              S_ISLNK(mode)    ? S_IFLNK
                                              : mode & S_IXUSR ? MODE_EXECUTABLE
                                                               : MODE_FILE,
                                              id);
    return g_hash_table_contains(found, wanted);
}

gboolean sbx_evidence_shows_absence(const SbxEvidence *self, const char *path)
{
    g_autoptr(GHashTable) found = collect(self, path);
    return g_hash_table_contains(found, "") && g_hash_table_size(found) > 1;
}
