#include "programs/fs/tree/nodes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <string.h>
#include <unistd.h>

#include "programs/fs/cache/watches.h"
#include "programs/fs/tree/held.h"
#include "programs/fs/tree/shared-files.h"

enum {
    /* A file's times move in steps of the kernel's tick, or of up to 2 s on some file systems. */
    FINE_STEP_US = 20000,
    COARSE_STEP_US = 2100000,
};

static GHashTable *by_id;
static GHashTable *by_identity;
static GHashTable *names;
static GArray *unused; /* the ids of nodes that may have become garbage */
static guint64 last_id;

static guint hash_identity(const void *data)
{
    const SbxFsIdentity *identity = &((const SbxFsNode *)data)->identity;
    return (guint)(identity->inode ^ identity->inode >> 32 ^ identity->device * 31);
}

static gboolean equal_identities(const void *first, const void *second)
{
    const SbxFsNode *one = first;
    const SbxFsNode *other = second;
    return memcmp(&one->identity, &other->identity, sizeof one->identity) == 0 &&
           (one->mode & S_IFMT) == (other->mode & S_IFMT);
}

static guint hash_name(const void *data)
{
    const SbxFsName *name = data;
    return g_str_hash(name->text) + (guint)name->folder->id * 2654435761U;
}

static gboolean equal_names(const void *first, const void *second)
{
    const SbxFsName *one = first;
    const SbxFsName *other = second;
    return one->folder == other->folder && g_str_equal(one->text, other->text);
}

void sbx_fs_nodes_open(void)
{
    by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
    by_identity = g_hash_table_new(hash_identity, equal_identities);
    names = g_hash_table_new(hash_name, equal_names);
    unused = g_array_new(FALSE, FALSE, sizeof(guint64));
    SbxFsNode *root = sbx_fs_node_new_ghost(S_IFDIR | 0755);
    root->lookups = 1;
    root->is_skeleton = TRUE;
}

gsize sbx_fs_nodes_count(void)
{
    return g_hash_table_size(by_id) + g_hash_table_size(names);
}

GArray *sbx_fs_nodes_list(void)
{
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(guint64));
    GHashTableIter each;
    g_hash_table_iter_init(&each, by_id);
    for (void *id = NULL; g_hash_table_iter_next(&each, &id, NULL);)
        g_array_append_vals(ids, id, 1);
    return ids;
}

SbxFsNode *sbx_fs_node_get(guint64 id)
{
    return g_hash_table_lookup(by_id, &id);
}

SbxFsNode *sbx_fs_node_get_known(guint64 id)
{
    SbxFsNode *node = sbx_fs_node_get(id);
    return node && node->lookups > 0 ? node : NULL;
}

static void note_if_unused(const SbxFsNode *node)
{
    if (node->lookups == 0 && node->references == 0)
        g_array_append_val(unused, node->id);
}

SbxFsNode *sbx_fs_node_new_ghost(mode_t mode)
{
    SbxFsNode *node = g_new(SbxFsNode, 1);
    *node = (SbxFsNode){.id = ++last_id, .mode = mode, .links = 1};
    g_hash_table_add(by_id, node);
    note_if_unused(node);
    return node;
}

void sbx_fs_node_forget(SbxFsNode *node, guint64 lookups)
{
    if (node->id == FUSE_ROOT_ID)
        return;
    node->lookups -= MIN(lookups, node->lookups);
    note_if_unused(node);
}

void sbx_fs_node_release(SbxFsNode *node)
{
    node->references--;
    note_if_unused(node);
}

static void unlist(const SbxFsNode *node)
{
    if (g_hash_table_lookup(by_identity, node) == node)
        g_hash_table_remove(by_identity, node);
}

void sbx_fs_node_retire(SbxFsNode *node)
{
    unlist(node);
    node->is_retired = TRUE;
}

static guint64 get_doubt(const char *text)
{
    return (guint64)1 << (g_str_hash(text) * 2654435761U >> 26);
}

void sbx_fs_name_doubt(SbxFsNode *folder, const char *text)
{
    folder->doubts |= get_doubt(text);
}

gboolean sbx_fs_name_may_be_cached(const SbxFsNode *folder, const char *text)
{
    const SbxFsName *name = sbx_fs_name_find(folder, text);
    return (name && name->is_leased) || folder->doubts & get_doubt(text);
}

static void remove_name(SbxFsName *name)
{
    if (name->is_leased && name->node->lookups > 0)
        sbx_fs_name_doubt(name->folder, name->text);
    SbxFsName **place = &name->node->names;
    while (*place != name)
        place = &(*place)->next;
    *place = name->next;
    g_hash_table_remove(names, name);
    sbx_fs_node_release(name->folder);
    g_free(name);
}

