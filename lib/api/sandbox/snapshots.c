#include "api/sandbox/snapshots.h"
#include "api/sandbox/lifecycle.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "client/control.h"
#include "provision/volumes.h"
#include "state/folder.h"
#include "state/restore.h"

#include <sandbox/snapshot.h>

enum {
    SNAPSHOTS_MAX = 64
};

static gboolean is_running(const SbxSandbox *sandbox)
{
    return sbx_folder_get_supervisor(sandbox->folder) != 0;
}

static SbxRecord *load_vm(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record || record->options->kind == SBX_SANDBOX_VM)
        return g_steal_pointer(&record);
    sbx_error_set(error, SBX_ERROR_INVALID,
                  "a process sandbox has no disk to snapshot or fork; use a VM");
    return NULL;
}

SbxSnapshotSet *sbx_snapshot_set_open(SbxSandbox *sandbox, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSnapshotSet) snapshots =
        g_memdup2(&(SbxSnapshotSet){sandbox, .lock = -1}, sizeof *snapshots);
    if (!(snapshots->settings = sbx_settings_load(sandbox->client->paths, error)))
        return NULL;
    snapshots->wait = sbx_settings_wait(snapshots->settings, SBX_SETTING_TIMEOUT_BUILD, cancel);
    return (snapshots->lock = sbx_sandbox_lock(sandbox, snapshots->wait, error)) >= 0 &&
                   (snapshots->record = load_vm(sandbox, error)) &&
                   (snapshots->stacks = sbx_stacks_load(sandbox->folder, error)) &&
                   sbx_snapshots_settle(snapshots->stacks, error)
               ? g_steal_pointer(&snapshots)
               : NULL;
}

void sbx_snapshot_set_free(SbxSnapshotSet *snapshots)
{
    g_clear_pointer(&snapshots->record, sbx_record_free);
    g_clear_pointer(&snapshots->settings, sbx_settings_free);
    g_clear_pointer(&snapshots->stacks, sbx_stacks_free);
    sbx_fd_close(&snapshots->lock);
    g_free(snapshots);
}

/* A boot is awaited, and so is a shutdown, after which `channel` is NULL. */
static gboolean reach(const SbxSnapshotSet *snapshots, SbxChannel **channel, GError **error)
{
    const SbxSandbox *sandbox = snapshots->sandbox;
    do {
        g_clear_pointer(channel, sbx_channel_free);
        if (!sbx_control_connect(sandbox, snapshots->wait, channel, error))
            return FALSE;
        g_autoptr(GError) gone = NULL;
        g_autoptr(SbxMessage) state =
            *channel ? sbx_control_ask(sandbox, *channel, sbx_message_new(SBX_MSG_STATE), NULL,
                                       snapshots->wait, &gone)
                     : NULL;
        if (!*channel || (state && sbx_message_is(state, SBX_MSG_READY)))
            return TRUE;
    } while (sbx_wait_retry(snapshots->wait, error));
    return FALSE;
}

static gboolean switch_layers(const SbxSnapshotSet *snapshots, SbxChannel *channel, GError **error)
{
    g_autoptr(SbxMessage) done = sbx_control_ask(
        snapshots->sandbox, channel, sbx_message_new(SBX_MSG_SWITCH), NULL, snapshots->wait, error);
    return done != NULL;
}

JsonObject *sbx_snapshot_set_capture(SbxSnapshotSet *snapshots, GError **error)
{
    g_autoptr(SbxChannel) channel = NULL;
    if (!reach(snapshots, &channel, error) ||
        (!channel && !sbx_stacks_wait_released(snapshots->stacks, snapshots->wait, error)))
        return NULL;
    /* The switch starts new runs in the history, which must count as later than the snapshot. */
    gint64 now = g_get_real_time();
    g_autoptr(JsonObject) set =
        sbx_stacks_cover(snapshots->stacks, channel != NULL, snapshots->wait, error);
    if (!set || (channel && !switch_layers(snapshots, channel, error)))
        return NULL;
    g_autofree char *path = g_build_filename(snapshots->sandbox->folder, SBX_FILE_INSTALLED, NULL);
    JsonObject *installed = sbx_json_read(path, NULL);
    JsonObject *entry = json_object_new();
    json_object_set_int_member(entry, "created_at", now / G_USEC_PER_SEC);
    json_object_set_int_member(entry, "created_us", now);
    json_object_set_object_member(entry, "disks", g_steal_pointer(&set));
    json_object_set_boolean_member(entry, "cloned",
                                   sbx_folder_has_clone(snapshots->sandbox->folder));
    if (installed)
        json_object_set_object_member(entry, "installed", installed);
    return entry;
}

