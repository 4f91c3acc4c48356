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
    g_autoptr(SbxRecord) record = sbx_handle_load(sandbox, error);
    if (!record || record->options->kind == SBX_SANDBOX_VM)
        return g_steal_pointer(&record);
    sbx_error_set(error, SBX_ERROR_INVALID,
                  "a process sandbox has no disk to snapshot or fork; a VM has");
    return NULL;
}

SbxHistory *sbx_history_open(SbxSandbox *sandbox, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxHistory) history = g_memdup2(&(SbxHistory){sandbox, .lock = -1}, sizeof *history);
    if (!(history->settings = sbx_settings_load(sandbox->client->paths, error)))
        return NULL;
    history->wait = sbx_settings_wait(history->settings, SBX_SETTING_TIMEOUT_BUILD, cancel);
    return (history->lock = sbx_handle_lock(sandbox, history->wait, error)) >= 0 &&
                   (history->record = load_vm(sandbox, error)) &&
                   (history->stacks = sbx_stacks_load(sandbox->folder, error)) &&
                   sbx_snapshots_settle(history->stacks, error)
               ? g_steal_pointer(&history)
               : NULL;
}

void sbx_history_free(SbxHistory *history)
{
    g_clear_pointer(&history->record, sbx_record_free);
    g_clear_pointer(&history->settings, sbx_settings_free);
    g_clear_pointer(&history->stacks, sbx_stacks_free);
    sbx_fd_close(&history->lock);
    g_free(history);
}

/* A boot is awaited, and so is a shutdown, after which `channel` is NULL. */
static gboolean reach(const SbxHistory *history, SbxChannel **channel, GError **error)
{
    const SbxSandbox *sandbox = history->sandbox;
    do {
        g_clear_pointer(channel, sbx_channel_free);
        if (!sbx_control_connect(sandbox, history->wait, channel, error))
            return FALSE;
        g_autoptr(GError) gone = NULL;
        g_autoptr(SbxMessage) state =
            *channel ? sbx_control_ask(sandbox, *channel, sbx_message_new("state"), NULL,
                                       history->wait, &gone)
                     : NULL;
        if (!*channel || (state && sbx_message_is(state, "ready")))
            return TRUE;
    } while (sbx_wait_retry(history->wait, error));
    return FALSE;
}

static gboolean switch_layers(const SbxHistory *history, SbxChannel *channel, GError **error)
{
    g_autoptr(SbxMessage) done = sbx_control_ask(
        history->sandbox, channel, sbx_message_new("switch"), NULL, history->wait, error);
    return done != NULL;
}

JsonObject *sbx_history_capture(SbxHistory *history, GError **error)
{
    g_autoptr(SbxChannel) channel = NULL;
    if (!reach(history, &channel, error) ||
        (!channel && !sbx_stacks_wait_released(history->stacks, history->wait, error)))
        return NULL;
    g_autoptr(JsonObject) set =
        sbx_stacks_cover(history->stacks, channel != NULL, history->wait, error);
    if (!set || (channel && !switch_layers(history, channel, error)))
        return NULL;
    g_autofree char *path = g_build_filename(history->sandbox->folder, SBX_FILE_INSTALLED, NULL);
    JsonObject *installed = sbx_json_read(path, NULL);
    JsonObject *moment = json_object_new();
    json_object_set_int_member(moment, "created_at", g_get_real_time() / G_USEC_PER_SEC);
    json_object_set_object_member(moment, "disks", g_steal_pointer(&set));
    json_object_set_boolean_member(moment, "cloned",
                                   sbx_folder_has_clone(history->sandbox->folder));
    if (installed)
        json_object_set_object_member(moment, "installed", installed);
    return moment;
}

/* Past the end if there is none. */
static guint find_index(const SbxStacks *stacks, const char *name)
{
    JsonObject *moment = NULL;
    guint index = 0;
    while ((moment = sbx_json_object_at(stacks->file, "snapshots", index)) &&
           g_strcmp0(sbx_json_get_string(moment, "name"), name) != 0)
        index++;
    return index;
}

