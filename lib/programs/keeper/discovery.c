#include "programs/keeper/discovery.h"

#include "base/file.h"
#include "base/text.h"
#include "policy/glob.h"
#include "programs/keeper/keeper.h"
#include "programs/keeper/notices.h"
#include "workspace/git.h"

/* githooks(5) lists these. A folder becomes a work tree at once, with all that is in it. */
#define HOOKS                                                                                      \
    "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist p4-pre-submit " \
    "p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change "           \
    "post-merge post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit "      \
    "pre-merge-commit pre-push pre-rebase pre-receive prepare-commit-msg proc-receive "            \
    "push-to-checkout reference-transaction sendemail-validate update"

enum {
    SETTINGS_FRESH_US = 2000,
    LINKS_FRESH_US = G_USEC_PER_SEC,
    LINKS_MAX = 40,
    ENTRIES_MAX = 5000,
    SOURCES_MAX = 4096,
};

/* The user's configuration, or a folder that may be the top of a repository. */
typedef struct {
    gint64 checked_at;
    gint64 links_checked_at;
    GPtrArray *files; /* that were consulted, or NULL */
    GString *stamps;
    GPtrArray *paths;
} Source;

static Source users;
static GHashTable *folders; /* by their paths in the sandbox */

static void clear_source(Source *source)
{
    g_clear_pointer(&source->files, g_ptr_array_unref);
    g_clear_pointer(&source->paths, g_ptr_array_unref);
    if (source->stamps)
        g_string_free(source->stamps, TRUE);
    *source = (Source){0};
}

static void free_source(void *source)
{
    clear_source(source);
    g_free(source);
}

void sbx_discovery_forget(void)
{
    clear_source(&users);
    g_clear_pointer(&folders, g_hash_table_unref);
}

static void mark(const char *host_path)
{
    for (guint i = 0; i < keeper.roots->len; i++) {
        const SbxWorkRoot *root = keeper.roots->pdata[i];
        g_autofree char *now = sbx_keeper_dup_host_path(root);
        const char *rest = sbx_relative_strip(host_path, now);
        g_autofree char *path = rest ? g_build_filename(root->path, rest, NULL) : NULL;
        if (path || sbx_path_is_within(now, host_path))
            sbx_file_rules_add_path(keeper.rules,
                                    &(SbxMark){path ? path : root->path, SBX_MARK_EXECUTED});
    }
}

/* Holds each symlink on the way, and what the path leads to. Returns that. */
static char *hold(const char *host_path)
{
    g_autoptr(GString) done = g_string_new(NULL);
    g_autofree char *rest = g_strdup(host_path);
    guint links = 0;
    for (const char *name = rest; *(name += strspn(name, "/"));) {
        gsize length = strcspn(name, "/");
        gsize before = done->len;
        if (length == 2 && g_str_has_prefix(name, "..") && before > 0)
            g_string_truncate(done, (gsize)(strrchr(done->str, '/') - done->str));
        else if (length > 2 || strspn(name, ".") < length)
            g_string_append_printf(done, "/%.*s", (int)length, name);
        name += length;
        g_autofree char *target = done->len > before ? g_file_read_link(done->str, NULL) : NULL;
        if (!target || ++links > LINKS_MAX)
            continue;
        mark(done->str);
        g_string_truncate(done, *target == '/' ? 0 : before);
        g_autofree char *old = rest;
        name = rest = g_strconcat(target, "/", name, NULL);
    }
    if (done->len > 0)
        mark(done->str);
    return g_strdup(done->str);
}

