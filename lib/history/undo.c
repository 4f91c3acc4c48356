#include "history/undo.h"

#include "base/error.h"
#include "base/fd.h"
#include "history/recorder.h"

typedef struct {
    SbxWorkspace *workspace;
    SbxRecorder *recorder;
    GPtrArray *work;      /* the chains that are carried out, in the order of their paths */
    GHashTable *restored; /* for each inode that had several names, the chain of the first */
} Undo;

static const SbxVersion *get_target(const SbxChain *chain)
{
    return &sbx_chain_get_step(chain, chain->first)->before;
}

static gboolean is_due(const SbxChain *chain)
{
    return chain->needs_work && !chain->is_blocked && !chain->is_spared;
}

static void fail_chain(SbxChain *chain, const char *why)
{
    chain->obstacle = why;
    chain->is_blocked = TRUE;
}

/* A large file whose mode alone was changed is still the old file. */
static gboolean is_in_place(const SbxVersion *target, const struct stat *info)
{
    SbxStamp now = sbx_stamp_from(info);
    now.mode = target->stamp.mode;
    return S_ISREG(info->st_mode) && sbx_stamps_match(&target->stamp, &now) &&
           !sbx_version_has_content(target);
}

static int keep(const Undo *undo, const SbxChain *chain)
{
    struct stat info;
    if (!sbx_stat_beneath(sbx_site_get_fd(&chain->site), chain->site.path, &info))
        return errno;
    return sbx_recorder_keep(undo->recorder, &chain->site,
                             !is_due(chain) || is_in_place(get_target(chain), &info)
                                 ? SBX_KEEP_FOR_MOVE
                                 : SBX_KEEP_FOR_REMOVAL);
}

