/* Decides what an undo may take back. */
#include "base/file.h"
#include "history/undo.h"

#define CHANGED_SINCE "it has been changed since"
#define CHANGED_BETWEEN "it was also changed in between, and is back at that version"
#define GIT_CHANGED_SINCE "its git folder has been changed since"

static gboolean is_killed_try(const SbxRunStep *step)
{
    return step->run->info.kind >= SBX_RUN_UNDO && !step->run->has_ended;
}

static gboolean came_to_nothing(const SbxChain *chain)
{
    for (guint i = 0; i < chain->steps->len; i++)
        if (!sbx_chain_get_step(chain, i)->is_same)
            return FALSE;
    return TRUE;
}

/* An undo that was killed may have left the path as it was, as it should be, or on the way. A
 * later try has then accepted what it found. */
static gboolean follows(const SbxChain *chain, guint index, const SbxVersion *version)
{
    const SbxRunStep *step = sbx_chain_get_step(chain, index);
    if (!is_killed_try(step))
        return sbx_step_led_to(step, version);
    for (guint i = 0; i <= index; i++)
        if (sbx_versions_are_alike(&sbx_chain_get_step(chain, i)->before, version))
            return TRUE;
    return !version->stamp.mode || S_ISDIR(version->stamp.mode) ||
           (index + 1 < chain->steps->len &&
            sbx_chain_get_step(chain, index + 1)->run->info.kind >= SBX_RUN_UNDO);
}

static void block(SbxChain *chain, const char *why)
{
    chain->obstacle = why;
    chain->is_blocked = TRUE;
}

static void plan_chain(SbxChain *chain, gboolean forces)
{
    g_auto(SbxVersion) now = SBX_NO_VERSION;
    if (chain->is_unkept) {
        chain->is_spared = TRUE;
        return;
    }
    if (!sbx_version_read(&now, sbx_site_get_fd(&chain->site), chain->site.path)) {
        block(chain, g_strerror(errno));
        return;
    }
    guint last = chain->steps->len - 1;
    gboolean is_untouched = follows(chain, last, &now);
    chain->is_spared = !is_untouched && came_to_nothing(chain);
    chain->first = 0;
    if (!forces && !sbx_versions_are_alike(&sbx_chain_get_step(chain, 0)->before, &now)) {
        chain->first = last;
        while (chain->first > 0 &&
               follows(chain, chain->first - 1, &sbx_chain_get_step(chain, chain->first)->before))
            chain->first--;
    }
    const SbxVersion *target = &sbx_chain_get_step(chain, chain->first)->before;
    gboolean is_back = sbx_versions_are_alike(target, &now);
    chain->mode_found = now.stamp.mode;
    chain->differs = !is_back;
    chain->needs_work = !is_back || (is_untouched && S_ISREG(now.stamp.mode) &&
                                     now.stamp.mtime != target->stamp.mtime);
    if (chain->is_spared)
        chain->first = 0;
    else if (!is_back && !is_untouched && !forces)
        block(chain, CHANGED_SINCE);
    else if (chain->first > 0)
        chain->obstacle = chain->needs_work ? CHANGED_BETWEEN : CHANGED_SINCE;
}

/* Returns the index after the last chain in the git folder of chain `start`. */
static guint find_unit_end(const GPtrArray *chains, guint start)
{
    const SbxChain *first = chains->pdata[start];
    gsize length = sbx_chain_measure_git_folder(first);
    g_autofree char *folder = g_strndup(first->path, length);
    guint end = start + 1;
    while (length && end < chains->len &&
           sbx_path_is_within(((SbxChain *)chains->pdata[end])->path, folder))
        end++;
    return end;
}

static gboolean is_object(const char *path)
{
    return strstr(path, "/objects/") && !strstr(path, "/refs/");
}

