/* Follows a pattern through the host's folders, one name at a time, so that every symlink on the
 * way is seen, and every folder where a match could appear is watched. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/mounts.h"
#include "workspace/scan-private.h"

enum {
    LOOKS_MAX = 5000000,
    LINKS_MAX = 40,
    FRONTIER_MAX = 32,
};

static void walk(SbxSurvey *survey, const char *folder, const SbxStep *step, guint links);

void sbx_step_free(SbxStep *step)
{
    g_free(step->name);
    g_free(step);
}

static SbxStepKind kind_of(const char *name)
{
    if (g_str_equal(name, ".."))
        return SBX_STEP_UP;
    if (g_str_equal(name, "**"))
        return SBX_STEP_ANY_DEPTH;
    return sbx_glob_is_wild(name) ? SBX_STEP_WILDCARD : SBX_STEP_NAME;
}

/* The steps of `pattern`, in place of `start`. */
static const SbxStep *compile(SbxSurvey *survey, const SbxStep *start, const char *pattern)
{
    g_autofree char *key = g_strdup_printf("%p %p %s", start->finding, start->next, pattern);
    const SbxStep *first = g_hash_table_lookup(survey->chains, key);
    if (first)
        return first;
    g_auto(GStrv) names = g_strsplit(pattern, "/", -1);
    SbxStep model = *start;
    const SbxStep **link = &first;
    for (char **name = names; *name; name++) {
        if (!**name || g_str_equal(*name, "."))
            continue;
        SbxStep *step = g_memdup2(&model, sizeof model);
        step->kind = kind_of(*name);
        step->name = step->kind == SBX_STEP_NAME ? sbx_glob_unescape(*name) : g_strdup(*name);
        model.after_any_depth |= step->kind == SBX_STEP_ANY_DEPTH;
        model.after_wildcard |= sbx_glob_is_wild(*name);
        g_ptr_array_add(survey->steps, step);
        *link = step;
        link = &step->next;
    }
    *link = start->next;
    g_hash_table_insert(survey->chains, g_steal_pointer(&key), (void *)first);
    return first;
}

const SbxStep *sbx_walk_compile(SbxSurvey *survey, SbxFinding *finding, const char *pattern)
{
    return compile(survey, &(SbxStep){.finding = finding}, pattern);
}

static gboolean count_looks(SbxSurvey *survey, gsize count, const char *folder)
{
    guint64 before = survey->looked_at;
    survey->looked_at += count;
    if (!survey->error && survey->looked_at > LOOKS_MAX)
        sbx_error_set(&survey->error, SBX_ERROR_LIMIT,
                      "the search for protected files passed %d names, in %s; leave a large folder "
                      "out with --unprotect, or narrow a ** rule",
                      LOOKS_MAX, folder);
    if (!survey->error && before >> 12 != survey->looked_at >> 12 &&
        !sbx_wait_check(survey->wait, &survey->error))
        sbx_error_add_prefix(&survey->error, "searching %s", folder);
    return !survey->error;
}

/* An earlier sandbox may have shut the folder, to open it again once the search has passed. */
static void meet_shut_folder(SbxSurvey *survey, const char *folder, SbxFinding *finding,
                             gboolean needed_list)
{
    struct stat info;
    if (!sbx_finding_restricts(finding) || lstat(folder, &info) < 0)
        return;
    gboolean can_open = info.st_uid == geteuid() && sbx_survey_may_write(survey, folder);
    if (can_open ||
        (needed_list && finding->mark == SBX_MARK_DENY_READ && access(folder, X_OK) == 0))
        sbx_survey_found(survey, finding, folder, finding->mark);
}

GArray *sbx_walk_list(SbxSurvey *survey, const char *folder, SbxFinding *finding)
{
    GArray *listing = g_hash_table_lookup(survey->listings, folder);
    if (listing)
        return count_looks(survey, listing->len, folder) ? g_array_ref(listing) : NULL;
    if (!(listing = sbx_folder_read(folder))) {
        if (errno == EACCES)
            meet_shut_folder(survey, folder, finding, TRUE);
        else if (errno != ENOENT && errno != ENOTDIR && !survey->error &&
                 sbx_survey_may_write(survey, folder))
            sbx_error_set_errno(&survey->error, "cannot search %s", folder);
        return NULL;
    }
    /* The search for files that the host executes never comes back to a folder. */
    if (!(finding->flags & SBX_MARK_BUILT_IN) || finding->mark == SBX_MARK_DENY_READ)
        g_hash_table_insert(survey->listings, g_strdup(folder), g_array_ref(listing));
    count_looks(survey, listing->len, folder);
    return listing;
}

/* Whether the sandbox sees the folder, or something in it. */
static gboolean matters(const SbxSurvey *survey, const char *folder)
{
    const GPtrArray *mounts = survey->policy.mounts;
    for (guint i = 0; !survey->policy.shows_host && i < mounts->len; i++) {
        const char *shared = ((SbxMount *)mounts->pdata[i])->host;
        if (sbx_path_is_within(folder, shared) || sbx_path_is_within(shared, folder))
            return TRUE;
    }
    return survey->policy.shows_host && !sbx_path_is_kernels(folder);
}

static void watch(SbxSurvey *survey, const char *folder, const SbxStep *step)
{
    if (survey->watcher && !survey->error && sbx_finding_restricts(step->finding) &&
        matters(survey, folder))
        sbx_watcher_add(survey->watcher, folder, step, &survey->error);
}

static void note_frontier(SbxSurvey *survey, SbxFinding *finding, const char *folder)
{
    if (!finding->frontier || survey->changes || !sbx_survey_may_write(survey, folder))
        return;
    sbx_strings_add(finding->frontier, folder, NULL);
    if (finding->frontier->len > FRONTIER_MAX)
        g_clear_pointer(&finding->frontier, g_ptr_array_unref);
}

