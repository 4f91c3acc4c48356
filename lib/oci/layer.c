#include "oci/layer.h"

#include <string.h>

#include "base/error.h"

#define WHITEOUT ".wh."

typedef struct {
    SbxTreeSink sink;
    SbxTarWriter *writer;
    GPtrArray *left_out; /* of GPatternSpec */
    GString *path;
    GHashTable *linked; /* the first path of each inode */
    guint ignored;      /* how deep we are in what is left out */
    gboolean takes_data;
    guint64 total;
    guint count;
} Layer;

static gboolean is_left_out(const Layer *self, const char *name)
{
    for (guint i = 0; i < self->left_out->len; i++)
        if (g_pattern_spec_match_string(self->left_out->pdata[i], self->path->str))
            return TRUE;
    return g_str_has_prefix(name, WHITEOUT);
}

static gboolean add_mark(Layer *self, gsize folder_length, const char *name, GError **error)
{
    g_autofree char *path =
        g_strdup_printf(".%.*s/" WHITEOUT "%s", (int)folder_length, self->path->str, name);
    return sbx_tar_add_bytes(self->writer, path + 2, "", 0, error);
}

static ArchiveEntry *describe(Layer *self, const SbxTreeEntry *entry)
{
    g_autoptr(ArchiveEntry) header = sbx_tar_header_new(self->path->str + 1, entry->mode);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_mtime(header, entry->mtime, 0);
    archive_entry_set_rdev(header, entry->device);
    archive_entry_set_size(header, (la_int64_t)MIN(entry->size, SBX_UNPACKED_MAX));
    if (S_ISLNK(entry->mode))
        archive_entry_set_symlink(header, entry->target);
    for (gsize i = 0; entry->attributes && i < g_variant_n_children(entry->attributes); i++) {
        const char *name = NULL;
        g_autoptr(GVariant) value = NULL;
        g_variant_get_child(entry->attributes, i, "(^&ay@ay)", &name, &value);
        archive_entry_xattr_add_entry(header, name,
                                      g_variant_get_size(value) ? g_variant_get_data(value) : "",
                                      g_variant_get_size(value));
    }
    ArchiveEntry *kept = sbx_tar_header_copy(header, self->path->str + 1);
    const char *first = entry->inode && S_ISREG(entry->mode)
                            ? g_hash_table_lookup(self->linked, &entry->inode)
                            : NULL;
    if (first) {
        archive_entry_set_hardlink(kept, first);
        archive_entry_set_size(kept, 0);
    } else if (entry->inode) {
        g_hash_table_insert(self->linked, g_memdup2(&entry->inode, sizeof entry->inode),
                            g_strdup(self->path->str + 1));
    }
    self->takes_data = !first;
    return kept;
}

static gboolean begin(SbxTreeSink *sink, const SbxTreeEntry *entry, GError **error)
{
    Layer *self = (Layer *)sink;
    gsize folder_length = self->path->len;
    self->takes_data = FALSE;
    if (self->count++ == 0)
        return TRUE;
    g_string_append_printf(self->path, "/%s", entry->name);
    if (self->ignored > 0 || is_left_out(self, entry->name))
        return ++self->ignored > 0;
    self->total += S_ISREG(entry->mode) ? MIN(entry->size, SBX_UNPACKED_MAX + 1) : 0;
    if (self->total > SBX_UNPACKED_MAX || self->count > SBX_ENTRIES_MAX)
        return sbx_fail(error, SBX_ERROR_LIMIT, "it is over the limit of %lu GiB or %d files",
                        SBX_UNPACKED_MAX >> 30, SBX_ENTRIES_MAX);
    if (S_ISCHR(entry->mode) && entry->device == 0)
        return add_mark(self, folder_length, entry->name, error);
    g_autoptr(ArchiveEntry) header = describe(self, entry);
    return sbx_tar_add(self->writer, header, NULL, error) &&
           (!entry->is_whole || add_mark(self, self->path->len, WHITEOUT ".opq", error));
}

static gboolean write_piece(SbxTreeSink *sink, const void *data, gsize size, GError **error)
{
    Layer *self = (Layer *)sink;
    return !self->takes_data || sbx_tar_write(self->writer, data, size, error);
}

static gboolean end(SbxTreeSink *sink, GError **error)
{
    Layer *self = (Layer *)sink;
    const char *slash = strrchr(self->path->str, '/');
    self->ignored -= self->ignored > 0;
    g_string_truncate(self->path, slash ? (gsize)(slash - self->path->str) : 0);
    return TRUE;
}

static void free_layer(SbxTreeSink *sink)
{
    Layer *self = (Layer *)sink;
    g_ptr_array_unref(self->left_out);
    g_string_free(self->path, TRUE);
    g_hash_table_unref(self->linked);
    g_free(self);
}

SbxTreeSink *sbx_layer_sink_new(SbxTarWriter *writer, const GPtrArray *left_out)
{
    Layer self = {{begin, write_piece, end, free_layer},
                  writer,
                  g_ptr_array_new_with_free_func((GDestroyNotify)g_pattern_spec_free),
                  g_string_new(NULL),
                  g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free)};
    for (guint i = 0; i < left_out->len; i++)
        g_ptr_array_add(self.left_out, g_pattern_spec_new(left_out->pdata[i]));
    return g_memdup2(&self, sizeof self);
}
