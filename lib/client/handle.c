#include "client/handle.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/trace.h"
#include "state/folder.h"
#include "state/name.h"

static gboolean fail_missing(const char *name, GError **error)
{
    return sbx_fail(error, SBX_ERROR_NOT_FOUND, "no sandbox is named '%s'; `sbx ls` lists them",
                    name);
}

SbxSandbox *sbx_sandbox_open_internal(SbxClient *client, const char *name, GError **error)
{
    if (!sbx_name_check(name, error))
        return NULL;
    g_autofree char *folder = sbx_folder_path(client->paths, name);
    g_autoptr(SbxRecord) record = sbx_record_load(folder, NULL);
    if (!record && access(folder, F_OK) < 0) {
        if (errno == ENOENT)
            fail_missing(name, error);
        else
            sbx_error_set_errno(error, "cannot open %s", folder);
        return NULL;
    }
    /* It may have been made between the two looks. */
    if (!record)
        record = sbx_record_load(folder, NULL);
    SbxSandbox *sandbox = g_new(SbxSandbox, 1);
    *sandbox = (SbxSandbox){.client = sbx_client_ref(client),
                            .name = g_strdup(name),
                            .folder = g_steal_pointer(&folder),
                            .id = record ? g_strdup(record->id) : NULL,
                            .owner_lock = -1};
    return sandbox;
}

GPtrArray *sbx_sandboxes_open(SbxClient *client, const SbxSandbox *scope, GError **error)
{
    if (scope && !sbx_sandbox_check_exists(scope, error))
        return NULL;
    g_auto(GStrv) names =
        scope ? g_strdupv((char *[]){scope->name, NULL}) : sbx_folder_list(client->paths, error);
    if (!names)
        return NULL;
    GPtrArray *handles = g_ptr_array_new_with_free_func((GDestroyNotify)sbx_sandbox_close);
    for (char **name = names; *name; name++) {
        SbxSandbox *sandbox = sbx_sandbox_open_internal(client, *name, NULL);
        if (sandbox)
            g_ptr_array_add(handles, sandbox);
    }
    return handles;
}

SbxSandbox *sbx_sandbox_open(SbxClient *client, const char *name, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_sandbox_open_internal(client, name, error);
}

void sbx_sandbox_close(SbxSandbox *sandbox)
{
    if (!sandbox)
        return;
    sbx_fd_close(&sandbox->owner_lock);
    sbx_client_free(sandbox->client);
    g_free(sandbox->name);
    g_free(sandbox->folder);
    g_free(sandbox->id);
    g_free(sandbox);
}

const char *sbx_sandbox_get_name(const SbxSandbox *sandbox)
{
    return sandbox->name;
}

bool sbx_sandbox_is_new(const SbxSandbox *sandbox)
{
    return sandbox->is_new;
}

static gboolean is_same(const SbxSandbox *sandbox, const SbxRecord *record)
{
    return record ? g_strcmp0(record->id, sandbox->id) == 0 : access(sandbox->folder, F_OK) == 0;
}

gboolean sbx_sandbox_check_exists(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(SbxRecord) record = sbx_record_load(sandbox->folder, NULL);
    return is_same(sandbox, record) || fail_missing(sandbox->name, error);
}

SbxRecord *sbx_sandbox_load_record(const SbxSandbox *sandbox, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(SbxRecord) record = sbx_record_load(sandbox->folder, &cause);
    if (!is_same(sandbox, record)) {
        fail_missing(sandbox->name, error);
        return NULL;
    }
    if (cause)
        sbx_error_set(
            error, sbx_error_is(cause, SBX_ERROR_VERSION) ? cause->code : SBX_ERROR_FAILED,
            "the record of sandbox '%s' is unreadable: %s", sandbox->name, cause->message);
    return g_steal_pointer(&record);
}

int sbx_sandbox_lock(const SbxSandbox *sandbox, SbxWait wait, GError **error)
{
    g_autoptr(GError) cause = NULL;
    sbx_trace("locking %s", sandbox->folder);
    sbx_autofd int lock = sbx_lock_take(sandbox->folder, wait, &cause);
    if (!sbx_sandbox_check_exists(sandbox, error))
        return -1;
    if (cause)
        g_propagate_error(error, g_steal_pointer(&cause));
    return g_steal_fd(&lock);
}

gboolean sbx_sandbox_fail_exists(const char *name, GError **error)
{
    return sbx_fail(error, SBX_ERROR_EXISTS,
                    "a sandbox named '%s' exists; choose another name, or run: sbx rm %s", name,
                    name);
}