static void clear_away(SbxChain *chain)
{
    struct stat info;
    guint32 wanted = get_target(chain)->stamp.mode;
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    int root = sbx_site_get_fd(&chain->site);
    if (!sbx_stat_beneath(root, chain->site.path, &info) || !info.st_mode ||
        (wanted && S_ISDIR(wanted) == S_ISDIR(info.st_mode)))
        return;
    if (sbx_place_open(&place, root, chain->site.path, TRUE) &&
        unlinkat(place.folder, place.name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0)
        return;
    /* What is left in it is the host's, or has been named as left. */
    if (errno == ENOTEMPTY && !wanted)
        chain->is_spared = TRUE;
    else
        fail_chain(chain, errno == ENOTEMPTY ? "a folder with other files is in its place"
                                             : g_strerror(errno));
}

static gboolean link_to_earlier(const Undo *undo, SbxChain *chain)
{
    const SbxVersion *target = get_target(chain);
    if (!S_ISREG(target->stamp.mode) || target->stamp.links < 2)
        return FALSE;
    const SbxChain *earlier = g_hash_table_lookup(undo->restored, &target->stamp.inode);
    if (!earlier)
        g_hash_table_insert(undo->restored, (void *)&target->stamp.inode, chain);
    return earlier && !earlier->is_blocked && sbx_versions_are_alike(get_target(earlier), target) &&
           sbx_link_beneath(sbx_site_get_fd(&earlier->site), earlier->site.path,
                            sbx_site_get_fd(&chain->site), chain->site.path);
}

static void put_back(const Undo *undo, SbxChain *chain)
{
    struct stat info;
    const SbxVersion *target = get_target(chain);
    const char *path = chain->site.path;
    int root = sbx_site_get_fd(&chain->site);
    g_auto(SbxVersion) whole = SBX_NO_VERSION;
    if (!target->stamp.mode || (sbx_stat_beneath(root, path, &info) && is_in_place(target, &info) &&
                                sbx_version_write_attributes(target, root, path)))
        return;
    if (!sbx_make_parents_beneath(root, path, 0755))
        fail_chain(chain,
                   errno == ENOTDIR ? "its folder is now a file or a symlink" : g_strerror(errno));
    else if (!sbx_version_find_content(undo->workspace, sbx_chain_get_step(chain, chain->first),
                                       target, &whole))
        fail_chain(chain, "it was moved, and has been changed or removed in its new place");
    else if (!link_to_earlier(undo, chain) && !sbx_version_write(&whole, root, path))
        fail_chain(chain, g_strerror(errno));
}

/* Now the undo's own journal has the large files that are on their way back. */
static void add_own_run(const Undo *undo)
{
    SbxRun *run = sbx_run_load(undo->workspace->history, sbx_recorder_sum_up(undo->recorder).id);
    if (run)
        g_ptr_array_insert(undo->workspace->runs, 0, run);
}

static gboolean carry_out(const Undo *undo, SbxWait wait, GError **error)
{
    const GPtrArray *work = undo->work;
    for (guint i = 0; i < work->len; i++) {
        SbxChain *chain = work->pdata[i];
        if (!sbx_wait_check(wait, error))
            return FALSE;
        errno = chain->is_unkept ? 0 : keep(undo, chain);
        if (errno == ENOSPC || errno == EDQUOT)
            return sbx_fail_errno(error, "cannot keep %s for a redo", chain->path);
        if (errno)
            fail_chain(chain, g_strerror(errno));
        if (!sbx_chain_get_last(chain)->is_sealed)
            sbx_version_remove_draft(sbx_site_get_fd(&chain->site), chain->site.path);
    }
    add_own_run(undo);
    for (guint i = work->len; i-- > 0;)
        if (is_due(work->pdata[i]))
            clear_away(work->pdata[i]);
    for (guint i = 0; i < work->len; i++) {
        if (!sbx_wait_check(wait, error))
            return FALSE;
        if (is_due(work->pdata[i]))
            put_back(undo, work->pdata[i]);
    }
    for (guint i = work->len; i-- > 0;) {
        SbxChain *chain = work->pdata[i];
        if (is_due(chain) && S_ISDIR(get_target(chain)->stamp.mode) &&
            !sbx_version_write_attributes(get_target(chain), sbx_site_get_fd(&chain->site),
                                          chain->site.path))
            fail_chain(chain, g_strerror(errno));
    }
    return TRUE;
}

static gboolean note_all(const Undo *undo)
{
    for (guint i = 0; i < undo->work->len; i++) {
        const SbxChain *chain = undo->work->pdata[i];
        for (guint j = chain->first; !chain->is_blocked && j < chain->steps->len; j++)
            if (!sbx_recorder_note_undone(undo->recorder, sbx_chain_get_step(chain, j)))
                return FALSE;
    }
    return sbx_recorder_note_end(undo->recorder);
}

static GPtrArray *list_roots(const GPtrArray *runs)
{
    GPtrArray *roots = g_ptr_array_new();
    for (guint i = 0; i < runs->len; i++) {
        const GPtrArray *own = ((SbxRun *)runs->pdata[i])->roots;
        for (guint j = 0; j < own->len; j++)
            if (own->pdata[j] && !g_ptr_array_find(roots, own->pdata[j], NULL))
                g_ptr_array_add(roots, own->pdata[j]);
    }
    return roots;
}

gboolean sbx_undo_perform(SbxWorkspace *workspace, SbxRunKind kind, const GPtrArray *runs,
                          GPtrArray *chains, SbxWait wait, GError **error)
{
    g_autoptr(GArray) targets = g_array_new(FALSE, FALSE, sizeof(guint));
    g_autoptr(GArray) continues = g_array_new(FALSE, FALSE, sizeof(guint));
    for (guint i = 0; i < runs->len; i++) {
        const SbxRun *run = runs->pdata[i];
        g_array_append_val(run->info.kind == kind ? continues : targets, run->id);
    }
    g_autoptr(GPtrArray) work = g_ptr_array_new();
    for (guint i = 0; i < chains->len; i++)
        if (((SbxChain *)chains->pdata[i])->is_chosen &&
            !((SbxChain *)chains->pdata[i])->is_blocked)
            g_ptr_array_add(work, chains->pdata[i]);
    g_autoptr(GPtrArray) roots = list_roots(runs);
    g_autoptr(GHashTable) restored = g_hash_table_new(g_int64_hash, g_int64_equal);
    g_autoptr(SbxRecorder) recorder = sbx_recorder_new(
        workspace->history, &(SbxRunInfo){kind, .targets = targets, .continues = continues}, roots);
    Undo undo = {workspace, recorder, work, restored};
    return carry_out(&undo, wait, error) &&
           (note_all(&undo) || sbx_fail_errno(error, "cannot write the history"));
}