static void remove_names(SbxFsNode *node)
{
    for (SbxFsName *name = node->names, *next = NULL; name; name = next) {
        next = name->next;
        remove_name(name);
    }
}

void sbx_fs_nodes_sweep(void)
{
    for (guint i = 0; i < unused->len; i++) {
        SbxFsNode *node = sbx_fs_node_get(g_array_index(unused, guint64, i));
        if (!node || node->lookups > 0 || node->references > 0)
            continue;
        remove_names(node);
        unlist(node);
        sbx_fs_watch_remove(&node->watch);
        g_hash_table_remove(by_id, node);
        g_free(node);
    }
    g_array_set_size(unused, 0);
}

void sbx_fs_nodes_forget_all(void)
{
    g_autoptr(GArray) ids = sbx_fs_nodes_list();
    for (guint i = 0; i < ids->len; i++)
        sbx_fs_node_forget(sbx_fs_node_get(g_array_index(ids, guint64, i)), G_MAXUINT64);
    sbx_fs_nodes_sweep();
    if (g_hash_table_size(by_id) == 1)
        last_id = FUSE_ROOT_ID;
}

SbxFsName *sbx_fs_name_find(const SbxFsNode *folder, const char *text)
{
    return g_hash_table_lookup(names, &(SbxFsName){(SbxFsNode *)folder, text});
}

SbxFsNode *sbx_fs_name_get_node(const SbxFsNode *folder, const char *text)
{
    const SbxFsName *name = sbx_fs_name_find(folder, text);
    return name ? name->node : NULL;
}

void sbx_fs_name_remove(const SbxFsNode *folder, const char *text)
{
    SbxFsName *name = sbx_fs_name_find(folder, text);
    if (name)
        remove_name(name);
}

static gboolean is_within(const SbxFsNode *folder, const SbxFsNode *base)
{
    while (folder != base && folder->names)
        folder = folder->names->folder;
    return folder == base;
}

gboolean sbx_fs_name_add(SbxFsNode *folder, const char *text, SbxFsNode *node)
{
    if (sbx_fs_name_get_node(folder, text) == node)
        return TRUE;
    if (S_ISDIR(node->mode) && (node->id == FUSE_ROOT_ID || is_within(folder, node)))
        return FALSE;
    gsize size = strlen(text) + 1;
    SbxFsName *name = g_malloc(sizeof *name + size);
    *name = (SbxFsName){folder, memcpy(name + 1, text, size), node};
    sbx_fs_name_remove(folder, text);
    if (S_ISDIR(node->mode))
        remove_names(node);
    name->next = node->names;
    node->names = name;
    node->is_sought = FALSE;
    folder->references++;
    g_hash_table_add(names, name);
    return TRUE;
}

gboolean sbx_fs_node_has_path(const SbxFsNode *folder)
{
    return is_within(folder, sbx_fs_node_get(FUSE_ROOT_ID));
}

const SbxFsNode *sbx_fs_node_append_path(const SbxFsNode *node, GString *path)
{
    g_autoptr(GPtrArray) texts = g_ptr_array_new();
    for (; node->names; node = node->names->folder)
        g_ptr_array_add(texts, (char *)node->names->text);
    for (guint i = texts->len; i-- > 0;)
        g_string_append(g_string_append_c(path, '/'), texts->pdata[i]);
    return node;
}

char *sbx_fs_name_dup_path(const SbxFsNode *folder, const char *text)
{
    GString *path = g_string_new(NULL);
    if (sbx_fs_node_append_path(folder, path)->id != FUSE_ROOT_ID)
        g_string_prepend_c(path, '?');
    g_string_append_printf(path, "/%s", text);
    return g_string_free(path, FALSE);
}

static SbxFsIdentity identify(const SbxFsNode *folder, const struct statx *info)
{
    return (SbxFsIdentity){sbx_fs_get_device(info), info->stx_ino, sbx_fs_get_ns(info->stx_btime),
                           folder ? folder->identity.mount : 0};
}

gboolean sbx_fs_node_is(const SbxFsNode *node, const struct statx *info)
{
    SbxFsIdentity found = identify(node, info);
    return !node->is_retired && (node->mode & S_IFMT) == (info->stx_mode & S_IFMT) &&
           memcmp(&found, &node->identity, sizeof found) == 0;
}

SbxFsNode *sbx_fs_node_find(const SbxFsNode *folder, const struct statx *info)
{
    SbxFsNode wanted = {.identity = identify(folder, info), .mode = info->stx_mode};
    return sbx_fs_is_mount_root(info) ? NULL : g_hash_table_lookup(by_identity, &wanted);
}

SbxFsStamp sbx_fs_get_stamp(const struct statx *info)
{
    return (SbxFsStamp){info->stx_size, sbx_fs_get_ns(info->stx_mtime),
                        sbx_fs_get_ns(info->stx_ctime)};
}

