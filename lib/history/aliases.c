#include "history/aliases.h"

#include "base/text.h"

struct SbxAliases {
    GHashTable *names;    /* a set of paths for each root and inode */
    GHashTable *searched; /* a set of roots */
};

SbxAliases *sbx_aliases_new(void)
{
    SbxAliases *aliases = g_new(SbxAliases, 1);
    *aliases = (SbxAliases){
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref),
        g_hash_table_new(NULL, NULL)};
    return aliases;
}

void sbx_aliases_free(SbxAliases *aliases)
{
    g_hash_table_unref(aliases->names);
    g_hash_table_unref(aliases->searched);
    g_free(aliases);
}

static GHashTable *get_names(SbxAliases *aliases, const SbxWorkRoot *root, guint64 inode)
{
    g_autofree char *key = g_strdup_printf("%s %" G_GUINT64_FORMAT, root->key, inode);
    GHashTable *names = g_hash_table_lookup(aliases->names, key);
    if (!names) {
        names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_hash_table_insert(aliases->names, g_steal_pointer(&key), names);
    }
    return names;
}

void sbx_aliases_note(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp)
{
    if (S_ISREG(stamp->mode) && stamp->links > 1 && !site->is_private)
        g_hash_table_add(get_names(aliases, site->root, stamp->inode), g_strdup(site->path));
}

static void search(SbxAliases *aliases, SbxWorkRoot *root)
{
    g_autoptr(GArray) all = sbx_list_beneath(root->fd, "", TRUE);
    for (guint i = 0; all && i < all->len; i++) {
        const SbxFound *found = &g_array_index(all, SbxFound, i);
        struct stat info;
        if (!S_ISREG(found->type) || !sbx_stat_beneath(root->fd, found->path, &info))
            continue;
        SbxStamp stamp = sbx_stamp_from(&info);
        sbx_aliases_note(aliases, &(SbxSite){root, FALSE, found->path}, &stamp);
    }
}

GPtrArray *sbx_aliases_list(SbxAliases *aliases, const SbxSite *site, const SbxStamp *stamp)
{
    sbx_aliases_note(aliases, site, stamp);
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    g_autoptr(GList) names = g_hash_table_get_keys(get_names(aliases, site->root, stamp->inode));
    struct stat info;
    for (const GList *name = names; name; name = name->next)
        if (sbx_stat_beneath(site->root->fd, name->data, &info) && info.st_ino == stamp->inode)
            sbx_strings_add(paths, name->data, NULL);
    if (paths->len >= stamp->links || !g_hash_table_add(aliases->searched, site->root))
        return g_steal_pointer(&paths);
    search(aliases, site->root);
    return sbx_aliases_list(aliases, site, stamp);
}