static void go_on(SbxSurvey *survey, const char *path, SbxFinding *finding, const SbxStep *next,
                  guint links)
{
    if (next)
        walk(survey, path, next, links);
    else
        sbx_survey_found(survey, finding, path, finding->mark);
}

/* A link where a sandbox can write may be a sandbox's work, so it leads no allow rule anywhere. */
static void cross_link(SbxSurvey *survey, const char *folder, const char *path, const SbxStep *step,
                       guint links)
{
    SbxFinding *finding = step->finding;
    gboolean denies = finding->mark > SBX_MARK_SCRATCH;
    if (!denies && (finding->mark < SBX_MARK_ALLOW_WRITE || step->after_wildcard ||
                    step->kind != SBX_STEP_NAME || sbx_survey_may_write(survey, folder))) {
        g_free(finding->unfollowed);
        finding->unfollowed = g_strdup(path);
        return;
    }
    sbx_survey_found(survey, finding, path, denies ? SBX_MARK_PIN : SBX_MARK_LINK);
    g_autofree char *target = links < LINKS_MAX ? g_file_read_link(path, NULL) : NULL;
    g_autofree char *pattern = target ? sbx_glob_escape(target) : NULL;
    if (pattern)
        go_on(survey, *target == '/' ? "/" : folder, finding, compile(survey, step, pattern),
              links + 1);
}

static void visit(SbxSurvey *survey, const char *folder, const char *name, const SbxStep *step,
                  guint links)
{
    g_autofree char *path = sbx_path_join(folder, name);
    struct stat info;
    if (sbx_path_is_within(path, "/proc") || !count_looks(survey, 1, folder))
        return;
    gboolean exists = lstat(path, &info) == 0;
    gboolean is_shut = !exists && errno == EACCES;
    if (exists ? !step->next || !S_ISDIR(info.st_mode) : !step->after_any_depth)
        sbx_rebuilder_want(survey->rebuilder, folder, step->finding, FALSE);
    if (is_shut) {
        meet_shut_folder(survey, folder, step->finding, FALSE);
    } else if (!exists || (step->next && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))) {
        note_frontier(survey, step->finding, folder);
    } else {
        /* So that it is covered again when the host replaces it. */
        if (step->after_any_depth)
            watch(survey, folder, step);
        if (S_ISLNK(info.st_mode))
            cross_link(survey, folder, path, step, links);
        else
            go_on(survey, path, step->finding, step->next, links);
    }
}

static void try_name(SbxSurvey *survey, const char *folder, const SbxListed *listed,
                     const SbxStep *step, guint links)
{
    if (step->kind == SBX_STEP_WILDCARD && sbx_glob_name_matches(step->name, listed->name)) {
        visit(survey, folder, listed->name, step, links);
    } else if (step->kind == SBX_STEP_ANY_DEPTH && listed->type == DT_DIR) {
        g_autofree char *path = sbx_path_join(folder, listed->name);
        if (!g_str_equal(path, "/sys"))
            walk(survey, path, step, links);
    }
}

static void walk(SbxSurvey *survey, const char *folder, const SbxStep *step, guint links)
{
    if (survey->error)
        return;
    gboolean is_followed = sbx_rebuilder_follow(survey->rebuilder, folder, step);
    if (step->kind == SBX_STEP_UP) {
        g_autofree char *parent = g_path_get_dirname(folder);
        go_on(survey, parent, step->finding, step->next, links);
        return;
    }
    /* A whole tree is watched if it is rebuilt, or if the sandbox could make a match in it. */
    gboolean in_tree = step->after_any_depth || step->kind == SBX_STEP_ANY_DEPTH;
    if (!in_tree || is_followed || sbx_survey_may_write(survey, folder))
        watch(survey, folder, step);
    if (step->kind == SBX_STEP_NAME) {
        visit(survey, folder, step->name, step, links);
        return;
    }
    g_autoptr(GArray) listing =
        matters(survey, folder) ? sbx_walk_list(survey, folder, step->finding) : NULL;
    if (!listing)
        return;
    note_frontier(survey, step->finding, folder);
    if (is_followed)
        sbx_rebuilder_want(survey->rebuilder, folder, step->finding, in_tree);
    if (is_followed && step->kind == SBX_STEP_ANY_DEPTH)
        step->finding->span += listing->len;
    if (step->kind == SBX_STEP_ANY_DEPTH)
        go_on(survey, folder, step->finding, step->next, links);
    for (guint i = 0; i < listing->len; i++)
        try_name(survey, folder, &g_array_index(listing, SbxListed, i), step, links);
}

void sbx_walk(SbxSurvey *survey, const char *folder, const SbxStep *step)
{
    g_autofree SbxStart *start = g_malloc(sizeof *start + strlen(folder) + 1);
    start->step = step;
    memcpy(start->folder, folder, strlen(folder) + 1);
    if (sbx_finding_restricts(step->finding) && !g_hash_table_contains(survey->starts, start))
        g_hash_table_add(survey->starts, g_steal_pointer(&start));
    walk(survey, folder, step, 0);
}

void sbx_walk_name(SbxSurvey *survey, const char *folder, const char *name, const SbxStep *step)
{
    if (step->kind == SBX_STEP_NAME) {
        if (g_str_equal(step->name, name))
            visit(survey, folder, name, step, 0);
        return;
    }
    g_autofree char *path = sbx_path_join(folder, name);
    struct stat info = {0};
    if (step->kind == SBX_STEP_ANY_DEPTH)
        lstat(path, &info);
    try_name(survey, folder, &(SbxListed){(char *)name, IFTODT(info.st_mode)}, step, 0);
}