void sbx_fs_node_observe(SbxFsNode *node, const struct statx *info)
{
    SbxFsStamp stamp = sbx_fs_get_stamp(info);
    if (S_ISREG(node->mode) && memcmp(&stamp, &node->stamp, sizeof stamp) != 0) {
        node->has_stale_pages = TRUE;
        node->settles_at =
            g_get_monotonic_time() + (info->stx_ctime.tv_nsec ? FINE_STEP_US : COARSE_STEP_US);
    }
    node->stamp = stamp;
    node->mode = info->stx_mode;
    node->links = info->stx_nlink;
}

gboolean sbx_fs_node_is_watched(const SbxFsNode *node)
{
    if (S_ISDIR(node->mode))
        return node->watch > 0;
    /* A file's events go to the folder through which it was changed, which may be any of its own.
     */
    return node->names && node->names->folder->watch > 0 && node->links == 1 &&
           !node->is_mount_root && !node->is_shared_file && !node->is_private;
}

static gboolean has_entry(int folder, const char *name)
{
    struct statx info;
    return statx(folder, name, AT_SYMLINK_NOFOLLOW, 0, &info) == 0;
}

static SbxFsGitPlace find_git_place(const SbxFsNode *folder, const char *name, int fd)
{
    if (g_str_has_suffix(name, ".git") ||
        (has_entry(fd, "HEAD") && (has_entry(fd, "objects") || has_entry(fd, "commondir"))))
        return SBX_FS_GIT_TOP;
    if (folder->git == SBX_FS_GIT_TOP && g_str_equal(name, "objects"))
        return SBX_FS_OUTSIDE_GIT;
    return folder->git ? SBX_FS_INSIDE_GIT : SBX_FS_OUTSIDE_GIT;
}

static void take_identity(SbxFsNode *node, const SbxFsNode *folder, int fd, struct statx *info)
{
    unlist(node);
    node->identity = identify(folder, info);
    node->is_mount_root = sbx_fs_is_mount_root(info);
    node->is_skeleton = sbx_fs_is_skeleton(info);
    node->is_private = sbx_fs_is_private_copy(info) != 0;
    node->is_retired = node->is_stand_in = FALSE;
    if (node->is_mount_root)
        node->identity.mount = node->id;
    else if (!node->is_shared_file)
        g_hash_table_add(by_identity, node);
    sbx_fs_watch_remove(&node->watch);
    /* Below a folder that is not watched, a folder could leave the share unseen. */
    if (!S_ISDIR(node->mode) || node->is_private ||
        (folder && !folder->watch && !node->is_mount_root) || !sbx_fs_raises_events(fd, info))
        return;
    node->watch = sbx_fs_watch_add(fd, node);
    /* No event tells of a change from before the watch. */
    sbx_fs_examine(fd, info);
}

gboolean sbx_fs_node_recognize(SbxFsNode *node, int fd, struct statx *info)
{
    const SbxFsNode *folder = node->names ? node->names->folder : NULL;
    if (sbx_fs_node_is(node, info)) {
        node->is_mount_root = sbx_fs_is_mount_root(info);
        node->is_private = sbx_fs_is_private_copy(info) != 0;
        return TRUE;
    }
    gboolean is_kept = S_ISDIR(node->mode) ? node->is_skeleton || node->is_stand_in ||
                                                 (folder && folder->is_skeleton)
                                           : node->is_shared_file;
    is_kept |= node->is_private || sbx_fs_is_private_copy(info);
    if (!is_kept || (node->mode & S_IFMT) != (info->stx_mode & S_IFMT))
        return FALSE;
    take_identity(node, folder, fd, info);
    return TRUE;
}

SbxFsNode *sbx_fs_node_enter(SbxFsNode *folder, const char *name, int fd, struct statx *info)
{
    SbxFsNode *node = name ? sbx_fs_name_get_node(folder, name) : NULL;
    /* Such a node stays with its name, so it must never get a second one. */
    gboolean is_shared_file =
        name && S_ISREG(info->stx_mode) && sbx_fs_is_shared_file(folder, name);
    if (node && (node->is_shared_file || !is_shared_file) && sbx_fs_node_recognize(node, fd, info))
        return node;
    node = name && !is_shared_file ? sbx_fs_node_find(folder, info) : NULL;
    if (!node) {
        node = sbx_fs_node_new_ghost(info->stx_mode);
        node->is_shared_file = is_shared_file != 0;
        take_identity(node, folder, fd, info);
        if (name && S_ISDIR(node->mode))
            node->git = find_git_place(folder, name, fd);
    } else if (!S_ISDIR(node->mode) && info->stx_nlink == 1) {
        remove_names(node);
    }
    errno = ESTALE;
    return !name || sbx_fs_name_add(folder, name, node) ? node : NULL;
}