/* Past the end if there is none. */
static guint find_index(const SbxStacks *stacks, const char *name)
{
    JsonObject *entry = NULL;
    guint index = 0;
    while ((entry = sbx_json_object_at(stacks->file, "snapshots", index)) &&
           g_strcmp0(sbx_json_get_string(entry, "name"), name) != 0)
        index++;
    return index;
}

JsonObject *sbx_snapshot_set_find(const SbxSnapshotSet *snapshots, const char *name, GError **error)
{
    const SbxStacks *stacks = snapshots->stacks;
    const char *sandbox = snapshots->sandbox->name;
    JsonObject *entry = sbx_json_object_at(stacks->file, "snapshots",
                                           name ? find_index(stacks, name)
                                                : sbx_json_count(stacks->file, "snapshots") - 1);
    if (!entry && name)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      "sandbox '%s' has no snapshot '%s'; `sbx snapshot ls %s` lists them", sandbox,
                      name, sandbox);
    else if (!entry)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' has no snapshot", sandbox);
    return entry;
}

gint64 sbx_snapshots_find_time(SbxSandbox *sandbox, const char *name, GError **error)
{
    g_autoptr(SbxSnapshotSet) snapshots = sbx_snapshot_set_open(sandbox, NULL, error);
    JsonObject *entry = snapshots ? sbx_snapshot_set_find(snapshots, name, error) : NULL;
    if (!entry)
        return -1;
    return sbx_json_get_int(entry, "created_us",
                            sbx_json_get_int(entry, "created_at", 0) * G_USEC_PER_SEC);
}

/* It only frees room, so a failure is no reason for the call to fail. */
static void merge(const SbxSandbox *sandbox, SbxStacks *stacks, SbxWait wait)
{
    g_autoptr(GError) error = NULL;
    if (stacks->is_stored && !is_running(sandbox) && sbx_stacks_wait_released(stacks, wait, &error))
        sbx_stacks_merge(stacks, wait, &error);
    if (error && !sbx_error_is(error, SBX_ERROR_CANCELLED))
        sbx_report_printf(&sandbox->client->reporter, "removed snapshots still take room: %s",
                          error->message);
}

void sbx_snapshots_tidy(SbxSandbox *sandbox, SbxCancel *cancel)
{
    sbx_autofd int lock = sbx_lock_try(sandbox->folder);
    g_autoptr(SbxStacks) stacks = lock < 0 ? NULL : sbx_stacks_load(sandbox->folder, NULL);
    g_autoptr(SbxSettings) settings =
        stacks && stacks->is_stored ? sbx_settings_load(sandbox->client->paths, NULL) : NULL;
    if (settings)
        merge(sandbox, stacks, sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_BUILD, cancel));
}

/* The size is that of its top layers: what was written since the snapshot before. */
static JsonObject *describe(const SbxStacks *stacks, JsonObject *entry)
{
    guint64 bytes = 0;
    for (const char *const *disk = (const char *[]){SBX_STACK_ROOT, SBX_STACK_DOCKER, NULL}; *disk;
         disk++) {
        g_autoptr(GPtrArray) files =
            sbx_stacks_list_files(stacks, sbx_json_get_object(entry, "disks"), *disk);
        bytes += files->len > 0 ? sbx_tree_measure(files->pdata[files->len - 1]) : 0;
    }
    g_autofree char *time = sbx_text_timestamp(sbx_json_get_int(entry, "created_at", 0));
    JsonObject *row = json_object_new();
    sbx_json_copy_members(row, entry, "name");
    json_object_set_string_member(row, "created_at", time);
    json_object_set_int_member(row, "size_bytes", (gint64)bytes);
    return row;
}

static char *print(const SbxStacks *stacks, JsonObject *entry)
{
    g_autoptr(JsonObject) row = describe(stacks, entry);
    return sbx_json_print_object(row);
}

static char *choose_name(SbxStacks *stacks)
{
    for (gint64 number = sbx_json_get_int(stacks->file, "last_number", 0) + 1;; number++) {
        g_autofree char *name = g_strdup_printf("%ld", number);
        json_object_set_int_member(stacks->file, "last_number", number);
        if (!sbx_json_object_at(stacks->file, "snapshots", find_index(stacks, name)))
            return g_steal_pointer(&name);
    }
}

