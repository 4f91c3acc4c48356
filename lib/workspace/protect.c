/* Searches the writable trees for files that the host executes. lib/data/protections.json names
 * them. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "workspace/scan-private.h"

enum {
    /* Watches are shared with the user's editor, so new repositories get only this many. */
    WATCHES_MAX = 8192,
    PENDING_MAX = 4096,
};

struct SbxProtector {
    SbxScan *scan;
    SbxMatch *match;
    SbxStep scan_step;
    GPtrArray *lifted; /* patterns */
    GPtrArray *users;  /* the paths that the user's own git configuration names, or NULL */
    /* These arrays hold patterns. */
    GPtrArray *files;
    GPtrArray *later; /* not watched for: git and package managers fill these after making them */
    GPtrArray *in_home;
    GPtrArray *in_git;
    GPtrArray *dependencies;
    GHashTable *first_names;
    /* Folders to look at when the sandbox is idle, each with whether it is new. */
    GHashTable *pending;
    gboolean overflowed;
    gboolean scanning;
};

static void add_first_names(SbxProtector *self, const GPtrArray *patterns)
{
    for (guint i = 0; i < patterns->len; i++)
        g_hash_table_add(self->first_names,
                         g_strndup(patterns->pdata[i], strcspn(patterns->pdata[i], "/")));
}

