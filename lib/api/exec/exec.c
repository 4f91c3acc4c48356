#include "api/exec/exec.h"
#include "api/sandbox/start.h"
#include "base/error.h"
#include "client/process.h"
#include "config/settings.h"
#include "ipc/channel.h"
#include "oci/image.h"
#include "plan/plan.h"
#include "provision/built-in.h"
#include "provision/checkout.h"
#include "secret/grants.h"
#include "secret/store.h"
#include "state/command.h"
#include "state/record.h"

/* One that is damaged keeps no command from running, and no other secret from working. */
static GPtrArray *read_secrets(const SbxSandbox *sandbox, const SbxRecord *record, GError **error)
{
    GPtrArray *secrets = sbx_secret_stores_list(sandbox->client->paths, sandbox->folder, error);
    if (secrets)
        sbx_secrets_apply_grants(secrets, record->plan, SBX_PHASE_RUNTIME);
    for (guint i = 0; secrets && i < secrets->len; i++) {
        const GError *problem = ((SbxSecret *)secrets->pdata[i])->problem;
        if (problem)
            sbx_report_notice(&sandbox->client->reporter, problem->message);
    }
    return secrets;
}

SbxProcess *sbx_sandbox_exec(SbxSandbox *sandbox, const SbxCommand *command, SbxCancel *cancel,
                             SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_process_start(sandbox, command, cancel, error);
}

static SbxMessage *build_request(const SbxSandbox *sandbox, const SbxRecord *record,
                                 const SbxCommand *command, GError **error)
{
    g_autoptr(SbxImage) image =
        record->image ? sbx_image_load(sandbox->client->paths->store, record->image, error) : NULL;
    if (record->image && !image) {
        (*error)->code = SBX_ERROR_FAILED;
        sbx_error_add_prefix(error, "the store lacks the image of sandbox '%s'", sandbox->name);
        return NULL;
    }
    g_autoptr(GPtrArray) secrets = read_secrets(sandbox, record, error);
    if (!secrets)
        return NULL;
    g_autoptr(SbxMessage) request =
        sbx_command_build_request(command, record, image, secrets, error);
    if (!request)
        return NULL;
    if (command->for_agent &&
        !sbx_built_in_check_launch(record, secrets, &sandbox->client->reporter, error))
        return NULL;
    return g_steal_pointer(&request);
}

SbxProcess *sbx_process_start(SbxSandbox *sandbox, const SbxCommand *command, SbxCancel *cancel,
                              GError **error)
{
    if (!sbx_check_given(command, "the command", error) ||
        !sbx_wait_check(sbx_wait_unlimited(cancel), error))
        return NULL;
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    if (!record)
        return NULL;
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return NULL;
    g_autoptr(SbxMessage) request = build_request(sandbox, record, command, error);
    if (!request)
        return NULL;

    if (!command->action)
        sbx_checkout_sync(sandbox->client, record, cancel);
    SbxChannel *control = sbx_sandbox_connect_started(sandbox, record, settings, cancel, error);
    if (!control)
        return NULL;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    return sbx_process_new(sandbox, control, request, wait, error);
}
