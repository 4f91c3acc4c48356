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
    WATCHED_DIRS_MAX = 32,
};

static void walk(SbxScan *scan, const char *folder, const SbxStep *step, guint links);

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
static const SbxStep *compile(SbxScan *scan, const SbxStep *start, const char *pattern)
{
    g_autofree char *key = g_strdup_printf("%p %p %s", start->match, start->next, pattern);
    const SbxStep *first = g_hash_table_lookup(scan->chains, key);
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
        g_ptr_array_add(scan->steps, step);
        *link = step;
        link = &step->next;
    }
    *link = start->next;
    g_hash_table_insert(scan->chains, g_steal_pointer(&key), (void *)first);
    return first;
}

const SbxStep *sbx_walk_compile(SbxScan *scan, SbxMatch *match, const char *pattern)
{
    return compile(scan, &(SbxStep){.match = match}, pattern);
}

static gboolean count_looks(SbxScan *scan, gsize count, const char *folder)
{
    guint64 before = scan->looked_at;
    scan->looked_at += count;
    if (!scan->error && scan->looked_at > LOOKS_MAX)
        sbx_error_set(&scan->error, SBX_ERROR_LIMIT,
                      "the search for protected files passed %d names, in %s; leave a large folder "
                      "out with --unprotect, or narrow a ** rule",
                      LOOKS_MAX, folder);
    if (!scan->error && before >> 12 != scan->looked_at >> 12 &&
        !sbx_wait_check(scan->wait, &scan->error))
        sbx_error_add_prefix(&scan->error, "searching %s", folder);
    return !scan->error;
}

/* An earlier sandbox may have shut the folder, to open it again once the search has passed. */
static void meet_shut_folder(SbxScan *scan, const char *folder, SbxMatch *match,
                             gboolean needed_list)
{
    struct stat info;
    if (!sbx_match_restricts(match) || lstat(folder, &info) < 0)
        return;
    gboolean can_open = info.st_uid == geteuid() && sbx_scan_may_write(scan, folder);
    if (can_open || (needed_list && match->mark == SBX_MARK_DENY_READ && access(folder, X_OK) == 0))
        sbx_scan_add_path(scan, match, folder, match->mark);
}

GArray *sbx_walk_list(SbxScan *scan, const char *folder, SbxMatch *match)
{
    GArray *listing = g_hash_table_lookup(scan->listings, folder);
    if (listing)
        return count_looks(scan, listing->len, folder) ? g_array_ref(listing) : NULL;
    if (!(listing = sbx_folder_read(folder))) {
        if (errno == EACCES)
            meet_shut_folder(scan, folder, match, TRUE);
        else if (errno != ENOENT && errno != ENOTDIR && !scan->error &&
                 sbx_scan_may_write(scan, folder))
            sbx_error_set_errno(&scan->error, "cannot search %s", folder);
        return NULL;
    }
    /* The search for files that the host executes never comes back to a folder. */
    if (!(match->flags & SBX_MARK_BUILT_IN) || match->mark == SBX_MARK_DENY_READ)
        g_hash_table_insert(scan->listings, g_strdup(folder), g_array_ref(listing));
    count_looks(scan, listing->len, folder);
    return listing;
}

/* Whether the sandbox sees the folder, or something in it. */
static gboolean matters(const SbxScan *scan, const char *folder)
{
    const GPtrArray *mounts = scan->policy.mounts;
    for (guint i = 0; !scan->policy.shows_host && i < mounts->len; i++) {
        const char *shared = ((SbxMount *)mounts->pdata[i])->host;
        if (sbx_path_is_within(folder, shared) || sbx_path_is_within(shared, folder))
            return TRUE;
    }
    return scan->policy.shows_host && !sbx_path_is_kernels(folder);
}

static void watch(SbxScan *scan, const char *folder, const SbxStep *step)
{
    if (scan->watcher && !scan->error && sbx_match_restricts(step->match) && matters(scan, folder))
        sbx_watcher_add(scan->watcher, folder, step, &scan->error);
}

static void note_watched_dir(SbxScan *scan, SbxMatch *match, const char *folder)
{
    if (!match->watched_dirs || scan->changes || !sbx_scan_may_write(scan, folder))
        return;
    sbx_strings_add(match->watched_dirs, folder, NULL);
    if (match->watched_dirs->len > WATCHED_DIRS_MAX)
        g_clear_pointer(&match->watched_dirs, g_ptr_array_unref);
}

static void go_on(SbxScan *scan, const char *path, SbxMatch *match, const SbxStep *next,
                  guint links)
{
    if (next)
        walk(scan, path, next, links);
    else
        sbx_scan_add_path(scan, match, path, match->mark);
}

