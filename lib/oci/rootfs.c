#include "oci/rootfs.h"

#include <string.h>

#include "base/error.h"
#include "base/text.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

enum {
    SYMLINKS_MAX = 40,
    DEPTH_MAX = 256,
};

static void free_node(void *data)
{
    SbxFileNode *node = data;
    g_clear_pointer(&node->children, g_hash_table_unref);
    if (node->header)
        archive_entry_free(node->header);
    g_free(node->symlink);
    g_free(node->name);
    g_free(node);
}

static void become(SbxFileNode *node, mode_t type)
{
    node->type = type;
    if (type == AE_IFDIR && !node->children)
        node->children = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_node);
}

SbxRootfs *sbx_rootfs_new(SbxWait wait)
{
    SbxRootfs rootfs = {g_new0(SbxFileNode, 1), sbx_strings_new(), .wait = wait};
    become(rootfs.root, AE_IFDIR);
    return g_memdup2(&rootfs, sizeof rootfs);
}

void sbx_rootfs_free(SbxRootfs *rootfs)
{
    free_node(rootfs->root);
    g_ptr_array_unref(rootfs->layers);
    g_free(rootfs);
}

char *sbx_file_node_dup_path(const SbxFileNode *node)
{
    GString *path = g_string_new(NULL);
    for (; node->parent; node = node->parent)
        g_string_prepend_c(g_string_prepend(path, node->name), '/');
    return g_string_free(path, FALSE);
}

static SbxFileNode *get_child(const SbxFileNode *folder, const char *name)
{
    SbxFileNode *child =
        folder->type == AE_IFDIR ? g_hash_table_lookup(folder->children, name) : NULL;
    return child && child->type ? child : NULL;
}

static SbxFileNode *walk(SbxFileNode *from, const char *path, gboolean follows, guint *links)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    while (*path == '/' && from->parent)
        from = from->parent;
    for (char **part = parts; from && *part; part++) {
        if (from->type != AE_IFDIR)
            return NULL;
        if (g_str_equal(*part, ".."))
            from = from->parent ? from->parent : from;
        else if (**part && !g_str_equal(*part, "."))
            from = get_child(from, *part);
        if (from && from->type == AE_IFLNK && (follows || part[1]))
            from = ++*links > SYMLINKS_MAX ? NULL : walk(from->parent, from->symlink, TRUE, links);
    }
    return from;
}

SbxFileNode *sbx_rootfs_find(const SbxRootfs *rootfs, const char *path, gboolean follows)
{
    return walk(rootfs->root, path, follows, &(guint){0});
}

static void touch(const SbxRootfs *rootfs, SbxFileNode *node)
{
    for (; node && node->layer != rootfs->layers->len; node = node->parent)
        node->layer = rootfs->layers->len;
}

/* Removed nodes stay, so that an overlay can be told to hide them. With `spares_new`, what the
 * current layer has put there is kept. */
static gboolean remove_node(SbxRootfs *rootfs, SbxFileNode *node, gboolean spares_new,
                            GError **error);

static gboolean empty_folder(SbxRootfs *rootfs, SbxFileNode *folder, gboolean spares_new,
                             GError **error)
{
    GHashTableIter each;
    void *child = NULL;
    g_hash_table_iter_init(&each, folder->children);
    while (g_hash_table_iter_next(&each, NULL, &child))
        if (!remove_node(rootfs, child, spares_new, error))
            return FALSE;
    return TRUE;
}

static gboolean remove_node(SbxRootfs *rootfs, SbxFileNode *node, gboolean spares_new,
                            GError **error)
{
    if (!node || !node->type)
        return TRUE;
    gboolean is_spared = spares_new && node->layer == rootfs->layers->len;
    if (!is_spared && node->owner != rootfs->owner) {
        g_autofree char *path = sbx_file_node_dup_path(node);
        return sbx_fail(error, SBX_ERROR_INVALID, "the kits %s and %s both have %s", node->owner,
                        rootfs->owner, path);
    }
    if (node->type == AE_IFDIR && !empty_folder(rootfs, node, spares_new, error))
        return FALSE;
    if (!is_spared) {
        node->type = 0;
        touch(rootfs, node);
    }
    return TRUE;
}

