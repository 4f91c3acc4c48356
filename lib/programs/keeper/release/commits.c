/* Releases what a checkout, a merge or a reset has taken from a commit that the host had. */
#include "base/file.h"
#include "base/text.h"
#include "held/evidence.h"
#include "held/listing.h"
#include "held/marks.h"
#include "programs/keeper/release/release-private.h"
#include "programs/keeper/release/tips.h"
#include "workspace/git.h"

enum {
    QUESTIONS_MAX = 500
};

/* Returns the top of the work tree that a path of the host is in, or NULL. */
static char *find_top(const char *host_path)
{
    g_autofree char *top = g_strdup(host_path);
    for (char *slash = NULL; (slash = strrchr(top, '/')) && slash > top;) {
        *slash = '\0';
        g_autofree char *dot_git = sbx_path_join(top, ".git");
        if (access(dot_git, F_OK) == 0)
            return g_steal_pointer(&top);
    }
    return NULL;
}

/* The ids that the content may have in a commit. Git may have added carriage returns to it. */
static GPtrArray *list_ids(const SbxCandidate *candidate, const char *like)
{
    GPtrArray *ids = sbx_strings_new();
    GBytes *content = candidate->version.bytes;
    gsize size = 0;
    const guint8 *bytes = g_bytes_get_data(content, &size);
    g_autoptr(GByteArray) plain = g_byte_array_sized_new((guint)size);
    for (gsize i = 0; i < size; i++)
        if (bytes[i] != '\r' || i + 1 == size || bytes[i + 1] != '\n')
            g_byte_array_append(plain, bytes + i, 1);
    g_autoptr(GBytes) stripped = g_bytes_new_static(plain->data, plain->len);
    g_ptr_array_add(ids, sbx_git_hash_object("blob", content, like));
    if (plain->len < size)
        g_ptr_array_add(ids, sbx_git_hash_object("blob", stripped, like));
    return ids;
}

/* The files whose absence a removal means, by their paths in the repository. */
static GPtrArray *list_removed(const SbxCandidate *candidate, const char *path)
{
    GPtrArray *paths = sbx_strings_new();
    g_autoptr(GArray) below =
        sbx_holds_list_replaced(candidate->overlay->holds, candidate->relative);
    if (!S_ISDIR(candidate->base.version.stamp.mode))
        sbx_strings_add(paths, path, NULL);
    for (guint i = 0; i < below->len; i++) {
        const SbxFound *found = &g_array_index(below, SbxFound, i);
        if (!S_ISDIR(found->type))
            g_ptr_array_add(paths, sbx_relative_join(
                                       path, sbx_relative_strip(found->path, candidate->relative)));
    }
    return paths;
}

static void ask_about(GPtrArray *arguments, const SbxCandidate *candidate, const char *path,
                      const char *like)
{
    gboolean is_removal = !candidate->version.stamp.mode;
    g_autoptr(GPtrArray) items =
        is_removal ? list_removed(candidate, path) : list_ids(candidate, like);
    for (guint i = 0; i < items->len; i++)
        sbx_strings_add(arguments, is_removal ? "-" : items->pdata[i],
                        is_removal ? items->pdata[i] : path, NULL);
}

static gboolean is_shown(const SbxEvidence *evidence, const SbxCandidate *candidate,
                         const char *path, const char *like)
{
    gboolean is_removal = !candidate->version.stamp.mode;
    g_autoptr(GPtrArray) items =
        is_removal ? list_removed(candidate, path) : list_ids(candidate, like);
    for (guint i = 0; i < items->len; i++) {
        if (is_removal && !sbx_evidence_shows_absence(evidence, items->pdata[i]))
            return FALSE;
        if (!is_removal &&
            sbx_evidence_shows_blob(evidence, path, candidate->version.stamp.mode, items->pdata[i]))
            return TRUE;
    }
    return is_removal;
}

static GBytes *join_tips(const GPtrArray *tips)
{
    g_autofree char *joined = g_strjoinv("\n", (char **)tips->pdata);
    return g_bytes_new_take(g_strconcat(joined, "\n", NULL), strlen(joined) + 1);
}

