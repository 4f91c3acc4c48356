#include "held/git-config.h"

#include <string.h>

#include "base/text.h"

/* No transport helper, which has "::", and nothing that ssh or git could take for an option. */
#define URL                                                                                        \
    "(?![\\w+.-]*::)(?!.*(^|[@/:])-)((https?|ssh|git|file)://|(?![\\w+.-]*://"                     \
    "))[^\\x00-\\x1f\\x7f]+"
#define LINE "[^\\x00-\\x1f\\x7f]*"
#define WORD "[\\w.:+-]*"
#define REFSPEC "(?!-)" LINE

static const struct {
    const char *key;
    const char *value;
} harmless[] = {
    {"core\\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|"
     "eol|safecrlf|precomposeunicode|quotepath|untrackedcache|sparsecheckout(cone)?|abbrev)",
     WORD},
    {"extensions\\.(objectformat|refstorage|worktreeconfig|relativeworktrees|partialclone)",
     "[\\w.-]*"},
    {"user\\.(name|email|signingkey|useconfigonly)", REFSPEC},
    {"branch\\..+\\.(remote|pushremote)", URL},
    {"branch\\..+\\.(merge|rebase|vscode-merge-base|gh-merge-base)", REFSPEC},
    {"branch\\..+\\.description", "(?s).*"},
    {"branch\\.(autosetupmerge|autosetuprebase|sort)", WORD},
    {"remote\\..+\\.(url|pushurl)", URL},
    {"remote\\.pushdefault", URL},
    {"remote\\..+\\.(fetch|push|prune|mirror|promisor|partialclonefilter|gh-resolved)", REFSPEC},
    {"remote\\..+\\.tagopt", "--(no-)?tags"},
    {"submodule\\..+\\.url", URL},
    {"submodule\\..+\\.path", "(?![-/])(?!(.*/)?\\.)[^\\x00-\\x1f\\x7f\\\\]+"},
    {"submodule\\..+\\.update", "checkout|rebase|merge|none"},
    {"submodule\\.(.+\\.)?(active|branch|ignore|shallow)", REFSPEC},
    {"pull\\.(rebase|ff)|push\\.(default|autosetupremote)|fetch\\.prune|init\\.defaultbranch|"
     "rebase\\.auto(stash|squash)|rerere\\.enabled|merge\\.conflictstyle|gc\\.auto|index\\.sparse|"
     "advice\\.\\w+|color\\.ui",
     WORD},
    {"lfs\\.(repositoryformatversion|.+\\.(access|locksverify))", WORD},
};

GHashTable *sbx_git_settings_new(const GPtrArray *records)
{
    GHashTable *settings =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < records->len; i++) {
        const char *record = records->pdata[i];
        const char *end = strchrnul(record, '\n');
        g_autofree char *key = g_strndup(record, (gsize)(end - record));
        GPtrArray *values = g_hash_table_lookup(settings, key);
        if (!values)
            g_hash_table_insert(settings, g_steal_pointer(&key), values = sbx_strings_new());
        sbx_strings_add(values, *end ? end + 1 : "true", NULL);
    }
    return settings;
}

gboolean sbx_git_settings_agree(GHashTable *one, GHashTable *other, const char *key)
{
    const GPtrArray *first = g_hash_table_lookup(one, key);
    const GPtrArray *second = g_hash_table_lookup(other, key);
    return first && second ? g_strv_equal(sbx_strv(first), sbx_strv(second)) : first == second;
}

GPtrArray *sbx_git_settings_compare(GHashTable *one, GHashTable *other)
{
    GPtrArray *keys = g_ptr_array_new();
    g_autoptr(GList) first = g_hash_table_get_keys(one);
    g_autoptr(GList) second = g_hash_table_get_keys(other);
    for (const GList *key = first; key; key = key->next)
        if (!sbx_git_settings_agree(one, other, key->data))
            g_ptr_array_add(keys, key->data);
    for (const GList *key = second; key; key = key->next)
        if (!g_hash_table_contains(one, key->data))
            g_ptr_array_add(keys, key->data);
    sbx_strings_sort(keys);
    return keys;
}

gboolean sbx_git_setting_is_harmless(GHashTable *settings, const char *key)
{
    const GPtrArray *values = g_hash_table_lookup(settings, key);
    /* A submodule's name becomes a path in the git folder. */
    if (!sbx_text_matches(key, LINE) || (g_str_has_prefix(key, "submodule.") && strstr(key, "..")))
        return FALSE;
    for (gsize i = 0; i < G_N_ELEMENTS(harmless); i++) {
        if (!sbx_text_matches(key, harmless[i].key))
            continue;
        for (guint j = 0; values && j < values->len; j++)
            if (!sbx_text_matches(values->pdata[j], harmless[i].value))
                return FALSE;
        return TRUE;
    }
    return FALSE;
}
