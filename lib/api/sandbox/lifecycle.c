/* Starting and stopping. */
#include "api/sandbox/lifecycle.h"
#include "api/sandbox/snapshots.h"
#include "api/sandbox/start.h"
#include "base/error.h"
#include "base/fd.h"
#include "client/control.h"
#include "ipc/child.h"
#include "state/folder.h"
#include "vm/stack.h"

enum {
    /* How long a forced stop lets the supervisor do the job, before it kills it. */
    COURTESY_MS = 2000,
    /* Forced calls must work even when the settings do not. */
    FORCED_TIMEOUT_MS = 15000,
};

bool sbx_sandbox_start(SbxSandbox *sandbox, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxRecord) record = sbx_sandbox_load_record(sandbox, error);
    g_autoptr(SbxSettings) settings =
        record ? sbx_settings_load(sandbox->client->paths, error) : NULL;
    g_autoptr(SbxChannel) channel =
        settings ? sbx_sandbox_connect_started(sandbox, record, settings, cancel, error) : NULL;
    if (!channel)
        return false;
    SbxWait wait = sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel);
    g_autoptr(SbxMessage) pong =
        sbx_control_ask(sandbox, channel, sbx_message_new(SBX_MSG_PING), NULL, wait, error);
    return pong != NULL;
}

/* -1 if the sandbox is stopped. */
static gboolean open_supervisor(const SbxSandbox *sandbox, int *pidfd, GError **error)
{
    for (pid_t pid; (pid = sbx_folder_get_supervisor(sandbox->folder)) != 0;) {
        if (pid < 0)
            return sbx_fail(error, SBX_ERROR_FAILED,
                            "sandbox '%s' was started in another pid namespace; stop it from there",
                            sandbox->name);
        *pidfd = sbx_pidfd_open(pid);
        if (*pidfd < 0 && errno != ESRCH)
            return sbx_fail_errno(error, "cannot watch the supervisor of '%s'", sandbox->name);
        /* If it still holds the lock, the pid was not reused. */
        if (*pidfd >= 0 && sbx_folder_get_supervisor(sandbox->folder) == pid)
            break;
        sbx_fd_close(pidfd);
    }
    return TRUE;
}

typedef struct {
    SbxStopFlags flags;
    SbxWait answer;
    SbxWait end;
} StopRequest;

static gboolean ask_to_stop(const SbxSandbox *sandbox, int pidfd, StopRequest how, GError **error)
{
    g_autoptr(SbxChannel) channel = NULL;
    if (!sbx_control_connect(sandbox, how.answer, &channel, error))
        return FALSE;
    g_autoptr(GError) failure = NULL;
    if (channel) {
        SbxMessage *request = sbx_message_new(SBX_MSG_STOP);
        sbx_message_set_number(request, SBX_KEY_CUT_POWER, (how.flags & SBX_STOP_CUT_POWER) != 0);
        sbx_message_set_number(request, SBX_KEY_ONLY_IF_IDLE, (how.flags & SBX_STOP_IF_IDLE) != 0);
        g_autoptr(SbxMessage) answer =
            sbx_control_ask(sandbox, channel, request, NULL, how.answer, &failure);
        g_autoptr(SbxMessage) last =
            answer ? sbx_control_receive(sandbox, channel, how.end, &failure) : NULL;
        if (last && sbx_message_is(last, SBX_MSG_STOPPED))
            return TRUE;
    }
    /* However it came to stop, that is what was asked. */
    if (sbx_error_is(failure, SBX_ERROR_STOPPED) || sbx_error_is(failure, SBX_ERROR_BOOT))
        g_clear_error(&failure);
    if (failure || !sbx_wait_fd(how.end, pidfd, POLLIN, &failure)) {
        sbx_control_explain(sandbox->name, &failure);
        g_propagate_error(error, g_steal_pointer(&failure));
        return FALSE;
    }
    return TRUE;
}

static gboolean force_stop(const SbxSandbox *sandbox, int pidfd, SbxCancel *cancel, GError **error)
{
    SbxWait courtesy = sbx_wait_for(cancel, COURTESY_MS);
    StopRequest how = {.flags = SBX_STOP_CUT_POWER, .answer = courtesy, .end = courtesy};
    if (ask_to_stop(sandbox, pidfd, how, NULL))
        return TRUE;
    /* Its jails die with it. */
    sbx_pidfd_kill(pidfd);
    g_autoptr(SbxStacks) stacks = sbx_stacks_load(sandbox->folder, NULL);
    SbxWait wait = sbx_wait_for(cancel, FORCED_TIMEOUT_MS);
    if (!sbx_wait_fd(wait, pidfd, POLLIN, error))
        return sbx_fail_prefix(error, "killing sandbox '%s'", sandbox->name);
    /* The sandbox may have no disk, or have lost it, so only the deadline is a failure here. */
    if (stacks && !sbx_stacks_wait_released(stacks, wait, NULL) && !sbx_wait_check(wait, error))
        return sbx_fail_prefix(error, "killing sandbox '%s'", sandbox->name);
    return TRUE;
}

gboolean sbx_sandbox_stop_internal(const SbxSandbox *sandbox, SbxStopFlags flags, SbxCancel *cancel,
                                   GError **error)
{
    sbx_autofd int pidfd = -1;
    if (!open_supervisor(sandbox, &pidfd, error))
        return FALSE;
    if (pidfd < 0)
        return TRUE;
    if (flags & SBX_STOP_FORCED)
        return force_stop(sandbox, pidfd, cancel, error);
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    if (!settings)
        return FALSE;
    guint64 request_ms = sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_REQUEST);
    guint64 stop_ms = sbx_settings_get_number(settings, SBX_SETTING_TIMEOUT_STOP);
    StopRequest how = {.flags = flags,
                       .answer = sbx_wait_for(cancel, request_ms),
                       .end = sbx_wait_for(cancel, request_ms + stop_ms)};
    return ask_to_stop(sandbox, pidfd, how, error);
}

bool sbx_sandbox_stop(SbxSandbox *sandbox, uint32_t flags, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (!sbx_check_flags(flags, SBX_FORCE, error) ||
        !sbx_wait_check(sbx_wait_unlimited(cancel), error) ||
        !sbx_sandbox_check_exists(sandbox, error) ||
        !sbx_sandbox_stop_internal(sandbox, flags ? SBX_STOP_FORCED : SBX_STOP_ORDERLY, cancel,
                                   error))
        return false;
    if (!flags)
        sbx_snapshots_tidy(sandbox, cancel);
    return true;
}
