/* A mount on a hidden path vanishes when the host replaces that path, and cannot be made before the
 * path exists. So each read-only folder that leads to one is rebuilt from its other entries, and is
 * refreshed when the host changes those. A file that a VM shares by itself is refreshed likewise.
 */
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"
#include "policy/glob.h"
#include "workspace/mounts.h"
#include "workspace/scan-private.h"

/* Each name costs a mount at every start. */
enum {
    NAMES_MAX = 10000, /* in one folder */
    TOUCHED_MAX = 4096,
};

typedef struct {
    char *folder;
    SbxMatch *match;
} Request;

struct SbxRebuilder {
    SbxScan *scan;
    SbxStep list;
    GArray *requests;
    SbxView *planned;
    /* These tables are keyed by path. */
    GHashTable *steps;   /* the set of steps that have come to a folder */
    GHashTable *wanted;  /* a match that needs the folder rebuilt */
    GHashTable *folders; /* the set of names in each rebuilt folder */
    /* Sets of paths: */
    GHashTable *mounted; /* those that lead to a mount of the first view */
    GHashTable *guarded; /* the same for the latest view */
    GHashTable *files;   /* those that are shared without their folder */
    GHashTable *touched;
    gboolean overflowed;
};

static GHashTable *new_table(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

static void clear_request(void *request)
{
    g_free(((Request *)request)->folder);
}

SbxRebuilder *sbx_rebuilder_new(SbxScan *scan)
{
    SbxRebuilder *self = g_new(SbxRebuilder, 1);
    *self = (SbxRebuilder){
        .scan = scan,
        .list = {.kind = SBX_STEP_LIST},
        .requests = g_array_new(FALSE, FALSE, sizeof(Request)),
        .planned = sbx_view_new(),
        .steps = new_table((GDestroyNotify)g_hash_table_unref),
        .wanted = new_table(NULL),
        .folders = new_table((GDestroyNotify)g_hash_table_unref),
        .mounted = new_table(NULL),
        .guarded = new_table(NULL),
        .files = new_table(NULL),
        .touched = new_table(NULL),
    };
    g_array_set_clear_func(self->requests, clear_request);
    return self;
}

void sbx_rebuilder_free(SbxRebuilder *self)
{
    GHashTable *tables[] = {self->steps,   self->wanted, self->folders, self->mounted,
                            self->guarded, self->files,  self->touched};
    for (gsize i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    g_array_unref(self->requests);
    sbx_view_free(self->planned);
    g_free(self);
}

static gboolean hides(const SbxMatch *match)
{
    return match->mark == SBX_MARK_DENY_READ || match->mark == SBX_MARK_PRIVATE;
}

/* The root is the jail's own, and so needs no rebuilding. */
static gboolean is_read_only(const SbxRebuilder *self, const char *path)
{
    return path[0] && path[1] && sbx_view_get_access(self->scan->view, path) == SBX_VIEW_READ_ONLY;
}

void sbx_rebuilder_follow(SbxRebuilder *self, const char *folder, const SbxStep *step)
{
    if (!hides(step->match))
        return;
    GHashTable *steps = g_hash_table_lookup(self->steps, folder);
    if (!steps)
        g_hash_table_insert(self->steps, g_strdup(folder), steps = g_hash_table_new(NULL, NULL));
    g_hash_table_add(steps, (void *)step);
}

void sbx_rebuilder_want(SbxRebuilder *self, const char *folder, SbxMatch *match)
{
    if (hides(match) && !g_hash_table_contains(self->wanted, folder) &&
        (!self->scan->changed || is_read_only(self, folder)))
        g_array_append_vals(self->requests, &(Request){g_strdup(folder), match}, 1);
}

static gboolean is_readable(void *path, void *value, void *unused)
{
    return access(path, R_OK) == 0;
}

static gboolean is_needed(const Request *request)
{
    const SbxMatch *match = request->match;
    guint matches = g_hash_table_size(match->paths);
    /* libsandbox never replaces its own folders. */
    if (match->mark == SBX_MARK_PRIVATE)
        return matches == 0;
    return !match->is_systems || geteuid() == 0 ||
           g_hash_table_find(match->paths, is_readable, NULL);
}

/* The host can also replace a folder on the way, though hardly the home folder. */
static void grant_requests(SbxRebuilder *self)
{
    for (guint i = 0; i < self->requests->len; i++) {
        const Request *request = &g_array_index(self->requests, Request, i);
        char *folder = request->folder;
        for (gboolean goes_on = is_needed(request); goes_on && is_read_only(self, folder);) {
            goes_on = g_hash_table_insert(self->wanted, g_strdup(folder), request->match) &&
                      !g_str_equal(folder, self->scan->policy.home);
            *strrchr(folder, '/') = '\0';
        }
    }
    g_array_set_size(self->requests, 0);
}

static gboolean has_passed(const SbxRebuilder *self, const char *folder, const SbxStep *step)
{
    GHashTable *steps = g_hash_table_lookup(self->steps, folder);
    return (steps && g_hash_table_contains(steps, step)) || step->kind == SBX_STEP_ANY_DEPTH ||
           sbx_scan_may_write(self->scan, folder);
}

static gboolean has_seen(const SbxRebuilder *self, const char *path, const SbxListed *listed,
                         const SbxStep *step)
{
    if (step->kind == SBX_STEP_WILDCARD ? !sbx_glob_name_matches(step->name, listed->name)
                                        : !g_str_equal(step->name, listed->name))
        return TRUE;
    return step->next ? listed->type != DT_DIR || has_passed(self, path, step->next)
                      : g_hash_table_contains(step->match->paths, path);
}

/* A name that came after the walks passed may be a hidden one. This goes by the name alone, since
 * the host may change the file at any moment. */
static gboolean is_vetted(const SbxRebuilder *self, const char *folder, const char *path,
                          const SbxListed *listed)
{
    GHashTable *set = g_hash_table_lookup(self->steps, folder);
    g_autofree const SbxStep **steps =
        set ? (const SbxStep **)g_hash_table_get_keys_as_array(set, NULL) : NULL;
    for (const SbxStep **step = steps; step && *step; step++)
        if (!has_seen(self, path, listed, *step))
            return FALSE;
    /* This leaves out an editor's copies of a hidden file. */
    SbxFileVerdict verdict =
        sbx_file_rules_decide(self->scan->by_name, path, SBX_USE_READ, &(SbxFileFacts){0});
    return verdict.effect != SBX_FILE_HIDE || verdict.has_openings;
}

/* Returns NULL unless the folder is to be rebuilt. If it cannot be, its names are hidden by name.
 */
static GArray *list_wanted(SbxRebuilder *self, const char *folder)
{
    SbxScan *scan = self->scan;
    SbxMatch *match = g_hash_table_lookup(self->wanted, folder);
    if (!match)
        return NULL;
    if (scan->watcher && !scan->error)
        sbx_watcher_add(scan->watcher, folder, &self->list, &scan->error);
    g_autoptr(GArray) listing = sbx_folder_read(folder);
    if (listing && listing->len <= NAMES_MAX)
        return g_steal_pointer(&listing);
    GHashTable *set = access(folder, X_OK) == 0 ? g_hash_table_lookup(self->steps, folder) : NULL;
    g_autoptr(GList) steps = set ? g_hash_table_get_keys(set) : NULL;
    for (const GList *step = steps; step; step = step->next)
        sbx_scan_add_pattern(scan, folder, step->data);
    return NULL;
}

static void add_names(SbxRebuilder *self, const char *folder, const GArray *listing, SbxView *out);

/* Says whether the name is shown. */
static gboolean add_name(SbxRebuilder *self, const char *folder, const SbxListed *listed,
                         SbxView *out)
{
    g_autofree char *path = sbx_path_join(folder, listed->name);
    gboolean is_folder = listed->type == DT_DIR;
    SbxViewEntry entry = {path, SBX_VIEW_KEPT_LINK, is_folder ? SBX_ENTRY_FOLDER : 0};
    gboolean has_mount = g_hash_table_contains(self->scan->view->by_path, path);
    gboolean is_plain = listed->type != DT_LNK && !has_mount;
    if (is_plain && !is_vetted(self, folder, path, listed))
        return FALSE;
    g_autoptr(GArray) inner = is_plain && is_folder ? list_wanted(self, path) : NULL;
    /* A refresh mounts no guards. */
    if (listed->type != DT_LNK && !inner && g_hash_table_contains(self->guarded, path))
        return FALSE;
    if (listed->type != DT_LNK)
        entry.access = has_mount || inner ? SBX_VIEW_PLACE : SBX_VIEW_KEPT;
    sbx_view_add(out, &entry);
    if (inner)
        add_names(self, path, inner, out);
    return TRUE;
}

static void add_names(SbxRebuilder *self, const char *folder, const GArray *listing, SbxView *out)
{
    GHashTable *names = new_table(NULL);
    g_hash_table_insert(self->folders, g_strdup(folder), names);
    for (guint i = 0; i < listing->len; i++) {
        const SbxListed *listed = &g_array_index(listing, SbxListed, i);
        if (add_name(self, folder, listed, out))
            g_hash_table_add(names, g_strdup(listed->name));
    }
}

static guchar find_type(const char *path)
{
    sbx_autofd int fd = sbx_path_open(path);
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 ? IFTODT(info.st_mode) : DT_UNKNOWN;
}

/* A process sandbox may write in the folder around such a file, and could lead a refresh astray. */
static void watch_shared_files(SbxRebuilder *self)
{
    SbxScan *scan = self->scan;
    if (!scan->watcher || scan->policy.shows_host)
        return;
    for (guint i = 0; !scan->error && i < scan->policy.mounts->len; i++) {
        const char *path = ((SbxMount *)scan->policy.mounts->pdata[i])->host;
        const SbxViewEntry *entry = g_hash_table_lookup(scan->view->by_path, path);
        if (!entry || !(entry->flags & SBX_ENTRY_NEEDS_PLACE) || find_type(path) != DT_REG)
            continue;
        g_autofree char *folder = g_path_get_dirname(path);
        sbx_watcher_add(scan->watcher, folder, &self->list, &scan->error);
        g_hash_table_add(self->files, g_strdup(path));
    }
}

void sbx_rebuilder_plan(SbxRebuilder *self)
{
    watch_shared_files(self);
    grant_requests(self);
    g_autoptr(GList) wanted =
        g_list_sort(g_hash_table_get_keys(self->wanted), (GCompareFunc)strcmp);
    for (GList *each = wanted; each; each = each->next) {
        g_autoptr(GArray) listing =
            g_hash_table_contains(self->folders, each->data) ? NULL : list_wanted(self, each->data);
        if (!listing)
            continue;
        sbx_view_add(self->planned, &(SbxViewEntry){each->data, SBX_VIEW_REBUILT});
        add_names(self, each->data, listing, self->planned);
    }
}

SbxView *sbx_scan_dup_mounts(const SbxScan *scan)
{
    return sbx_view_merge(scan->view, scan->rebuilder->planned);
}

static void add_ancestors(GHashTable *ancestors, const SbxView *view)
{
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        g_autofree char *path = g_strdup(entry->path);
        while (entry->access <= SBX_VIEW_REBUILT && *path &&
               g_hash_table_add(ancestors, g_strdup(path)))
            *strrchr(path, '/') = '\0';
    }
}

void sbx_scan_note_mounted(SbxScan *scan, const SbxView *mounted)
{
    add_ancestors(scan->rebuilder->mounted, mounted);
}

void sbx_rebuilder_note(SbxRebuilder *self, const char *folder, const char *name)
{
    if (g_hash_table_size(self->touched) < TOUCHED_MAX)
        g_hash_table_add(self->touched, sbx_path_join(folder, name));
    else
        self->overflowed = TRUE;
}

void sbx_rebuilder_note_overflow(SbxRebuilder *self)
{
    self->overflowed = TRUE;
}

gboolean sbx_scan_is_stale(const SbxScan *scan)
{
    return scan->rebuilder->overflowed || g_hash_table_size(scan->rebuilder->touched) > 0;
}

static void refresh_path(SbxRebuilder *self, const char *path, SbxView *out);

/* Goes through the names that are shown, and those that the host has. */
static void refresh_folder(SbxRebuilder *self, const char *folder, gboolean exists, SbxView *out)
{
    g_autoptr(GHashTable) paths = new_table(NULL);
    g_autoptr(GList) shown = g_hash_table_get_keys(g_hash_table_lookup(self->folders, folder));
    for (GList *name = shown; name; name = name->next)
        g_hash_table_add(paths, sbx_path_join(folder, name->data));
    g_autoptr(GArray) listing = exists ? list_wanted(self, folder) : NULL;
    for (guint i = 0; listing && i < listing->len; i++)
        g_hash_table_add(paths, sbx_path_join(folder, g_array_index(listing, SbxListed, i).name));
    g_autoptr(GList) all = g_hash_table_get_keys(paths);
    for (GList *path = all; path; path = path->next)
        refresh_path(self, path->data, out);
}

static void refresh_path(SbxRebuilder *self, const char *path, SbxView *out)
{
    g_autofree char *folder = g_path_get_dirname(path);
    GHashTable *names = g_hash_table_lookup(self->folders, folder);
    SbxListed listed = {strrchr(path, '/') + 1, find_type(path)};
    gboolean is_rebuilt = g_hash_table_contains(self->folders, path);
    if (is_rebuilt)
        refresh_folder(self, path, listed.type == DT_DIR, out);
    if (!names || (is_rebuilt && listed.type == DT_DIR) ||
        g_hash_table_contains(self->mounted, path))
        return;
    g_hash_table_remove(self->folders, path);
    if (listed.type != DT_UNKNOWN && add_name(self, folder, &listed, out))
        g_hash_table_add(names, g_strdup(listed.name));
    else if (g_hash_table_remove(names, listed.name))
        sbx_view_add(out, &(SbxViewEntry){(char *)path, SBX_VIEW_ABSENT});
}

/* A rule that has come to cover the file keeps its mount. */
static void refresh_file(SbxRebuilder *self, const char *path, SbxView *out)
{
    const SbxViewEntry *entry = g_hash_table_lookup(self->scan->view->by_path, path);
    if (entry && entry->access <= SBX_VIEW_READ_ONLY)
        sbx_view_add(out,
                     &(SbxViewEntry){(char *)path,
                                     find_type(path) == DT_REG ? entry->access : SBX_VIEW_ABSENT,
                                     SBX_ENTRY_NEEDS_PLACE});
}

SbxView *sbx_scan_refresh_files(SbxScan *scan)
{
    SbxRebuilder *self = scan->rebuilder;
    SbxView *out = sbx_view_new();
    g_autoptr(GList) files = g_hash_table_get_keys(self->files);
    for (GList *path = files; path; path = path->next)
        if (g_hash_table_remove(self->touched, path->data) || self->overflowed)
            refresh_file(self, path->data, out);
    return out;
}

SbxView *sbx_scan_refresh(SbxScan *scan)
{
    SbxRebuilder *self = scan->rebuilder;
    SbxView *out = sbx_view_new();
    grant_requests(self);
    g_hash_table_remove_all(self->guarded);
    add_ancestors(self->guarded, scan->view);
    for (guint i = 0; self->overflowed && i < self->planned->entries->len; i++) {
        const SbxViewEntry *entry = self->planned->entries->pdata[i];
        if (entry->access == SBX_VIEW_REBUILT)
            refresh_folder(self, entry->path, TRUE, out);
    }
    g_autoptr(GList) touched = self->overflowed ? NULL : g_hash_table_get_keys(self->touched);
    for (GList *path = touched; path; path = path->next)
        refresh_path(self, path->data, out);
    g_hash_table_remove_all(self->touched);
    self->overflowed = FALSE;
    return out;
}