static void hold_links_below(const char *host_path, guint *budget)
{
    g_autoptr(GDir) entries = g_dir_open(host_path, 0, NULL);
    for (const char *name = NULL; entries && *budget > 0 && (name = g_dir_read_name(entries));) {
        g_autofree char *path = sbx_path_join(host_path, name);
        --*budget;
        if (g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            g_free(hold(path));
        else if (!g_str_equal(name, "node_modules"))
            hold_links_below(path, budget);
    }
}

static SbxFileEffect find_effect(const char *path, SbxFileUse use)
{
    return sbx_file_rules_decide(keeper.rules, path, SBX_USE_CHANGE | use, &(SbxFileFacts){0})
        .effect;
}

/* Looks at the entries that are held, or that lead to held names. */
static void follow_links(const char *folder, const char *host_folder, guint *budget)
{
    g_autoptr(GDir) entries = g_dir_open(host_folder, 0, NULL);
    for (const char *name = NULL; entries && *budget > 0 && (name = g_dir_read_name(entries));) {
        g_autofree char *path = sbx_path_join(folder, name);
        SbxFileVerdict verdict = sbx_file_rules_decide(
            keeper.rules, path, SBX_USE_CHANGE | SBX_USE_SYMLINK, &(SbxFileFacts){0});
        if (verdict.effect != SBX_FILE_HOLD || verdict.reason != SBX_HELD_AS_EXECUTED)
            continue;
        g_autofree char *host = sbx_path_join(host_folder, name);
        --*budget;
        if (g_file_test(host, G_FILE_TEST_IS_SYMLINK)) {
            g_autofree char *target = hold(host);
            hold_links_below(target, budget);
        } else if (find_effect(path, SBX_USE_FOLDER) == SBX_FILE_HOLD) {
            hold_links_below(host, budget);
        } else {
            follow_links(path, host, budget);
        }
    }
}

static void follow_git_links(const char *dot_git, guint *budget)
{
    g_autofree char *common = sbx_git_find_common_folder(dot_git);
    g_autofree char *real = sbx_path_resolve(common);
    const char *const names[] = {"hooks", "config"};
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = sbx_path_join(real, names[i]);
        g_autofree char *target = g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? hold(path) : NULL;
        hold_links_below(target ? target : path, budget);
    }
    /* So a git folder by another name cannot be replaced with a symlink. */
    g_autofree char *inside = sbx_path_join(real, "commondir");
    if (!strstr(inside, "/.git/"))
        mark(inside);
}

static GString *stamp_files(const GPtrArray *files)
{
    GString *stamps = g_string_new(NULL);
    for (guint i = 0; i < files->len; i++) {
        struct stat info;
        SbxStamp stamp = stat(files->pdata[i], &info) == 0 ? sbx_stamp_from(&info) : (SbxStamp){0};
        g_string_append_len(stamps, (const char *)&stamp, sizeof stamp);
    }
    return stamps;
}

/* `dot_git` is NULL for the user's configuration. Returns whether it was read anew. */
static gboolean read_settings(Source *source, const char *dot_git)
{
    g_autoptr(GString) stamps = source->files ? stamp_files(source->files) : NULL;
    if (stamps && g_string_equal(stamps, source->stamps))
        return FALSE;
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) files = sbx_strings_new();
    GPtrArray *paths =
        dot_git ? sbx_git_list_paths(dot_git, keeper.home, files, sbx_keeper_wait(), &error)
                : sbx_git_list_users_paths(keeper.home, files, sbx_keeper_wait(), &error);
    /* Stamps from before the reading make sure that a change during it is read later. */
    gboolean is_same_list = stamps && g_strv_equal(sbx_strv(files), sbx_strv(source->files));
    clear_source(source);
    source->stamps = is_same_list ? g_steal_pointer(&stamps) : stamp_files(files);
    source->files = g_steal_pointer(&files);
    source->paths = paths ? paths : sbx_strings_new();
    if (!error)
        return TRUE;
    /* Its hooks could be anywhere. */
    g_autofree char *top = dot_git ? g_path_get_dirname(dot_git) : g_strdup("/");
    mark(top);
    sbx_notify("every change in %s is held, since it is not known where git's hooks are: %s", top,
               error->message);
    return TRUE;
}

