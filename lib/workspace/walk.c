/* Follows a pattern through the host's folders, one name at a time, so that every symlink on the
 * way is seen. Where a match could appear later, the rest of the pattern is left to the decision by
 * name, or in a read-only folder is watched for. */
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
    SEARCH_LOOKS_MAX = 100000,
};

static void walk(SbxScan *scan, const char *folder, const SbxStep *step, guint links);
static void search(SbxScan *scan, const char *folder, const SbxStep *step, guint links);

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
                      "the search for a rule's matches passed %d names, in %s; narrow the rule",
                      LOOKS_MAX, folder);
    if (!scan->error && before >> 12 != scan->looked_at >> 12 &&
        !sbx_wait_check(scan->wait, &scan->error))
        sbx_error_add_prefix(&scan->error, "searching %s", folder);
    return !scan->error;
}

static GArray *list(SbxScan *scan, const char *folder, const SbxStep *step)
{
    GArray *listing = g_hash_table_lookup(scan->listings, folder);
    if (!listing && (listing = sbx_folder_read(folder)))
        g_hash_table_insert(scan->listings, g_strdup(folder), listing);
    /* Its names can still be guessed. */
    if (!listing && step->match->mark == SBX_MARK_DENY_READ && access(folder, X_OK) == 0)
        sbx_scan_add_pattern(scan, folder, step);
    return listing && count_looks(scan, listing->len, folder) ? g_array_ref(listing) : NULL;
}

static gboolean is_shared(const SbxScan *scan, const char *folder)
{
    for (guint i = 0; i < scan->policy.mounts->len; i++)
        if (sbx_path_is_within(folder, ((SbxMount *)scan->policy.mounts->pdata[i])->host))
            return TRUE;
    return FALSE;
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

static void note_room(SbxScan *scan, SbxMatch *match, const char *folder)
{
    match->reaches_writable |= sbx_scan_may_write(scan, folder);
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
    if (!step->after_any_depth && (!exists || !step->next || !S_ISDIR(info.st_mode)))
        sbx_rebuilder_want(scan->rebuilder, folder, step->match);
    if (!exists || (step->next && !S_ISDIR(info.st_mode) && !S_ISLNK(info.st_mode))) {
        note_room(scan, step->match, folder);
    } else if (S_ISLNK(info.st_mode)) {
        cross_link(scan, folder, path, step, links);
    } else {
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
            search(scan, path, step, links);
    }
}

/* An allow needs a mount for each match. For a deny, the matches are only shown to the user. */
static void search(SbxScan *scan, const char *folder, const SbxStep *step, guint links)
{
    gboolean denies = step->match->mark > SBX_MARK_SCRATCH;
    if (step->kind == SBX_STEP_ANY_DEPTH)
        go_on(scan, folder, step->match, step->next, links);
    if (scan->error || !matters(scan, folder) ||
        (step->kind == SBX_STEP_ANY_DEPTH && denies &&
         (!scan->searches || scan->looked_at > SEARCH_LOOKS_MAX)))
        return;
    g_autoptr(GArray) listing = list(scan, folder, step);
    if (listing)
        note_room(scan, step->match, folder);
    if (listing && !step->after_any_depth && step->kind == SBX_STEP_WILDCARD)
        sbx_rebuilder_want(scan->rebuilder, folder, step->match);
    for (guint i = 0; listing && i < listing->len; i++)
        try_name(scan, folder, &g_array_index(listing, SbxListed, i), step, links);
}

/* The matches at the top of each shared folder may be symlinks, whose targets count too. */
static void enter_shares(SbxScan *scan, const char *folder, const SbxStep *step, guint links)
{
    for (guint i = 0; i < scan->policy.mounts->len; i++) {
        const char *shared = ((SbxMount *)scan->policy.mounts->pdata[i])->host;
        if (sbx_path_is_within(shared, folder) && !g_str_equal(shared, folder))
            search(scan, shared, step, links);
    }
}

static void walk(SbxScan *scan, const char *folder, const SbxStep *step, guint links)
{
    if (scan->error)
        return;
    if (step->kind == SBX_STEP_UP) {
        g_autofree char *parent = g_path_get_dirname(folder);
        go_on(scan, parent, step->match, step->next, links);
        return;
    }
    gboolean denies = step->match->mark > SBX_MARK_SCRATCH && matters(scan, folder);
    gboolean is_writable = sbx_scan_may_write(scan, folder);
    gboolean is_covered = step->after_any_depth && links == 0;
    /* A VM's file server can hide by name at no cost to other files. */
    if (denies && !is_covered &&
        (step->kind == SBX_STEP_ANY_DEPTH || is_writable ||
         (!scan->policy.shows_host && is_shared(scan, folder))))
        sbx_scan_add_pattern(scan, folder, step);
    if (denies && step->kind == SBX_STEP_ANY_DEPTH) {
        enter_shares(scan, folder, step, links);
    } else if (denies && !is_writable && !step->after_any_depth) {
        sbx_rebuilder_follow(scan->rebuilder, folder, step);
        if (scan->watcher && !scan->error)
            sbx_watcher_add(scan->watcher, folder, step, &scan->error);
    }
    if (step->kind == SBX_STEP_NAME)
        visit(scan, folder, step->name, step, links);
    else
        search(scan, folder, step, links);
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
    try_name(scan, folder, &(SbxListed){(char *)name}, step, 0);
}
