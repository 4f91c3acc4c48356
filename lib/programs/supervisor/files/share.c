#include "programs/supervisor/files/share.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "held/store.h"
#include "ipc/file-change.h"
#include "programs/supervisor/files/files.h"
#include "programs/supervisor/files/keeper.h"
#include "programs/supervisor/supervisor.h"
#include "workspace/mounts.h"

static const SbxView *extras;
static int keeper = -1; /* the server's socket to it, until that has been sent */
static char *root;      /* of the view that is served */

static SbxWait wait_for_server(void)
{
    return sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_BOOT, NULL);
}

/* The server needs the rules only to hide by name. */
static gboolean ask(SbxMessage *request, GError **error)
{
    const SbxScan *scan = sbx_files_get_scan();
    const GString *rules = sbx_file_rules_get_encoded(sbx_scan_get_rules(scan));
    sbx_autofd int file =
        sbx_fd_from_data(rules->str, sbx_scan_hides_by_name(scan) ? rules->len : 0, error);
    sbx_autofd int socket = g_steal_fd(&keeper);
    if (file < 0)
        g_variant_dict_unref(request);
    return file >= 0 && sbx_share_ask(supervisor.machine->share, request, (int[]){file, socket},
                                      socket < 0 ? 1 : 2, wait_for_server(), error);
}

static void lend(SbxView *mounts, const SbxHolds *holds, const char *name, SbxViewAccess access)
{
    g_autofree char *path = g_build_filename(SBX_HELD_IN_JAIL, holds->root->key, name, NULL);
    g_autofree char *source = g_build_filename(holds->folder, name, NULL);
    sbx_view_add(mounts, &(SbxViewEntry){path, access, SBX_ENTRY_NEEDS_PLACE, source});
}

/* The server shows the guest each root's held files. Returns a path and a key for each root. */
static GPtrArray *lend_held_files(GError **error)
{
    static GHashTable *lent; /* a set of keys */
    lent = lent ? lent : g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(SbxHistory) history =
        sbx_history_open_with(supervisor.paths, supervisor.settings, error);
    g_autoptr(GPtrArray) paths = sbx_scan_list_roots(sbx_files_get_scan());
    g_autoptr(GPtrArray) pairs = sbx_strings_new();
    g_autoptr(SbxView) mounts = sbx_view_new();
    for (guint i = 0; history && i < paths->len; i++) {
        g_autoptr(SbxWorkRoot) shared = sbx_work_root_open(paths->pdata[i]);
        g_autoptr(SbxHolds) holds = shared ? sbx_holds_new(history, shared) : NULL;
        if (!holds || !sbx_holds_make(holds)) {
            sbx_error_set_errno(error, "cannot prepare the held files of %s",
                                (char *)paths->pdata[i]);
            return NULL;
        }
        sbx_strings_add(pairs, shared->path, shared->key, NULL);
        if (g_hash_table_contains(lent, shared->key))
            continue;
        g_hash_table_add(lent, g_strdup(shared->key));
        lend(mounts, holds, SBX_HELD_FILES, SBX_VIEW_WRITABLE);
        lend(mounts, holds, SBX_HELD_LOG, SBX_VIEW_READ_ONLY);
        /* The store must not be pruned, nor its log be emptied, while the server has it. */
        g_steal_fd(&holds->in_use);
    }
    return history && (mounts->entries->len == 0 || sbx_jail_lend(supervisor.machine->share->jail,
                                                                  mounts, wait_for_server(), error))
               ? g_steal_pointer(&pairs)
               : NULL;
}

static SbxMessage *describe_view(const char *type, const char *view_root, GError **error)
{
    g_autoptr(GPtrArray) roots = lend_held_files(error);
    if (!roots)
        return NULL;
    SbxMessage *request = sbx_message_new(type);
    sbx_message_set_text(request, SBX_KEY_PATH, view_root);
    sbx_message_set_texts(request, SBX_KEY_ROOTS, sbx_strv(roots));
    const GPtrArray *shares = supervisor.record->options->mounts;
    g_autoptr(GPtrArray) files = sbx_strings_new();
    for (guint i = 0; i < shares->len; i++) {
        const char *path = ((SbxMount *)shares->pdata[i])->host;
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR))
            sbx_strings_add(files, path, NULL);
    }
    sbx_message_set_texts(request, SBX_KEY_FILES, sbx_strv(files));
    return request;
}