static void hold_hooks_anywhere(const char *relative)
{
    g_autofree char *whole = g_canonicalize_filename(relative, "/");
    g_autofree char *folder = sbx_glob_escape(whole);
    g_auto(GStrv) hooks = g_strsplit(HOOKS, " ", -1);
    for (char **hook = hooks; *hook; hook++) {
        g_autofree char *pattern = g_build_filename("/**", folder, *hook, NULL);
        sbx_file_rules_add(keeper.rules, &(SbxMark){pattern, SBX_MARK_EXECUTED});
    }
}

/* Without a work tree, a relative path can only be held by the names of its hooks. */
static void hold_named(const GPtrArray *paths, const char *host_top)
{
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (*path != '/' && !host_top) {
            hold_hooks_anywhere(path);
            continue;
        }
        g_autofree char *whole = *path == '/' ? g_strdup(path) : sbx_path_join(host_top, path);
        g_autofree char *target = hold(whole);
        hold_links_below(target, &(guint){ENTRIES_MAX});
    }
}

static void check_folder(Source *source, const char *folder, const char *host_folder,
                         gboolean is_root)
{
    gint64 now = g_get_monotonic_time();
    g_autofree char *dot_git = sbx_path_join(host_folder, ".git");
    gboolean is_top = faccessat(AT_FDCWD, dot_git, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (is_top)
        read_settings(source, dot_git);
    if ((is_top || is_root) &&
        (!source->links_checked_at || now - source->links_checked_at > LINKS_FRESH_US)) {
        guint budget = ENTRIES_MAX;
        if (is_top) {
            hold_named(source->paths, host_folder);
            hold_named(source->paths, NULL);
            hold_named(users.paths, host_folder);
            follow_git_links(dot_git, &budget);
        }
        if (folder)
            follow_links(folder, host_folder, &budget);
        source->links_checked_at = g_get_monotonic_time();
    }
    source->checked_at = g_get_monotonic_time();
}

static void check_users(gint64 now)
{
    if (users.checked_at && now - users.checked_at < SETTINGS_FRESH_US)
        return;
    if (read_settings(&users, NULL)) {
        hold_named(users.paths, NULL);
        g_clear_pointer(&folders, g_hash_table_unref);
    }
    users.checked_at = g_get_monotonic_time();
}

static Source *find_stale(const char *folder, gint64 now)
{
    Source *source = g_hash_table_lookup(folders, folder);
    if (!source)
        g_hash_table_insert(folders, g_strdup(folder), source = g_new0(Source, 1));
    return source->checked_at && now - source->checked_at < SETTINGS_FRESH_US ? NULL : source;
}

static gboolean is_no_repository(void *folder, void *source, void *unused)
{
    return !((Source *)source)->files;
}

/* A repository around a writable folder can have its hooks in there. */
static void check_above(const char *host_root, gint64 now)
{
    g_autofree char *folder = g_strdup(host_root);
    for (char *slash = NULL; (slash = strrchr(folder, '/')) && slash > folder;) {
        *slash = '\0';
        g_autofree char *key = g_strconcat("above ", folder, NULL);
        Source *source = find_stale(key, now);
        if (source)
            check_folder(source, NULL, folder, FALSE);
    }
}

void sbx_discover(SbxWorkRoot *root, const char *relative)
{
    gint64 now = g_get_monotonic_time();
    check_users(now);
    if (!folders)
        folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_source);
    if (g_hash_table_size(folders) > SOURCES_MAX)
        g_hash_table_foreach_remove(folders, is_no_repository, NULL);
    g_autofree char *host_root = NULL;
    for (const char *end = relative; end; end = *end ? strchr(end + 1, '/') : NULL) {
        g_autofree char *part = g_strndup(relative, (gsize)(end - relative));
        g_autofree char *folder = sbx_relative_join(root->path, part);
        Source *source = find_stale(folder, now);
        if (!source)
            continue;
        host_root = host_root ? host_root : sbx_keeper_dup_host_path(root);
        g_autofree char *host_folder = sbx_relative_join(host_root, part);
        check_folder(source, folder, host_folder, !*part);
        if (!*part)
            check_above(host_root, now);
    }
}