/* Whether the host has written something there, which may need the objects that the runs added. */
static gboolean has_other_news(SbxChain *const *unit, guint count)
{
    const SbxWorkRoot *root = unit[0]->site.root;
    g_autofree char *whole = g_strndup(unit[0]->path, sbx_chain_measure_git_folder(unit[0]));
    g_autoptr(GHashTable) own = g_hash_table_new(g_str_hash, g_str_equal);
    gint64 began_at = G_MAXINT64;
    for (guint i = 0; i < count; i++) {
        g_hash_table_add(own, unit[i]->path);
        began_at = MIN(began_at, sbx_chain_get_step(unit[i], 0)->began_at);
    }
    g_autoptr(GArray) all = sbx_list_beneath(root->fd, sbx_relative_strip(whole, root->path), TRUE);
    for (guint i = 0; all && i < all->len; i++) {
        const SbxFound *found = &g_array_index(all, SbxFound, i);
        g_autofree char *path = sbx_path_join(root->path, found->path);
        struct stat info;
        if (!S_ISDIR(found->type) && !g_hash_table_contains(own, path) &&
            sbx_stat_beneath(root->fd, found->path, &info) &&
            sbx_stamp_from(&info).mtime / 1000 > began_at)
            return TRUE;
    }
    return !all;
}

/* Refs, the index and the logs only make sense together. An object's name says what is in it, so
 * putting one back does no harm. */
static void plan_unit(SbxChain *const *unit, guint count, gboolean forces)
{
    gboolean has_conflict = FALSE;
    gboolean adds_objects = FALSE;
    for (guint i = 0; i < count; i++) {
        gboolean is_stored = is_object(unit[i]->path);
        plan_chain(unit[i], forces || is_stored);
        has_conflict |= unit[i]->obstacle && !unit[i]->site.is_private;
        adds_objects |= is_stored && unit[i]->needs_work;
    }
    gboolean has_news = !has_conflict && adds_objects && has_other_news(unit, count);
    const SbxChain *top = unit[0];
    gboolean is_new = !top->site.is_private && !sbx_chain_get_step(top, 0)->before.stamp.mode &&
                      strlen(top->path) == sbx_chain_measure_git_folder(top);
    for (guint i = 0; i < count; i++) {
        SbxChain *chain = unit[i];
        if (has_conflict || (has_news && is_new && !forces))
            block(chain, GIT_CHANGED_SINCE);
        else if (has_news && is_object(chain->path))
            chain->is_spared = !sbx_chain_get_step(chain, 0)->before.stamp.mode;
    }
}

static void choose_more(const GPtrArray *chains)
{
    for (guint start = 0, end = 0; start < chains->len; start = end) {
        gboolean is_chosen = FALSE;
        end = find_unit_end(chains, start);
        for (guint i = start; i < end; i++) {
            const SbxChain *chain = chains->pdata[i];
            is_chosen |= chain->is_chosen && !chain->site.is_private;
        }
        for (guint i = start; i < end; i++)
            ((SbxChain *)chains->pdata[i])->is_chosen |= is_chosen;
    }
    const char *next = NULL;
    for (guint i = chains->len; i-- > 0;) {
        SbxChain *chain = chains->pdata[i];
        chain->is_chosen |= next && !g_str_equal(next, chain->path) &&
                            sbx_path_is_within(next, chain->path) &&
                            S_ISDIR(sbx_chain_get_step(chain, 0)->before.stamp.mode) &&
                            !S_ISDIR(sbx_chain_get_last(chain)->after.stamp.mode);
        next = chain->is_chosen ? chain->path : next;
    }
}

void sbx_undo_plan(GPtrArray *chains, gboolean forces)
{
    choose_more(chains);
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < chains->len; i++)
        if (((SbxChain *)chains->pdata[i])->is_chosen)
            g_ptr_array_add(chosen, chains->pdata[i]);
    for (guint start = 0, end = 0; start < chosen->len; start = end) {
        SbxChain **first = (SbxChain **)chosen->pdata + start;
        end = find_unit_end(chosen, start);
        if (sbx_chain_measure_git_folder(*first))
            plan_unit(first, end - start, forces);
        else
            plan_chain(*first, forces);
    }
}
