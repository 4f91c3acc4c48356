#include "programs/supervisor/files/files.h"
#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/trace.h"
#include "base/watch.h"
#include "jail/enter.h"
#include "programs/supervisor/audience.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/files/masks.h"
#include "programs/supervisor/supervisor.h"
#include "workspace/mounts.h"

#include <sys/stat.h>

enum {
    /* A longer list ends with a count. */
    RULES_NAMED_MAX = 100,
    /* After this delay, most temporary files have gone again. */
    REFRESH_MS = 100,
};

static SbxScan *scan;
static const SbxJail *jail; /* NULL before the view is mounted */
static char *root;
static SbxMountedFunc tell_mounted;
static SbxWatch *watch;
static guint refresh_timer;
static GHashTable *mounted; /* a struct stat for each shared folder's path */

static SbxWait wait_for_pass(void)
{
    return sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_BOOT, NULL);
}

static void name_unused_rules(void)
{
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    guint count = 0;
    for (guint i = 0; i < matches->len; i++) {
        const SbxMatch *match = matches->pdata[i];
        g_autofree char *note = sbx_scan_explain_unused(scan, match);
        if (!note)
            continue;
        g_autofree char *rule = sbx_rule_print(match->rule);
        g_autofree char *text =
            g_strdup_printf("%s (%s) opens nothing: %s", rule, match->rule->source, note);
        if (++count <= RULES_NAMED_MAX)
            sbx_notify_clients(text);
    }
    g_autofree char *rest = g_strdup_printf("the same goes for %u more rules; --explain lists them",
                                            count - RULES_NAMED_MAX);
    if (count > RULES_NAMED_MAX)
        sbx_notify_clients(rest);
}

static void warn_of_surprises(const char *workspace)
{
    g_autofree char *tracked = sbx_scan_find_tracked_hidden(scan, workspace, wait_for_pass());
    g_autofree char *quoted = tracked ? g_shell_quote(tracked) : NULL;
    g_autofree char *warning =
        tracked
            ? g_strdup_printf(
                  "git tracks a hidden file, so git in the sandbox sees it as changed or deleted. "
                  "To keep that out of commits, run: git update-index --skip-worktree %s",
                  quoted)
            : NULL;
    if (warning)
        sbx_notify_clients(warning);
    const GPtrArray *matches = sbx_scan_get_matches(scan);
    for (guint i = 0; workspace && i < matches->len; i++) {
        const SbxMatch *match = matches->pdata[i];
        const char *folder = match->mark == SBX_MARK_DENY_READ && match->flags & SBX_MARK_BUILT_IN
                                 ? sbx_path_find_above(match->paths, workspace)
                                 : NULL;
        g_autofree char *text =
            folder && !match->is_systems
                ? g_strdup_printf(
                      "the workspace is in %s, which holds credentials and is otherwise hidden",
                      folder)
                : NULL;
        if (text)
            sbx_notify_clients(text);
    }
}

gboolean sbx_files_scan(GError **error)
{
    SbxFilePolicy policy =
        sbx_options_get_file_policy(supervisor.record->options, supervisor.paths);
    scan = sbx_scan_new(&policy, SBX_SCAN_TO_RUN, wait_for_pass(), error);
    if (!scan)
        return FALSE;
    warn_of_surprises(sbx_options_get_workspace(supervisor.record->options));
    name_unused_rules();
    return sbx_masks_read_files(scan, error);
}

const SbxScan *sbx_files_get_scan(void)
{
    return scan;
}

static void on_refresh_due(void *unused);

/* Takes `taken`. */
static gboolean refresh(SbxView *taken, GError **error)
{
    g_autoptr(SbxView) entries = taken;
    return entries->entries->len == 0 ||
           (sbx_jail_refresh(jail, root, entries, wait_for_pass(), error) &&
            (!tell_mounted || tell_mounted(entries, error)));
}

/* With `refreshes_now`, stale folders do not wait for the timer. */
static void update(gboolean refreshes_now)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(SbxView) guards = sbx_scan_update(scan, wait_for_pass(), &error);
    if (guards && sbx_keeper_add_rules(sbx_scan_get_rules(scan), &error) &&
        guards->entries->len > 0 &&
        sbx_jail_mount(jail, root, guards, FALSE, wait_for_pass(), &error) && tell_mounted)
        tell_mounted(guards, &error);
    gboolean is_stale =
        !error && refresh(sbx_scan_refresh_files(scan), &error) && sbx_scan_is_stale(scan);
    if (is_stale && refreshes_now) {
        sbx_timer_clear(&refresh_timer);
        refresh(sbx_scan_refresh(scan), &error);
    } else if (is_stale && !refresh_timer) {
        refresh_timer = g_timeout_add_once(REFRESH_MS, on_refresh_due, NULL);
    }
    sbx_error_add_prefix(&error, "its file rules can no longer be kept");
    if (error && !sbx_jail_has_ended(jail))
        sbx_supervisor_end(error);
}

