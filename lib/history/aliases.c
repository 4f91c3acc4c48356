#include "history/aliases.h"

#include "base/file.h"

typedef struct {
    GHashTable *sites;
    guint64 outside; /* how many more names it had at the last search */
    guint search;    /* the last one that has met it */
} Names;

struct SbxAliases {
    const GPtrArray *roots;
    GHashTable *files; /* the Names of each device and inode */
    guint searches;
};

static void free_site(void *site)
{
    g_free((char *)((SbxSite *)site)->path);
    g_free(site);
}

static SbxSite *copy_site(const SbxSite *site)
{
    return g_memdup2(&(SbxSite){site->root, FALSE, g_strdup(site->path)}, sizeof *site);
}

static void free_names(void *names)
{
    g_hash_table_unref(((Names *)names)->sites);
    g_free(names);
}

SbxAliases *sbx_aliases_new(const GPtrArray *roots)
{
    SbxAliases *aliases = g_new(SbxAliases, 1);
    *aliases =
        (SbxAliases){roots, g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_names)};
    return aliases;
}

void sbx_aliases_free(SbxAliases *aliases)
{
    g_hash_table_unref(aliases->files);
    g_free(aliases);
}

static Names *add_name(SbxAliases *aliases, const SbxSite *site, const struct stat *file)
{
    g_autofree char *key =
        g_strdup_printf("%ju %ju", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino);
    Names *names = g_hash_table_lookup(aliases->files, key);
    if (!names) {
        names = g_new(Names, 1);
        *names = (Names){g_hash_table_new_full(sbx_site_hash, sbx_sites_equal, free_site, NULL)};
        g_hash_table_insert(aliases->files, g_steal_pointer(&key), names);
    }
    g_hash_table_add(names->sites, copy_site(site));
    return names;
}

static gboolean find_file(const SbxSite *site, struct stat *file)
{
    return !site->is_private && sbx_stat_beneath(site->root->fd, site->path, file) &&
           S_ISREG(file->st_mode);
}

void sbx_aliases_note(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp)
{
    struct stat file;
    if (S_ISREG(stamp->mode) && stamp->links > 1 && find_file(site, &file))
        add_name(aliases, site, &file);
}

void sbx_aliases_note_link(SbxAliases *aliases, const SbxSite *site, const SbxSite *link)
{
    struct stat file;
    if (!find_file(site, &file))
        return;
    add_name(aliases, site, &file);
    if (!link->is_private)
        add_name(aliases, link, &file);
}

/* One root can be inside another, and a name must count once. */
static gboolean is_in_inner_root(const SbxAliases *aliases, const SbxSite *site)
{
    g_autofree char *path = sbx_site_dup_path(site);
    for (guint i = 0; i < aliases->roots->len; i++) {
        const SbxWorkRoot *other = aliases->roots->pdata[i];
        if (strlen(other->path) > strlen(site->root->path) && sbx_path_is_within(path, other->path))
            return TRUE;
    }
    return FALSE;
}

static void search_root(SbxAliases *aliases, SbxWorkRoot *root, dev_t device)
{
    g_autoptr(GArray) all = sbx_list_beneath(root->fd, "", TRUE);
    for (guint i = 0; all && i < all->len; i++) {
        const SbxFound *found = &g_array_index(all, SbxFound, i);
        const SbxSite site = {root, FALSE, found->path};
        struct stat file;
        if (!S_ISREG(found->type) || !find_file(&site, &file) || file.st_nlink < 2 ||
            file.st_dev != device || is_in_inner_root(aliases, &site))
            continue;
        Names *names = add_name(aliases, &site, &file);
        guint64 unseen = names->search == aliases->searches ? names->outside : file.st_nlink;
        names->outside = MAX(unseen, 1) - 1;
        names->search = aliases->searches;
    }
}

static void search(SbxAliases *aliases, const SbxWorkRoot *own, dev_t device)
{
    aliases->searches++;
    for (guint i = 0; i < aliases->roots->len; i++) {
        SbxWorkRoot *root = aliases->roots->pdata[i];
        struct stat top;
        if (root == own || sbx_path_is_within(root->path, own->path) ||
            (fstat(root->fd, &top) == 0 && top.st_dev == device &&
             !(root->is_read_only && root->is_read_only(root))))
            search_root(aliases, root, device);
    }
}

static gboolean leads_elsewhere(void *site, void *unused, void *data)
{
    const struct stat *file = data;
    struct stat now;
    return !find_file(site, &now) || now.st_dev != file->st_dev || now.st_ino != file->st_ino;
}

GPtrArray *sbx_aliases_list(SbxAliases *aliases, const SbxSite *site)
{
    struct stat file;
    if (!sbx_stat_beneath(site->root->fd, site->path, &file))
        return NULL;
    GPtrArray *sites = g_ptr_array_new_with_free_func(free_site);
    if (!S_ISREG(file.st_mode) || file.st_nlink < 2)
        return sites;
    Names *names = add_name(aliases, site, &file);
    g_hash_table_foreach_remove(names->sites, leads_elsewhere, &file);
    if (g_hash_table_size(names->sites) + names->outside < file.st_nlink) {
        search(aliases, site->root, file.st_dev);
        names->outside = file.st_nlink - MIN(g_hash_table_size(names->sites), file.st_nlink);
    }
    g_autoptr(GList) known = g_hash_table_get_keys(names->sites);
    for (const GList *link = known; link; link = link->next)
        g_ptr_array_add(sites, copy_site(link->data));
    return sites;
}
