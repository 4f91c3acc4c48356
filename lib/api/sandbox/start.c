#include "api/sandbox/start.h"
#include "api/sandbox/pool.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/trace.h"
#include "client/control.h"
#include "provision/checkout.h"
#include "secret/helper.h"
#include "state/boot-file.h"
#include "state/egress.h"
#include "state/folder.h"
#include "vm/accel.h"
#include "vm/kernel.h"
#include "vm/kvm.h"

enum {
    START_TRIES = 5
};

/* The caller holds the folder's lock. */
static SbxChannel *find_supervisor(const SbxSandbox *sandbox, const SbxRecord *record,
                                   const SbxSettings *settings, SbxAccel accel, SbxWait wait,
                                   GError **error)
{
    g_autoptr(GPtrArray) environment = sbx_strings_new();
    sbx_settings_export(settings, environment);
    sbx_secret_helper_export_session(environment);
    sbx_scan_export_places(environment);
    SbxChannel *channel = sbx_pool_claim(sandbox, record, accel, environment, wait, error);
    if (channel)
        sbx_trace("a spare has become the supervisor of %s", sandbox->name);
    if (!channel && !*error)
        channel = sbx_control_spawn(sandbox->client->paths, sandbox->name, sbx_accel_name(accel),
                                    environment, wait, error);
    sbx_control_explain(sandbox->name, error);
    return channel;
}

static SbxChannel *connect_or_spawn(const SbxSandbox *sandbox, const SbxRecord *record,
                                    const SbxSettings *settings, SbxCancel *cancel,
                                    gboolean *spawned, SbxAccel *accel, GError **error)
{
    SbxChannel *channel = NULL;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    if (!sbx_control_connect(sandbox, wait, &channel, error) || channel)
        return channel;
    const SbxPaths *paths = sandbox->client->paths;
    g_autofree char *kernel = sbx_kernel_find_newest(paths->store, record->kernel);
    if (kernel && !sbx_accel_choose(paths, settings, kernel, &sandbox->client->reporter, cancel,
                                    accel, error))
        return NULL;
    wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    sbx_autofd int lock = sbx_sandbox_lock(sandbox, wait, error);
    if (lock < 0 || !sbx_control_connect(sandbox, wait, &channel, error) || channel)
        return channel;
    *spawned = TRUE;
    return find_supervisor(sandbox, record, settings, *accel, wait, error);
}

void sbx_sandbox_tell_if_emulated(const SbxSandbox *sandbox)
{
    g_autoptr(JsonObject) boot = sbx_boot_file_read(sandbox->folder);
    if (g_strcmp0(sbx_json_get_string(boot, "accelerator"), sbx_accel_name(SBX_ACCEL_TCG)) != 0)
        return;
    g_autofree char *text = g_strdup_printf(
        "%s is emulated, and so it is slow; `sbx diagnose` says why", sandbox->name);
    sbx_client_emit(
        sandbox->client,
        (SbxEvent){.kind = SBX_EVENT_NOTICE, .message = text, .sandbox = sandbox->name});
}

/* The supervisor times a boot or a shutdown itself, and knows more when one fails. */
static SbxWait outlast(const SbxSettings *settings, SbxSetting timeout, SbxCancel *cancel)
{
    return sbx_wait_for(cancel, sbx_settings_get_number(settings, timeout) +
                                    sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_REQUEST));
}

/* Sets `again` if it met a supervisor on its way out. */
static SbxChannel *try_start(const SbxSandbox *sandbox, const SbxRecord *record,
                             const SbxSettings *settings, SbxCancel *cancel, gboolean *again,
                             GError **error)
{
    gboolean spawned = FALSE;
    SbxAccel accel = SBX_ACCEL_TCG;
    g_autoptr(SbxChannel) channel =
        connect_or_spawn(sandbox, record, settings, cancel, &spawned, &accel, error);
    if (!channel)
        return NULL;
    if (spawned && sbx_folder_has_clone(sandbox->folder))
        sbx_checkout_restore_remote(sandbox->client, record, cancel);
    /* Kits' hooks have deadlines of their own. */
    SbxWait boot =
        record->kits || record->options->clones
            ? sbx_wait_for(cancel,
                           sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_BUILD) +
                               4 * sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_BOOT))
            : outlast(settings, SBX_SETTING_TIMEOUT_BOOT, cancel);
    SbxWait wait =
        spawned ? boot : sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autofree char *ssh_agent = sbx_find_ssh_agent(settings);
    SbxMessage *request = sbx_message_new(SBX_MSG_START);
    sbx_message_set_text(request, SBX_KEY_SSH_AGENT, ssh_agent);
    g_autoptr(SbxMessage) state = sbx_control_ask(sandbox, channel, request, NULL, wait, error);
    gboolean booting = state && sbx_message_is(state, SBX_MSG_BOOTING);
    if (state && !sbx_message_is(state, SBX_MSG_READY)) {
        g_variant_dict_unref(state);
        wait = booting ? boot : outlast(settings, SBX_SETTING_TIMEOUT_STOP, cancel);
        state = sbx_control_receive(sandbox, channel, wait, error);
    }
    if (spawned && state)
        sbx_sandbox_tell_if_emulated(sandbox);
    /* KVM can stop working, such as when another hypervisor starts. The next start finds out. */
    if (accel == SBX_ACCEL_KVM && sbx_error_is(*error, SBX_ERROR_BOOT))
        sbx_kvm_forget(sandbox->client->paths);
    /* Only now, so that the two boots do not compete. */
    if (spawned)
        sbx_pool_refill(sandbox->client, record, accel);
    *again = !spawned && !booting && sbx_error_is(*error, SBX_ERROR_STOPPED);
    return state ? g_steal_pointer(&channel) : NULL;
}

SbxChannel *sbx_sandbox_connect_started(const SbxSandbox *sandbox, const SbxRecord *record,
                                        const SbxSettings *settings, SbxCancel *cancel,
                                        GError **error)
{
    if (!sbx_checkout_check_place(record, error))
        return NULL;
    for (int tries = 1;; tries++) {
        g_autoptr(GError) failure = NULL;
        gboolean again = FALSE;
        SbxChannel *channel = try_start(sandbox, record, settings, cancel, &again, &failure);
        if (channel)
            return channel;
        if (!again || tries == START_TRIES) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
    }
}