static void on_refresh_due(void *unused)
{
    refresh_timer = 0;
    update(TRUE);
}

static void on_files_changed(GIOCondition ready, void *data)
{
    update(FALSE);
}

static void note_mounted(const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0 && S_ISDIR(info.st_mode))
        g_hash_table_insert(mounted, g_strdup(path), g_memdup2(&info, sizeof info));
}

static void note_shares(const SbxView *view)
{
    const GPtrArray *shares = supervisor.record->options->mounts;
    g_clear_pointer(&mounted, g_hash_table_unref);
    mounted = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    for (guint i = 0; i < shares->len; i++)
        note_mounted(((SbxMount *)shares->pdata[i])->host);
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        if (entry->access == SBX_VIEW_WRITABLE)
            note_mounted(entry->path);
    }
}

static gboolean is_replaced(void *path, void *value, void *found)
{
    const struct stat *was = value;
    struct stat is;
    *(const char **)found = path;
    return stat(path, &is) == 0 && (is.st_dev != was->st_dev || is.st_ino != was->st_ino);
}

gboolean sbx_files_is_replaced(const char *path)
{
    void *was = g_hash_table_lookup(mounted, path);
    return was && is_replaced((char *)path, was, &path);
}

const char *sbx_files_find_replaced(void)
{
    const char *path = NULL;
    return mounted && g_hash_table_find(mounted, is_replaced, &path) ? path : NULL;
}

static gboolean mount_view(const SbxJail *in_jail, const char *below, const SbxView *extras,
                           GError **error)
{
    g_autoptr(SbxView) whole = sbx_view_new();
    g_autoptr(SbxView) planned = sbx_scan_dup_mounts(scan);
    sbx_masks_copy_view(whole, planned);
    gboolean has_broker = (sbx_keeper_choose_flags(scan) & SBX_KEEPER_BROKERS_CHANGES) != 0;
    for (guint i = 0; i < whole->entries->len; i++) {
        SbxViewEntry *entry = whole->entries->pdata[i];
        if (has_broker && entry->access == SBX_VIEW_WRITABLE)
            entry->access = SBX_VIEW_READ_ONLY;
        if (entry->source)
            sbx_file_rules_add_path(sbx_scan_get_rules(scan),
                                    &(SbxMark){entry->path, SBX_MARK_MASK, 0, entry->source});
    }
    for (guint i = 0; i < extras->entries->len; i++) {
        const SbxViewEntry *entry = extras->entries->pdata[i];
        sbx_view_add(whole, entry);
        if (entry->source || entry->access == SBX_VIEW_WRITABLE)
            sbx_file_rules_add_path(sbx_scan_get_rules(scan),
                                    &(SbxMark){entry->path, SBX_MARK_OWN});
    }
    sbx_trace("the file rules come to %u mounts", whole->entries->len);
    sbx_scan_note_mounted(scan, whole);
    if (!sbx_keeper_configure(scan, supervisor.machine ? 0 : in_jail->init_pid, error) ||
        !sbx_jail_mount(in_jail, below, whole, TRUE, wait_for_pass(), error))
        return FALSE;
    note_shares(sbx_scan_get_view(scan));
    jail = in_jail;
    sbx_text_replace(&root, below);
    sbx_watch_clear(&watch);
    watch = sbx_watch_new(sbx_scan_get_fd(scan), G_IO_IN, on_files_changed, NULL);
    return TRUE;
}

gboolean sbx_files_mount(const SbxJail *in_jail, const char *below, const SbxView *extras,
                         SbxMountedFunc on_mounted, GError **error)
{
    tell_mounted = on_mounted;
    return mount_view(in_jail, below, extras, error);
}

gboolean sbx_files_mount_anew(const char *below, const SbxView *extras, GError **error)
{
    SbxFilePolicy policy =
        sbx_options_get_file_policy(supervisor.record->options, supervisor.paths);
    SbxScan *old = scan;
    scan = sbx_scan_new(&policy, SBX_SCAN_TO_RUN, wait_for_pass(), error);
    if (scan && mount_view(jail, below, extras, error)) {
        name_unused_rules();
        sbx_scan_free(old);
        return TRUE;
    }
    g_clear_pointer(&scan, sbx_scan_free);
    scan = old;
    sbx_keeper_configure(scan, 0, NULL);
    return FALSE;
}

void sbx_files_catch_up(void)
{
    if (jail)
        update(TRUE);
}