static gboolean tell_of_mounts(const SbxView *mounted, GError **error)
{
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    for (guint i = 0; i < mounted->entries->len; i++)
        sbx_strings_add(paths, ((SbxViewEntry *)mounted->entries->pdata[i])->path, NULL);
    SbxMessage *request = sbx_message_new(SBX_MSG_REFRESH);
    sbx_message_set_texts(request, SBX_KEY_PATHS, sbx_strv(paths));
    return ask(request, error);
}

static char *name_next_root(void)
{
    static guint count;
    return g_strdup_printf(SBX_SHARE_VIEWS "/%u", count++);
}

gboolean sbx_share_open(const SbxMountPlan *plan, GError **error)
{
    const SbxOptions *options = supervisor.record->options;
    extras = plan->extras;
    root = name_next_root();
    if ((keeper = sbx_keeper_start(error)) < 0 ||
        !sbx_files_mount(supervisor.machine->share->jail, root, extras, tell_of_mounts, error))
        return FALSE;
    g_autoptr(GPtrArray) guest_folders = sbx_strings_new();
    for (guint i = 0; options->mounts->len > 0 && i < options->guest_dirs->len; i++)
        sbx_strings_add_printf(guest_folders, "%s/%s", sbx_options_get_workspace(options),
                               (char *)options->guest_dirs->pdata[i]);
    SbxMessage *request = describe_view(SBX_MSG_CONFIGURE, root, error);
    if (!request)
        return FALSE;
    sbx_message_set_texts(request, SBX_KEY_PATHS, sbx_strv(guest_folders));
    sbx_message_set_number(request, SBX_KEY_UID, plan->uid);
    sbx_message_set_number(request, SBX_KEY_GID, plan->gid);
    sbx_message_set_number(request, SBX_KEY_HOST_UID, getuid());
    sbx_message_set_number(request, SBX_KEY_HOST_GID, getgid());
    return ask(request, error);
}

static void swap_mounts(SbxRecord *other)
{
    GPtrArray *mounts = other->options->mounts;
    other->options->mounts = supervisor.record->options->mounts;
    supervisor.record->options->mounts = mounts;
}

/* The old view keeps all its guards until the server has left it. */
static gboolean change_view(const char *next, GError **error)
{
    SbxMessage *request = describe_view(SBX_MSG_CHANGE_VIEW, next, error);
    return request && ask(request, error) &&
           sbx_jail_unmount(supervisor.machine->share->jail, root, wait_for_server(), error);
}

gboolean sbx_share_follow_record(GError **error)
{
    const char *name = supervisor.record->options->name;
    g_autoptr(SbxRecord) stored = sbx_record_load(supervisor.folder, error);
    if (!stored)
        return FALSE;
    if (sbx_mounts_equal(stored->options->mounts, supervisor.record->options->mounts, G_MAXUINT))
        return TRUE;
    if (!supervisor.machine)
        return sbx_fail(error, SBX_ERROR_IN_USE,
                        "a process sandbox cannot change its shared paths while it runs; first "
                        "run: sbx stop %s",
                        name);
    /* The guest's mount of such a folder would stay with the old one. */
    for (guint i = 0; i < stored->options->mounts->len; i++) {
        const char *path = ((SbxMount *)stored->options->mounts->pdata[i])->host;
        if (sbx_files_is_replaced(path))
            return sbx_fail(error, SBX_ERROR_IN_USE,
                            "the folder %s has been replaced; first run: sbx stop %s", path, name);
    }
    g_autofree char *next = name_next_root();
    swap_mounts(stored);
    if (!sbx_files_mount_anew(next, extras, error)) {
        swap_mounts(stored);
        sbx_jail_unmount(supervisor.machine->share->jail, next, wait_for_server(), NULL);
        return FALSE;
    }
    if (!change_view(next, error)) {
        sbx_supervisor_end(*error);
        return FALSE;
    }
    sbx_text_replace(&root, next);
    return TRUE;
}
