/* Like any sandbox, a fork is built in a scratch folder and renamed into place. */
#include <sandbox/snapshot.h>

#include "api/sandbox/remove.h"
#include "api/sandbox/snapshots.h"
#include "base/error.h"
#include "base/file.h"
#include "base/scratch.h"
#include "net/port.h"
#include "provision/checkout.h"
#include "provision/volumes.h"
#include "state/folder.h"
#include "state/name.h"
#include "state/restore.h"

static void drop_fixed_ports(SbxOptions *options, const SbxReporter *reporter)
{
    SbxPort port;
    for (guint i = options->ports->len; i-- > 0;)
        if (sbx_port_parse(&port, options->ports->pdata[i], NULL) && port.outer) {
            sbx_report_printf(reporter, "the fork does not publish %s, because its parent does",
                              (char *)options->ports->pdata[i]);
            g_ptr_array_remove_index(options->ports, i);
        }
}

static void become_fork(SbxRecord *record, const char *name, const SbxReporter *reporter)
{
    SbxOptions *options = record->options;
    g_free(record->id);
    g_free(options->name);
    record->id = g_uuid_string_random();
    record->created_at = g_get_real_time() / G_USEC_PER_SEC;
    record->ephemeral = FALSE;
    options->name = g_strdup(name);
    drop_fixed_ports(options, reporter);
    /* The fork works in its parent's worktree, as it would in one that the user made. */
    g_clear_pointer(&options->branch, g_free);
    if (record->git) {
        record->git->is_ours = FALSE;
        g_clear_pointer(&record->git->new_branch, g_free);
        g_clear_pointer(&record->git->origin, g_free);
    }
}

static gboolean fill(const char *folder, const SbxSnapshotSet *parent, JsonObject *entry,
                     const SbxLoader *loader, GError **error)
{
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(folder, error);
    return stacks && sbx_folder_ensure_layout(folder, error) &&
           sbx_stacks_borrow(stacks, parent->stacks, sbx_json_get_object(entry, "disks"), error) &&
           sbx_snapshots_go_to(stacks, entry, parent->wait, error) &&
           sbx_volumes_check(loader, parent->record, error) &&
           sbx_volumes_allocate(loader, parent->record, folder, error) &&
           sbx_record_save(parent->record, folder, error);
}

static gboolean make(SbxSandbox *sandbox, const char *name, const char *snapshot, SbxCancel *cancel,
                     GError **error)
{
    SbxClient *client = sandbox->client;
    g_autofree char *all = sbx_folder_path(client->paths, NULL);
    g_autofree char *folder = sbx_folder_path(client->paths, name);
    if (access(folder, F_OK) == 0)
        return sbx_sandbox_fail_exists(name, error);
    g_autoptr(SbxLoader) loader = sbx_loader_new(client, cancel, error);
    g_autoptr(SbxSnapshotSet) parent =
        loader ? sbx_snapshot_set_open(sandbox, cancel, error) : NULL;
    g_autoptr(JsonObject) now =
        parent && !snapshot ? sbx_snapshot_set_capture(parent, error) : NULL;
    JsonObject *entry = parent && snapshot ? sbx_snapshot_set_find(parent, snapshot, error) : now;
    g_autoptr(SbxScratch) scratch = entry ? sbx_scratch_new(all, error) : NULL;
    if (!scratch)
        return FALSE;
    become_fork(parent->record, name, &client->reporter);
    return fill(scratch->path, parent, entry, loader, error) &&
           sbx_file_commit(scratch->path, folder, error);
}

SbxSandbox *sbx_sandbox_fork(SbxSandbox *sandbox, const char *name, const char *snapshot,
                             SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_given(name, "the fork's name", error) || !sbx_name_check(name, error) ||
        !make(sandbox, name, snapshot, cancel, error))
        return NULL;
    g_autoptr(SbxSandbox) fork = sbx_sandbox_open_internal(sandbox->client, name, error);
    g_autoptr(SbxRecord) record = fork ? sbx_sandbox_load_record(fork, error) : NULL;
    if (!record)
        return NULL;
    fork->is_new = TRUE;
    if (sbx_checkout_announce(sandbox->client, record, cancel, error))
        return g_steal_pointer(&fork);
    sbx_sandbox_remove_internal(fork, SBX_REMOVE_ANYWAY, NULL, NULL);
    return NULL;
}