SbxProtector *sbx_protector_new(SbxScan *scan, JsonObject *table)
{
    const SbxRule *rule =
        sbx_rules_add(scan->own_rules, SBX_POLICY_DENY_WRITE, "(files that the host executes)",
                      SBX_SOURCE_BUILT_IN, SBX_SCOPE_BUILT_IN);
    SbxProtector *self = g_new(SbxProtector, 1);
    *self = (SbxProtector){
        .scan = scan,
        .match = sbx_scan_add_match(scan, rule, SBX_MARK_DENY_WRITE),
        .scan_step = {.kind = SBX_STEP_SCAN},
        .lifted = sbx_strings_new(),
        .files = sbx_json_dup_strings(table, "executed_files"),
        .later = sbx_json_dup_strings(table, "executed_later"),
        .in_home = sbx_json_dup_strings(table, "executed_in_home"),
        .in_git = sbx_json_dup_strings(table, "executed_in_git"),
        .dependencies = sbx_json_dup_strings(table, "dependencies"),
        .first_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .pending = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    if (!scan->error)
        self->users = sbx_git_list_users_paths(scan->policy.home, scan->wait, &scan->error);
    add_first_names(self, self->files);
    add_first_names(self, self->later);
    for (guint i = 0; i < scan->policy.rules->len; i++) {
        const SbxRule *each = scan->policy.rules->pdata[i];
        if (each->kind != SBX_POLICY_UNPROTECT || each->ignored)
            continue;
        /* Only the folder is resolved: the last name may be a link that a sandbox made. */
        const char *rest = NULL;
        g_autofree char *head = sbx_glob_split(each->value, &rest);
        g_autofree char *parent = g_path_get_dirname(head);
        g_autofree char *real = sbx_path_resolve(parent);
        g_autofree char *path = g_build_filename(real, strrchr(head, '/') + 1, NULL);
        g_autofree char *escaped = sbx_glob_escape(path);
        g_ptr_array_add(self->lifted, g_build_filename(escaped, rest, NULL));
    }
    return self;
}

void sbx_protector_free(SbxProtector *self)
{
    GPtrArray *arrays[] = {self->lifted,  self->files,  self->later,
                           self->in_home, self->in_git, self->dependencies};
    for (gsize i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_ptr_array_unref(arrays[i]);
    g_clear_pointer(&self->users, g_ptr_array_unref);
    g_hash_table_unref(self->first_names);
    g_hash_table_unref(self->pending);
    g_free(self);
}

static gboolean is_lifted(const SbxProtector *self, const char *path)
{
    for (guint i = 0; i < self->lifted->len; i++)
        if (sbx_glob_covers(self->lifted->pdata[i], path))
            return TRUE;
    return FALSE;
}

static void follow(SbxProtector *self, const char *folder, const char *pattern)
{
    g_autofree char *path = self->lifted->len > 0 ? sbx_path_join(folder, pattern) : NULL;
    const SbxStep *step = sbx_walk_compile(self->scan, self->match, pattern);
    if (step && !(path && is_lifted(self, path)))
        sbx_walk(self->scan, folder, step);
}

static void follow_all(SbxProtector *self, const char *folder, const GPtrArray *patterns,
                       gboolean if_present)
{
    for (guint i = 0; i < patterns->len; i++) {
        g_autofree char *path = sbx_path_join(folder, patterns->pdata[i]);
        struct stat info;
        if (!if_present || lstat(path, &info) == 0 || errno == EACCES)
            follow(self, folder, patterns->pdata[i]);
    }
}

/* Without a work tree, only absolute paths count. */
static void follow_named(SbxProtector *self, const char *tree, const GPtrArray *paths)
{
    for (guint i = 0; paths && i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (*path != '/' && !tree)
            continue;
        g_autofree char *whole = *path == '/' ? g_strdup(path) : sbx_path_join(tree, path);
        g_autofree char *pattern = sbx_glob_escape(whole);
        follow(self, "/", pattern + 1);
    }
}

/* `name` is that of the git folder or of a file that points to it, or empty if that is `folder`. */
static void protect_named(SbxProtector *self, const char *folder, const char *name)
{
    SbxScan *scan = self->scan;
    g_autofree char *git = g_build_filename(folder, name, NULL);
    g_autoptr(GPtrArray) own =
        scan->error ? NULL : sbx_git_list_paths(git, scan->policy.home, scan->wait, &scan->error);
    follow_named(self, folder, own);
    follow_named(self, folder, self->users);
}

static void protect_git(SbxProtector *self, const char *folder, const char *name)
{
    for (guint i = 0; i < self->in_git->len; i++) {
        g_autofree char *pattern = g_build_filename(name, self->in_git->pdata[i], NULL);
        follow(self, folder, pattern);
    }
    protect_named(self, folder, name);
}

/* A repository around a writable folder can have its hooks in there. */
static void protect_from_above(SbxProtector *self, const char *tree)
{
    g_autofree char *folder = g_strdup(tree);
    for (char *slash; (slash = strrchr(folder, '/')) != folder;) {
        *slash = '\0';
        g_autofree char *git = sbx_path_join(folder, ".git");
        if (access(git, F_OK) == 0)
            protect_named(self, folder, ".git");
    }
}

static gboolean is_in_dependencies(const SbxProtector *self, const char *folder)
{
    for (guint i = 0; i < self->dependencies->len; i++) {
        const char *name = self->dependencies->pdata[i];
        const char *found = g_strrstr(folder, name);
        if (found && found[-1] == '/' && strchr("/", found[strlen(name)]) &&
            !g_hash_table_contains(self->scan->trees, folder))
            return TRUE;
    }
    return FALSE;
}

typedef struct {
    guchar git; /* the type of ".git", or DT_UNKNOWN */
    gboolean head;
    guint stores;
    gboolean config;
    gboolean hooks;
    gboolean commondir;
    gboolean has_names;
} Signs;

static Signs read_signs(const SbxProtector *self, const GArray *listing)
{
    Signs signs = {DT_UNKNOWN};
    for (guint i = 0; i < listing->len; i++) {
        const SbxListed *listed = &g_array_index(listing, SbxListed, i);
        const char *name = listed->name;
        if (g_str_equal(name, ".git"))
            signs.git = listed->type;
        signs.head |= g_str_equal(name, "HEAD");
        signs.stores += g_str_equal(name, "objects") || g_str_equal(name, "refs");
        signs.config |= g_str_equal(name, "config") && listed->type != DT_DIR;
        signs.hooks |= g_str_equal(name, "hooks") && listed->type != DT_REG;
        signs.commondir |= g_str_equal(name, "commondir");
        signs.has_names |= *name == '.' && g_hash_table_contains(self->first_names, name);
    }
    return signs;
}

/* As git sees it, or by what a sandbox cannot take away to disguise it from the next search. */
static gboolean is_git_folder(const char *folder, const Signs *signs)
{
    gboolean in_git = strstr(folder, ".git/modules/") || strstr(folder, ".git/worktrees/");
    return (signs->head && (signs->stores == 2 || signs->commondir)) ||
           (signs->config && signs->hooks) || (in_git && (signs->config || signs->commondir));
}

/* Adds the folders in it to `queue`, if one is given. */
static void scan_folder(SbxProtector *self, const char *folder, GQueue *queue)
{
    SbxScan *scan = self->scan;
    if (is_lifted(self, folder) || sbx_view_get_access(scan->view, folder) != SBX_VIEW_WRITABLE)
        return;
    gboolean in_dependencies = is_in_dependencies(self, folder);
    if (scan->watcher && !in_dependencies && sbx_watcher_count(scan->watcher) < WATCHES_MAX)
        sbx_watcher_add(scan->watcher, folder, &self->scan_step, NULL);
    g_autoptr(GArray) listing = sbx_walk_list(scan, folder, self->match);
    if (!listing)
        return;
    Signs signs = read_signs(self, listing);
    gboolean is_git = is_git_folder(folder, &signs);
    gboolean is_top = signs.git != DT_UNKNOWN || g_hash_table_contains(scan->trees, folder);
    if (is_git && !g_str_has_suffix(folder, "/.git"))
        protect_git(self, folder, "");
    if (signs.git == DT_DIR || signs.git == DT_LNK)
        protect_git(self, folder, ".git");
    if (signs.git == DT_REG) {
        follow(self, folder, ".git");
        protect_named(self, folder, ".git");
    }
    if (is_top || (signs.has_names && !in_dependencies)) {
        follow_all(self, folder, self->files, FALSE);
        follow_all(self, folder, self->later, TRUE);
    }
    gboolean skips_stores = is_git && strstr(folder, ".git");
    for (guint i = 0; queue && i < listing->len; i++) {
        const SbxListed *listed = &g_array_index(listing, SbxListed, i);
        if (listed->type == DT_DIR &&
            !(skips_stores && sbx_text_is_one_of(listed->name, "objects refs logs lfs rr-cache")))
            g_queue_push_tail(queue, sbx_path_join(folder, listed->name));
    }
}

/* Breadth first, so that the watches go to the folders nearest the top. */
static void scan_tree(SbxProtector *self, const char *top)
{
    GQueue queue = G_QUEUE_INIT;
    scan_folder(self, top, &queue);
    for (char *folder; (folder = g_queue_pop_head(&queue)); g_free(folder))
        if (!self->scan->error && !g_hash_table_contains(self->scan->trees, folder))
            scan_folder(self, folder, &queue);
}

/* These protections hold however the home folder, or one of the paths alone, came to be writable.
 */
static void protect_in_home(SbxProtector *self, const GPtrArray *patterns, gboolean if_present)
{
    const char *home = self->scan->policy.home;
    for (guint i = 0; i < patterns->len; i++) {
        g_autofree char *path = sbx_path_join(home, patterns->pdata[i]);
        if (sbx_scan_may_write(self->scan, path) && (!if_present || access(path, F_OK) == 0))
            follow(self, home, patterns->pdata[i]);
    }
}

void sbx_protector_scan_all(SbxProtector *self)
{
    SbxScan *scan = self->scan;
    self->scanning = TRUE;
    g_autoptr(GList) trees = g_hash_table_get_keys(scan->trees);
    for (GList *tree = trees; tree; tree = tree->next) {
        const char *name = strrchr(tree->data, '/') + 1;
        g_autofree char *parent = g_path_get_dirname(tree->data);
        /* Allowing one of these by name does not lift its protection. */
        if (g_hash_table_contains(self->first_names, name) || g_str_equal(name, ".git"))
            follow_all(self, parent, self->files, TRUE);
        if (g_str_equal(name, ".git"))
            protect_git(self, parent, name);
        protect_from_above(self, tree->data);
        /* Searching the whole host would take minutes. */
        if (*name)
            scan_tree(self, tree->data);
    }
    follow_named(self, NULL, self->users);
    protect_in_home(self, self->files, FALSE);
    protect_in_home(self, self->in_home, FALSE);
    protect_in_home(self, self->later, TRUE);
    self->scanning = FALSE;
}

void sbx_protector_note(SbxProtector *self, const char *folder, const char *name)
{
    g_autofree char *path = sbx_path_join(folder, name);
    g_autofree char *parent = g_path_get_dirname(folder);
    struct stat info;
    if (g_hash_table_size(self->pending) >= PENDING_MAX) {
        self->overflowed = TRUE;
        return;
    }
    /* A name in .claude, say, is found from the folder above. */
    const char *again = g_hash_table_contains(self->first_names, strrchr(folder, '/') + 1) ? parent
                        : g_hash_table_contains(self->first_names, name) ||
                                sbx_text_is_one_of(name, ".git HEAD objects refs commondir")
                            ? folder
                            : NULL;
    if (again && !g_hash_table_contains(self->pending, again))
        g_hash_table_insert(self->pending, g_strdup(again), NULL);
    if (lstat(path, &info) == 0 && S_ISDIR(info.st_mode))
        g_hash_table_insert(self->pending, g_steal_pointer(&path), self);
}

void sbx_protector_note_overflow(SbxProtector *self)
{
    self->overflowed = TRUE;
}

static gboolean is_real_folder(const char *path)
{
    sbx_autofd int fd = sbx_path_open(path);
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 && S_ISDIR(info.st_mode);
}

void sbx_protector_settle(SbxProtector *self)
{
    GHashTableIter iterator;
    void *folder = NULL;
    void *is_new = NULL;
    self->scanning = TRUE;
    g_hash_table_iter_init(&iterator, self->pending);
    while (!self->overflowed && g_hash_table_iter_next(&iterator, &folder, &is_new)) {
        if (is_real_folder(folder) && is_new)
            scan_tree(self, folder);
        else if (is_real_folder(folder))
            scan_folder(self, folder, NULL);
    }
    self->scanning = FALSE;
    g_hash_table_remove_all(self->pending);
    if (self->overflowed)
        sbx_protector_scan_all(self);
    self->overflowed = FALSE;
}

/* git takes a repository's config and hooks from where this file points, so covering is too little.
 */
static void move_aside(SbxProtector *self, const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *name = g_strdup_printf("commondir.blocked-%08x", g_random_int());
    sbx_autofd int fd = sbx_path_open(folder);
    g_autofree char *same = g_strdup_printf("/proc/self/fd/%d", fd);
    struct stat info;
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISDIR(info.st_mode) &&
        (info.st_mode & S_IRWXU) != S_IRWXU)
        chmod(same, info.st_mode | S_IRWXU);
    if (fd >= 0 && renameat(fd, "commondir", fd, name) == 0)
        sbx_scan_note_change(self->scan, SBX_CHANGE_MOVED_ASIDE, path, self->match->rule);
    else if (errno != ENOENT && !self->scan->error)
        sbx_error_set_errno(&self->scan->error, "cannot move %s aside", path);
}

gboolean sbx_protector_intercept(SbxProtector *self, const SbxMatch *match, const char *path)
{
    if (match != self->match)
        return FALSE;
    if (is_lifted(self, path))
        return TRUE;
    gboolean redirects = !self->scanning && g_str_has_suffix(path, "/commondir") &&
                         !g_hash_table_contains(match->paths, path);
    if (redirects)
        move_aside(self, path);
    return redirects;
}
