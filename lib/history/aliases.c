#include "history/aliases.h"

#include "base/text.h"

typedef struct {
    GHashTable *paths;
    guint64 outside; /* how many more names it had at the last search */
    guint search;    /* the last one that has met it */
} Names;

struct SbxAliases {
    GHashTable *files; /* the Names of each root and inode */
    guint searches;
};

static void free_names(void *names)
{
    g_hash_table_unref(((Names *)names)->paths);
    g_free(names);
}

SbxAliases *sbx_aliases_new(void)
{
    SbxAliases *aliases = g_new(SbxAliases, 1);
    *aliases = (SbxAliases){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_names)};
    return aliases;
}

void sbx_aliases_free(SbxAliases *aliases)
{
    g_hash_table_unref(aliases->files);
    g_free(aliases);
}

static Names *add_name(SbxAliases *aliases, const SbxSite *site, guint64 inode)
{
    g_autofree char *key = g_strdup_printf("%s %" G_GUINT64_FORMAT, site->root->key, inode);
    Names *names = g_hash_table_lookup(aliases->files, key);
    if (!names) {
        names = g_new(Names, 1);
        *names = (Names){g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
        g_hash_table_insert(aliases->files, g_steal_pointer(&key), names);
    }
    g_hash_table_add(names->paths, g_strdup(site->path));
    return names;
}

void sbx_aliases_note(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp)
{
    if (S_ISREG(stamp->mode) && stamp->links > 1 && !site->is_private)
        add_name(aliases, site, stamp->inode);
}

void sbx_aliases_note_link(SbxAliases *aliases, const SbxSite *site, const SbxSite *link)
{
    struct stat info;
    if (!sbx_stat_beneath(sbx_site_get_fd(site), site->path, &info))
        return;
    info.st_nlink++;
    SbxStamp stamp = sbx_stamp_from(&info);
    sbx_aliases_note(aliases, site, &stamp);
    sbx_aliases_note(aliases, link, &stamp);
}

static void search(SbxAliases *aliases, SbxWorkRoot *root)
{
    g_autoptr(GArray) all = sbx_list_beneath(root->fd, "", TRUE);
    aliases->searches++;
    for (guint i = 0; all && i < all->len; i++) {
        const SbxFound *found = &g_array_index(all, SbxFound, i);
        struct stat info;
        if (!S_ISREG(found->type) || !sbx_stat_beneath(root->fd, found->path, &info) ||
            info.st_nlink < 2)
            continue;
        Names *names = add_name(aliases, &(SbxSite){root, FALSE, found->path}, info.st_ino);
        guint64 unseen = names->search == aliases->searches ? names->outside : info.st_nlink;
        names->outside = MAX(unseen, 1) - 1;
        names->search = aliases->searches;
    }
}

/* Drops the paths that lead elsewhere by now. */
static guint count_present(Names *names, const SbxWorkRoot *root, guint64 inode)
{
    GHashTableIter each;
    struct stat info;
    g_hash_table_iter_init(&each, names->paths);
    for (void *path = NULL; g_hash_table_iter_next(&each, &path, NULL);)
        if (!sbx_stat_beneath(root->fd, path, &info) || info.st_ino != inode)
            g_hash_table_iter_remove(&each);
    return g_hash_table_size(names->paths);
}

GPtrArray *sbx_aliases_list(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp)
{
    Names *names = add_name(aliases, site, stamp->inode);
    if (count_present(names, site->root, stamp->inode) + names->outside < stamp->links) {
        search(aliases, site->root);
        names->outside = stamp->links - MIN(g_hash_table_size(names->paths), stamp->links);
    }
    GPtrArray *paths = sbx_strings_new();
    g_autoptr(GList) known = g_hash_table_get_keys(names->paths);
    for (const GList *path = known; path; path = path->next)
        sbx_strings_add(paths, path->data, NULL);
    return paths;
}
