/* Changes to a sandbox that exists. */
#include "base/error.h"
#include "base/fd.h"
#include "client/control.h"

static gboolean save_edit(SbxSandbox *sandbox, SbxEditFunc edit, const void *data,
                          gboolean *changed, SbxWait wait, GError **error)
{
    sbx_autofd int lock = sbx_sandbox_lock(sandbox, wait, error);
    g_autoptr(SbxRecord) record = lock < 0 ? NULL : sbx_sandbox_load_record(sandbox, error);
    return record && edit(record, data, changed, error) &&
           (!*changed || sbx_record_save(record, sandbox->folder, error));
}

gboolean sbx_sandbox_edit(SbxSandbox *sandbox, SbxEditFunc edit, const void *data,
                          gboolean *changed, SbxCancel *cancel, GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return FALSE;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autoptr(SbxChannel) channel = NULL;
    if (!save_edit(sandbox, edit, data, changed, wait, error) ||
        !sbx_control_connect(sandbox, wait, &channel, error))
        return FALSE;
    if (!channel)
        return TRUE;
    /* Even with no change: an earlier edit may have been saved and then timed out here. */
    g_autoptr(GError) failure = NULL;
    g_autoptr(SbxMessage) answer =
        sbx_control_ask(sandbox, channel, sbx_message_new(SBX_MSG_RELOAD), NULL, wait, &failure);
    if (answer || sbx_error_is(failure, SBX_ERROR_STOPPED))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    return FALSE;
}