static gboolean check_room(const SbxSnapshotSet *snapshots, const char *name, guint32 flags,
                           GError **error)
{
    guint count = sbx_json_count(snapshots->stacks->file, "snapshots");
    if (!sbx_text_matches(name, "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is not a snapshot's name: use up to 64 letters, digits, '.', '_' and "
                        "'-', with a letter or digit first",
                        name);
    if (find_index(snapshots->stacks, name) < count)
        return flags || sbx_fail(error, SBX_ERROR_EXISTS,
                                 "a snapshot named '%s' exists; --force replaces it", name);
    return count < SNAPSHOTS_MAX ||
           sbx_fail(error, SBX_ERROR_LIMIT, "the limit is %d snapshots; remove one first",
                    SNAPSHOTS_MAX);
}

static void forget(SbxStacks *stacks, const char *name)
{
    guint index = find_index(stacks, name);
    if (index < sbx_json_count(stacks->file, "snapshots"))
        json_array_remove_element(sbx_json_ensure_array(stacks->file, "snapshots"), index);
}

char *sbx_snapshots_save(SbxSandbox *sandbox, const char *given, uint32_t flags, SbxCancel *cancel,
                         SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSnapshotSet) snapshots = sbx_check_flags(flags, SBX_SNAPSHOT_REPLACE, error)
                                              ? sbx_snapshot_set_open(sandbox, cancel, error)
                                              : NULL;
    if (!snapshots)
        return NULL;
    SbxStacks *stacks = snapshots->stacks;
    g_autofree char *name = given ? g_strdup(given) : choose_name(stacks);
    JsonObject *entry = check_room(snapshots, name, flags, error)
                            ? sbx_snapshot_set_capture(snapshots, error)
                            : NULL;
    if (!entry)
        return NULL;
    json_object_set_string_member(entry, "name", name);
    forget(stacks, name);
    json_array_add_object_element(sbx_json_ensure_array(stacks->file, "snapshots"), entry);
    if (!sbx_stacks_save(stacks, error))
        return NULL;
    merge(sandbox, stacks, snapshots->wait);
    return print(stacks, entry);
}

static char *restore(SbxSandbox *sandbox, const char *name, gboolean is_forced,
                     gboolean *was_running, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSnapshotSet) snapshots = sbx_snapshot_set_open(sandbox, cancel, error);
    JsonObject *entry = snapshots ? sbx_snapshot_set_find(snapshots, name, error) : NULL;
    *was_running = is_running(sandbox);
    if (!entry ||
        !sbx_sandbox_stop_internal(sandbox, is_forced ? SBX_STOP_ORDERLY : SBX_STOP_IF_IDLE, cancel,
                                   error) ||
        !sbx_snapshots_go_to(snapshots->stacks, entry, snapshots->wait, error))
        return NULL;
    merge(sandbox, snapshots->stacks, snapshots->wait);
    return sbx_volumes_allocate_docker(snapshots->record, sandbox->folder, snapshots->settings,
                                       snapshots->wait, error)
               ? print(snapshots->stacks, entry)
               : NULL;
}

char *sbx_snapshots_restore(SbxSandbox *sandbox, const char *name, uint32_t flags,
                            SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gboolean was_running = FALSE;
    g_autofree char *row = sbx_check_flags(flags, SBX_FORCE, error)
                               ? restore(sandbox, name, flags != 0, &was_running, cancel, error)
                               : NULL;
    return row && (!was_running || sbx_sandbox_start(sandbox, cancel, out)) ? g_steal_pointer(&row)
                                                                            : NULL;
}

char *sbx_snapshots_list(SbxSandbox *sandbox, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = load_vm(sandbox, error);
    g_autoptr(SbxStacks) stacks = record ? sbx_stacks_load(sandbox->folder, error) : NULL;
    g_autoptr(JsonArray) rows = json_array_new();
    JsonObject *entry = NULL;
    for (guint i = 0; stacks && (entry = sbx_json_object_at(stacks->file, "snapshots", i)); i++)
        json_array_add_object_element(rows, describe(stacks, entry));
    return stacks ? sbx_json_print_array(rows) : NULL;
}

bool sbx_snapshots_remove(SbxSandbox *sandbox, const char *name, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxSnapshotSet) snapshots = sbx_check_given(name, "the snapshot's name", error)
                                              ? sbx_snapshot_set_open(sandbox, cancel, error)
                                              : NULL;
    if (!snapshots || !sbx_snapshot_set_find(snapshots, name, error))
        return false;
    forget(snapshots->stacks, name);
    if (!sbx_stacks_save(snapshots->stacks, error))
        return false;
    merge(sandbox, snapshots->stacks, snapshots->wait);
    return true;
}
