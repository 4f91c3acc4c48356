#include "history/chains.h"

#include "base/fd.h"
#include "base/file.h"

/* A recorder touches its journal more often than this while a file is open. */
#define SLACK_NS ((gint64)2000000000)

static void free_chain(void *data)
{
    SbxChain *chain = data;
    g_free(chain->path);
    g_ptr_array_unref(chain->steps);
    g_free(chain);
}

static int compare_steps(const void *first, const void *second)
{
    const SbxRunStep *one = *(SbxRunStep *const *)first;
    const SbxRunStep *other = *(SbxRunStep *const *)second;
    if (one->run == other->run)
        return (int)one->number - (int)other->number;
    return one->began_at < other->began_at ? -1 : 1;
}

static int compare_chains(const void *first, const void *second)
{
    const SbxChain *one = *(SbxChain *const *)first;
    const SbxChain *other = *(SbxChain *const *)second;
    int order = sbx_path_compare(one->path, other->path);
    return order ? order : one->site.is_private - other->site.is_private;
}

/* Workspaces can be nested, so one file can be in two roots. */
static void add_step(GPtrArray *chains, GHashTable *by_key, SbxRunStep *step)
{
    g_autofree char *path = sbx_site_dup_path(&step->site);
    g_autofree char *key = g_strconcat(step->site.is_private ? step->site.root->key : "",
                                       step->is_unkept ? "?" : "", path, NULL);
    SbxChain *chain = g_hash_table_lookup(by_key, key);
    if (!chain) {
        chain = g_new(SbxChain, 1);
        *chain = (SbxChain){g_steal_pointer(&path), step->site, g_ptr_array_new(), step->is_unkept,
                            TRUE};
        g_ptr_array_add(chains, chain);
        g_hash_table_insert(by_key, g_steal_pointer(&key), chain);
    }
    g_ptr_array_add(chain->steps, step);
}

GPtrArray *sbx_chains_new(const GPtrArray *runs)
{
    GPtrArray *chains = g_ptr_array_new_with_free_func(free_chain);
    g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < runs->len; i++) {
        const SbxRun *run = runs->pdata[i];
        for (guint j = 0; j < run->steps->len; j++) {
            SbxRunStep *step = run->steps->pdata[j];
            if (step->site.root && !step->is_undone && (!step->is_unkept || step->names_unkept))
                add_step(chains, by_key, step);
        }
    }
    for (guint i = 0; i < chains->len; i++)
        g_ptr_array_sort(((SbxChain *)chains->pdata[i])->steps, compare_steps);
    g_ptr_array_sort(chains, compare_chains);
    return chains;
}

gsize sbx_chain_measure_git_folder(const SbxChain *chain)
{
    gboolean is_folder = S_ISDIR(sbx_chain_get_step(chain, 0)->before.stamp.mode) ||
                         S_ISDIR(sbx_chain_get_last(chain)->after.stamp.mode);
    /* The root may be a git folder itself, or lie in one. */
    gsize start = strlen(chain->path) - strlen(chain->site.path);
    if (g_str_has_suffix(chain->site.root->path, ".git"))
        return strlen(chain->site.root->path);
    gsize length = sbx_measure_git_folder(chain->site.path, is_folder);
    return length ? start + length : 0;
}

gboolean sbx_step_led_to(const SbxRunStep *step, const SbxVersion *later)
{
    if (step->is_sealed)
        return sbx_versions_are_alike(&step->after, later);
    return step->run->is_recording || !later->stamp.mode || S_ISDIR(later->stamp.mode) ||
           later->stamp.ctime <= step->run->written_at + SLACK_NS;
}

static gboolean is_that_file(const SbxVersion *one, const SbxVersion *other)
{
    return S_ISREG(other->stamp.mode) && one->stamp.inode == other->stamp.inode &&
           one->stamp.size == other->stamp.size && one->stamp.mtime == other->stamp.mtime;
}

static int open_in_run(const SbxRun *run, const SbxVersion *version)
{
    for (guint i = 0; i < run->steps->len; i++) {
        const SbxRunStep *step = run->steps->pdata[i];
        g_auto(SbxVersion) now = SBX_NO_VERSION;
        if (is_that_file(version, &step->before) && sbx_version_has_content(&step->before))
            return sbx_version_open(&step->before);
        /* An undo may have put a copy in the file's place. */
        if (step->site.root && (!step->is_sealed || is_that_file(version, &step->after)) &&
            sbx_version_read(&now, sbx_site_get_fd(&step->site), step->site.path) && now.fd >= 0 &&
            now.stamp.size == version->stamp.size && now.stamp.mtime == version->stamp.mtime &&
            (step->is_sealed || now.stamp.inode == version->stamp.inode))
            return g_steal_fd(&now.fd);
    }
    return -1;
}

gboolean sbx_version_find_content(SbxWorkspace *workspace, const SbxRunStep *step,
                                  const SbxVersion *version, SbxVersion *found)
{
    *found = (SbxVersion){version->stamp, version->bytes ? g_bytes_ref(version->bytes) : NULL,
                          g_strdup(version->object), -1,
                          version->attributes ? g_bytes_ref(version->attributes) : NULL};
    if (!S_ISREG(version->stamp.mode) || sbx_version_has_content(found))
        return TRUE;
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    if (sbx_version_read(&now, sbx_site_get_fd(&step->site), step->site.path) &&
        is_that_file(version, &now))
        found->fd = g_steal_fd(&now.fd);
    for (guint i = 0; found->fd < 0 && i < workspace->runs->len; i++) {
        SbxRun *run = workspace->runs->pdata[i];
        if (run->written_at < step->run->written_at && run->id < step->run->id)
            continue;
        sbx_run_read_journal(run, workspace->roots);
        found->fd = open_in_run(run, version);
    }
    return found->fd >= 0;
}