JsonObject *sbx_history_find(const SbxHistory *history, const char *name, GError **error)
{
    const SbxStacks *stacks = history->stacks;
    const char *sandbox = history->sandbox->name;
    JsonObject *moment = sbx_json_object_at(stacks->file, "snapshots",
                                            name ? find_index(stacks, name)
                                                 : sbx_json_count(stacks->file, "snapshots") - 1);
    if (!moment && name)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND,
                      "sandbox '%s' has no snapshot '%s'; `sbx snapshot ls %s` lists them", sandbox,
                      name, sandbox);
    else if (!moment)
        sbx_error_set(error, SBX_ERROR_NOT_FOUND, "sandbox '%s' has no snapshot", sandbox);
    return moment;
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
static JsonObject *describe(const SbxStacks *stacks, JsonObject *moment)
{
    guint64 bytes = 0;
    for (const char *const *disk = (const char *[]){SBX_STACK_ROOT, SBX_STACK_DOCKER, NULL}; *disk;
         disk++) {
        g_autoptr(GPtrArray) files =
            sbx_stacks_list_files(stacks, sbx_json_get_object(moment, "disks"), *disk);
        bytes += files->len > 0 ? sbx_tree_measure(files->pdata[files->len - 1]) : 0;
    }
    g_autofree char *time = sbx_text_timestamp(sbx_json_get_int(moment, "created_at", 0));
    JsonObject *row = json_object_new();
    sbx_json_copy_members(row, moment, "name");
    json_object_set_string_member(row, "created_at", time);
    json_object_set_int_member(row, "size_bytes", (gint64)bytes);
    return row;
}

static char *print(const SbxStacks *stacks, JsonObject *moment)
{
    g_autoptr(JsonObject) row = describe(stacks, moment);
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

static gboolean check_room(const SbxHistory *history, const char *name, guint32 flags,
                           GError **error)
{
    guint count = sbx_json_count(history->stacks->file, "snapshots");
    if (!sbx_text_matches(name, "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"))
        return sbx_fail(error, SBX_ERROR_INVALID,
                        "'%s' is not a snapshot's name: use up to 64 letters, digits, '.', '_' and "
                        "'-', with a letter or digit first",
                        name);
    if (find_index(history->stacks, name) < count)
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
    g_autoptr(SbxHistory) history = sbx_check_flags(flags, SBX_SNAPSHOT_REPLACE, error)
                                        ? sbx_history_open(sandbox, cancel, error)
                                        : NULL;
    if (!history)
        return NULL;
    SbxStacks *stacks = history->stacks;
    g_autofree char *name = given ? g_strdup(given) : choose_name(stacks);
    JsonObject *moment =
        check_room(history, name, flags, error) ? sbx_history_capture(history, error) : NULL;
    if (!moment)
        return NULL;
    json_object_set_string_member(moment, "name", name);
    forget(stacks, name);
    json_array_add_object_element(sbx_json_ensure_array(stacks->file, "snapshots"), moment);
    if (!sbx_stacks_save(stacks, error))
        return NULL;
    merge(sandbox, stacks, history->wait);
    return print(stacks, moment);
}

static char *restore(SbxSandbox *sandbox, const char *name, gboolean is_forced,
                     gboolean *was_running, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxHistory) history = sbx_history_open(sandbox, cancel, error);
    JsonObject *moment = history ? sbx_history_find(history, name, error) : NULL;
    *was_running = is_running(sandbox);
    if (!moment ||
        !sbx_handle_stop(sandbox, is_forced ? SBX_STOP_ORDERLY : SBX_STOP_IF_IDLE, cancel, error) ||
        !sbx_snapshots_go_to(history->stacks, moment, history->wait, error))
        return NULL;
    merge(sandbox, history->stacks, history->wait);
    return sbx_volumes_allocate_docker(history->record, sandbox->folder, history->settings,
                                       history->wait, error)
               ? print(history->stacks, moment)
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
    JsonObject *moment = NULL;
    for (guint i = 0; stacks && (moment = sbx_json_object_at(stacks->file, "snapshots", i)); i++)
        json_array_add_object_element(rows, describe(stacks, moment));
    return stacks ? sbx_json_print_array(rows) : NULL;
}

bool sbx_snapshots_remove(SbxSandbox *sandbox, const char *name, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxHistory) history = sbx_check_given(name, "the snapshot's name", error)
                                        ? sbx_history_open(sandbox, cancel, error)
                                        : NULL;
    if (!history || !sbx_history_find(history, name, error))
        return false;
    forget(history->stacks, name);
    if (!sbx_stacks_save(history->stacks, error))
        return false;
    merge(sandbox, history->stacks, history->wait);
    return true;
}