/* A folder that is there stays, with what it holds. Anything else is replaced. */
static SbxFileNode *put(SbxRootfs *rootfs, SbxFileNode *folder, const char *name, mode_t type,
                        GError **error)
{
    SbxFileNode *node = g_hash_table_lookup(folder->children, name);
    guint depth = 0;
    for (const SbxFileNode *above = folder; !node && above; above = above->parent)
        depth++;
    if (!node && (++rootfs->count > SBX_ENTRIES_MAX || depth > DEPTH_MAX)) {
        sbx_error_set(error, SBX_ERROR_LIMIT, "it is over the limit of %d files, %d folders deep",
                      SBX_ENTRIES_MAX, DEPTH_MAX);
        return NULL;
    }
    if (!node) {
        node = g_memdup2(&(SbxFileNode){folder, g_strdup(name)}, sizeof *node);
        g_hash_table_insert(folder->children, node->name, node);
    }
    if (type != AE_IFDIR || node->type != AE_IFDIR) {
        if (!remove_node(rootfs, node, FALSE, error))
            return NULL;
        g_clear_pointer(&node->header, archive_entry_free);
        g_clear_pointer(&node->symlink, g_free);
        node->owner = rootfs->owner;
        become(node, type);
    }
    touch(rootfs, node);
    return node;
}

/* A layer need not list the folders on the way, and one of those may be a symlink to a folder. */
static SbxFileNode *make_parents(SbxRootfs *rootfs, char **parts, GError **error)
{
    SbxFileNode *folder = rootfs->root;
    for (; folder && parts[1]; parts++) {
        SbxFileNode *next = walk(folder, *parts, TRUE, &(guint){0});
        folder =
            next && next->type == AE_IFDIR ? next : put(rootfs, folder, *parts, AE_IFDIR, error);
    }
    return folder;
}

static gboolean add_file(SbxRootfs *rootfs, SbxFileNode *folder, const char *name,
                         const SbxTarEntry *entry, GError **error)
{
    const SbxFileNode *same =
        entry->hardlink ? sbx_rootfs_find(rootfs, entry->hardlink, FALSE) : NULL;
    if (entry->hardlink && (!same || same->type == AE_IFDIR))
        return sbx_fail(error, SBX_ERROR_INVALID, "'%s' is a hard link to '%s', which is no file",
                        entry->path, entry->hardlink);
    mode_t type = same ? same->type : archive_entry_filetype(entry->header);
    guint64 content = same ? same->content : SBX_CONTENT(rootfs->layers->len, entry->index);
    g_autofree char *symlink =
        g_strdup(same ? same->symlink : archive_entry_symlink(entry->header));
    if (!type || type == AE_IFSOCK || (type == AE_IFLNK && (!symlink || !*symlink)))
        return TRUE;
    SbxFileNode *node = put(rootfs, folder, name, type, error);
    if (!node)
        return FALSE;
    node->content = content;
    node->symlink = type == AE_IFLNK ? g_steal_pointer(&symlink) : NULL;
    if (type == AE_IFDIR) {
        g_clear_pointer(&node->header, archive_entry_free);
        node->header = sbx_tar_header_copy(entry->header, "");
    }
    return TRUE;
}

static gboolean add_entry(const SbxTarEntry *entry, void *data, GError **error)
{
    SbxRootfs *rootfs = data;
    if (!*entry->path)
        return TRUE;
    g_auto(GStrv) parts = g_strsplit(entry->path, "/", -1);
    const char *name = parts[g_strv_length(parts) - 1];
    SbxFileNode *folder = make_parents(rootfs, parts, error);
    if (!folder)
        return FALSE;
    if (g_str_equal(name, OPAQUE))
        return empty_folder(rootfs, folder, TRUE, error);
    if (g_str_has_prefix(name, WHITEOUT))
        return remove_node(rootfs, get_child(folder, name + strlen(WHITEOUT)), TRUE, error);
    return add_file(rootfs, folder, name, entry, error);
}

gboolean sbx_rootfs_add_layer(SbxRootfs *rootfs, const char *file, const char *owner,
                              GError **error)
{
    sbx_strings_add(rootfs->layers, file, NULL);
    rootfs->owner = owner;
    return sbx_tar_read(file, add_entry, rootfs, NULL, rootfs->wait, error);
}

SbxRootfs *sbx_rootfs_read(const SbxImage *image, const SbxStoreTask *job, GError **error)
{
    g_autoptr(SbxRootfs) rootfs = sbx_rootfs_new(job->wait);
    for (guint i = 0; i < sbx_image_count_layers(image); i++) {
        g_autofree char *file =
            sbx_store_path(job->store, SBX_STORE_BLOBS, sbx_image_get_layer(image, i));
        if (!sbx_rootfs_add_layer(rootfs, file, NULL, error))
            return NULL;
    }
    return g_steal_pointer(&rootfs);
}
