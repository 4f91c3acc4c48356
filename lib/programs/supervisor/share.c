#include "programs/supervisor/share.h"
#include "base/error.h"
#include "base/text.h"
#include "programs/supervisor/files.h"
#include "programs/supervisor/supervisor.h"
#include "workspace/mounts.h"

static const SbxView *extras;
static char *root; /* of the view that is served */

static SbxWait wait_for_server(void)
{
    return sbx_settings_wait(supervisor.settings, SBX_SETTING_TIMEOUT_BOOT, NULL);
}

static gboolean ask(SbxMessage *request, GError **error)
{
    return sbx_share_ask(supervisor.machine->share, request, wait_for_server(), error);
}

static void name_hidden(SbxMessage *request, const SbxView *view)
{
    g_autoptr(GPtrArray) paths = sbx_strings_new();
    for (guint i = 0; i < view->entries->len; i++) {
        const SbxViewEntry *entry = view->entries->pdata[i];
        if (entry->access == SBX_VIEW_HIDDEN && entry->flags & SBX_ENTRY_GUARDS)
            sbx_strings_add(paths, entry->path, NULL);
    }
    sbx_message_set_texts(request, SBX_KEY_HIDDEN, sbx_strv(paths));
}

static SbxMessage *describe_view(const char *type, const char *view_root)
{
    g_autoptr(SbxView) mounts = sbx_scan_dup_mounts(sbx_files_get_scan());
    SbxMessage *request = sbx_message_new(type);
    sbx_message_set_text(request, SBX_KEY_PATH, view_root);
    name_hidden(request, mounts);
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
    for (guint i = 0; i < mounted->entries->len; i++) {
        const SbxViewEntry *entry = mounted->entries->pdata[i];
        if (entry->access != SBX_VIEW_PIN)
            sbx_strings_add(paths, entry->path, NULL);
    }
    SbxMessage *request = sbx_message_new(SBX_MSG_REFRESH);
    sbx_message_set_texts(request, SBX_KEY_PATHS, sbx_strv(paths));
    name_hidden(request, mounted);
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
    if (!sbx_files_mount(supervisor.machine->share->jail, root, extras, tell_of_mounts, error))
        return FALSE;
    g_autoptr(GPtrArray) guest_folders = sbx_strings_new();
    for (guint i = 0; options->mounts->len > 0 && i < options->guest_dirs->len; i++)
        sbx_strings_add_printf(guest_folders, "%s/%s", sbx_options_get_workspace(options),
                               (char *)options->guest_dirs->pdata[i]);
    SbxMessage *request = describe_view(SBX_MSG_CONFIGURE, root);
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
    return ask(describe_view(SBX_MSG_CHANGE_VIEW, next), error) &&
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