/* Nearly every file is missing from some old commit, which is no reason to release a plain rm. */
static void keep_plain_removals(GPtrArray *candidates, const char *top, const char *own,
                                const char *git, const GPtrArray *tips)
{
    g_autoptr(GPtrArray) arguments = sbx_strings_new();
    sbx_strings_add(arguments, "checked_out_without", own, NULL);
    for (guint i = 0; i < candidates->len && arguments->len < QUESTIONS_MAX; i++) {
        const SbxCandidate *candidate = candidates->pdata[i];
        if (!candidate->version.stamp.mode)
            sbx_strings_add(arguments, sbx_relative_strip(candidate->host_path, top), NULL);
    }
    g_autoptr(GBytes) input = join_tips(tips);
    g_autoptr(GBytes) output =
        arguments->len > 2 ? sbx_git_ask(sbx_strv(arguments), git, input, sbx_keeper_wait(), NULL)
                           : NULL;
    g_autoptr(GPtrArray) paths = sbx_git_split_records(output);
    for (guint i = candidates->len; i-- > 0;) {
        const SbxCandidate *candidate = candidates->pdata[i];
        if (!candidate->version.stamp.mode &&
            !(paths &&
              g_strv_contains(sbx_strv(paths), sbx_relative_strip(candidate->host_path, top))))
            g_ptr_array_remove_index(candidates, i);
    }
}

static void release_some(SbxCandidate **candidates, guint count, const char *top, const char *git,
                         const GPtrArray *tips)
{
    const char *like = tips->pdata[0];
    g_autoptr(GPtrArray) arguments = sbx_strings_new();
    sbx_strings_add(arguments, "evidence", NULL);
    for (guint i = 0; i < count; i++)
        ask_about(arguments, candidates[i], sbx_relative_strip(candidates[i]->host_path, top),
                  like);
    g_autoptr(GBytes) input = join_tips(tips);
    g_autoptr(GBytes) batch = sbx_git_ask(sbx_strv(arguments), git, input, sbx_keeper_wait(), NULL);
    g_autoptr(SbxEvidence) evidence = batch ? sbx_evidence_new(batch, tips) : NULL;
    for (guint i = 0; evidence && i < count; i++) {
        SbxCandidate *candidate = candidates[i];
        const char *path = sbx_relative_strip(candidate->host_path, top);
        if (is_shown(evidence, candidate, path, like))
            sbx_candidate_release(candidate);
        else
            sbx_holds_mark(candidate->overlay->holds, candidate->relative, &candidate->version);
    }
}

static void release_in(void *top, void *value, void *unused)
{
    GPtrArray *candidates = value;
    g_autofree char *dot_git = sbx_path_join(top, ".git");
    g_autofree char *common = sbx_git_find_common_folder(dot_git);
    g_autofree char *git = sbx_path_resolve(common);
    g_autoptr(GPtrArray) tips = sbx_tips_list_trusted(git);
    g_autofree char *pointed = sbx_git_find_own_folder(dot_git);
    g_autofree char *own = sbx_path_resolve(pointed);
    if (tips->len == 0 || !sbx_relative_strip(own, git))
        return;
    keep_plain_removals(candidates, top, sbx_relative_strip(own, git), git, tips);
    for (guint at = 0; at < candidates->len; at += QUESTIONS_MAX)
        release_some((SbxCandidate **)candidates->pdata + at,
                     MIN(candidates->len - at, QUESTIONS_MAX), top, git, tips);
}

void sbx_release_committed(GPtrArray *candidates)
{
    g_autoptr(GHashTable) by_top =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (guint i = 0; i < candidates->len; i++) {
        SbxCandidate *candidate = candidates->pdata[i];
        if (candidate->is_released || candidate->has_conflict ||
            candidate->reason != SBX_HELD_AS_EXECUTED || strstr(candidate->host_path, "/.git/") ||
            sbx_holds_is_marked(candidate->overlay->holds, candidate->relative,
                                &candidate->version))
            continue;
        g_autofree char *top = find_top(candidate->host_path);
        GPtrArray *group = top ? g_hash_table_lookup(by_top, top) : NULL;
        if (top && !group)
            g_hash_table_insert(by_top, g_steal_pointer(&top), group = g_ptr_array_new());
        if (group)
            g_ptr_array_add(group, candidate);
    }
    g_hash_table_foreach(by_top, release_in, NULL);
}