/* A link where a sandbox can write may be a sandbox's work, so it leads no allow rule anywhere. */
static void cross_link(SbxScan *scan, const char *folder, const char *path, const SbxStep *step,
                       guint links)
{
    SbxMatch *match = step->match;
    gboolean denies = match->mark > SBX_MARK_SCRATCH;
    if (!denies && (match->mark < SBX_MARK_ALLOW_WRITE || step->after_wildcard ||
                    step->kind != SBX_STEP_NAME || sbx_scan_may_write(scan, folder))) {
        g_free(match->unfollowed);
        match->unfollowed = g_strdup(path);
        return;
    }
    sbx_scan_add_path(scan, match, path, denies ? SBX_MARK_PIN : SBX_MARK_LINK);
    g_autofree char *target = links < LINKS_MAX ? g_file_read_link(path, NULL) : NULL;
    g_autofree char *pattern = target ? sbx_glob_escape(target) : NULL;
    if (pattern)
        go_on(scan, *target == '/' ? "/" : folder, match, compile(scan, step, pattern), links + 1);
}

static void visit(SbxScan *scan, const char *folder, const char *name, const SbxStep *step,
                  guint links)
{
    g_autofree char *path = sbx_path_join(folder, name);
    struct stat info;
    if (sbx_path_is_within(path, "/proc") || !count_looks(scan, 1, folder))
        return;
    gboolean exists = lstat(path, &info) == 0;
    gboolean is_shut = !exists && errno == EACCES;
    if (exists ? !step->next || !S_ISDIR(info.st_mode) : !step->after_any_depth)
        sbx_rebuilder_want(scan->rebuilder, folder, step->match, FALSE);
    if (is_shut) {
        meet_shut_folder(scan, folder, step->match, FALSE);
    } else if (!exists || (step->next && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))) {
        note_watched_dir(scan, step->match, folder);
    } else {
        /* The folder is watched, so that the path is covered again when the host replaces it. */
        if (step->after_any_depth)
            watch(scan, folder, step);
        if (S_ISLNK(info.st_mode))
            cross_link(scan, folder, path, step, links);
        else
            go_on(scan, path, step->match, step->next, links);
    }
}

static void try_name(SbxScan *scan, const char *folder, const SbxListed *listed,
                     const SbxStep *step, guint links)
{
    if (step->kind == SBX_STEP_WILDCARD && sbx_glob_name_matches(step->name, listed->name)) {
        visit(scan, folder, listed->name, step, links);
    } else if (step->kind == SBX_STEP_ANY_DEPTH && listed->type == DT_DIR) {
        g_autofree char *path = sbx_path_join(folder, listed->name);
        if (!g_str_equal(path, "/sys"))
            walk(scan, path, step, links);
    }
}

static void walk(SbxScan *scan, const char *folder, const SbxStep *step, guint links)
{
    if (scan->error)
        return;
    gboolean is_followed = sbx_rebuilder_follow(scan->rebuilder, folder, step);
    if (step->kind == SBX_STEP_UP) {
        g_autofree char *parent = g_path_get_dirname(folder);
        go_on(scan, parent, step->match, step->next, links);
        return;
    }
    /* A whole tree is watched if it is rebuilt, or if the sandbox could make a match in it. */
    gboolean in_tree = step->after_any_depth || step->kind == SBX_STEP_ANY_DEPTH;
    if (!in_tree || is_followed || sbx_scan_may_write(scan, folder))
        watch(scan, folder, step);
    if (step->kind == SBX_STEP_NAME) {
        visit(scan, folder, step->name, step, links);
        return;
    }
    g_autoptr(GArray) listing =
        matters(scan, folder) ? sbx_walk_list(scan, folder, step->match) : NULL;
    if (!listing)
        return;
    note_watched_dir(scan, step->match, folder);
    if (is_followed)
        sbx_rebuilder_want(scan->rebuilder, folder, step->match, in_tree);
    if (is_followed && step->kind == SBX_STEP_ANY_DEPTH)
        step->match->span += listing->len;
    if (step->kind == SBX_STEP_ANY_DEPTH)
        go_on(scan, folder, step->match, step->next, links);
    for (guint i = 0; i < listing->len; i++)
        try_name(scan, folder, &g_array_index(listing, SbxListed, i), step, links);
}

void sbx_walk(SbxScan *scan, const char *folder, const SbxStep *step)
{
    g_autofree SbxStart *start = g_malloc(sizeof *start + strlen(folder) + 1);
    start->step = step;
    memcpy(start->folder, folder, strlen(folder) + 1);
    if (sbx_match_restricts(step->match) && !g_hash_table_contains(scan->starts, start))
        g_hash_table_add(scan->starts, g_steal_pointer(&start));
    walk(scan, folder, step, 0);
}

void sbx_walk_name(SbxScan *scan, const char *folder, const char *name, const SbxStep *step)
{
    if (step->kind == SBX_STEP_NAME) {
        if (g_str_equal(step->name, name))
            visit(scan, folder, name, step, 0);
        return;
    }
    g_autofree char *path = sbx_path_join(folder, name);
    struct stat info = {0};
    if (step->kind == SBX_STEP_ANY_DEPTH)
        lstat(path, &info);
    try_name(scan, folder, &(SbxListed){(char *)name, IFTODT(info.st_mode)}, step, 0);
}
