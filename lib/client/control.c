#include "client/control.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "base/trace.h"
#include "ipc/child.h"
#include "ipc/guest.h"
#include "ipc/socket.h"
#include "state/folder.h"

enum {
    FIRST_WORD_MS = 2000,
    EACH_TIMEOUT_MS = 3000,
};

void sbx_control_explain(const char *name, GError **error)
{
    if (!error)
        return;
    if (sbx_error_is(*error, SBX_ERROR_TIMEOUT)) {
        g_clear_error(error);
        sbx_error_set(error, SBX_ERROR_TIMEOUT,
                      "timed out waiting for sandbox '%s'; if it is stuck, run: sbx stop -f %s",
                      name, name);
    } else if (sbx_channel_is_hang_up(*error)) {
        g_clear_error(error);
        sbx_error_set(error, SBX_ERROR_STOPPED, "sandbox '%s' stopped: its supervisor has gone",
                      name);
    }
}

gboolean sbx_control_connect(const SbxSandbox *sandbox, SbxWait wait, SbxChannel **channel,
                             GError **error)
{
    g_autofree char *path = g_build_filename(sandbox->folder, SBX_FILE_SOCKET, NULL);
    *channel = NULL;
    /* A supervisor has its lock for a moment before it listens, and for a moment after. */
    while (sbx_folder_get_supervisor(sandbox->folder) != 0) {
        int fd = sbx_socket_connect(path);
        if (fd >= 0) {
            *channel = sbx_channel_new(fd, SBX_FRAME_MAX);
            return TRUE;
        }
        if (errno != ENOENT && errno != ECONNREFUSED && !sbx_errno_is_transient())
            return sbx_fail_errno(error, "cannot reach sandbox '%s'", sandbox->name);
        if (!sbx_wait_retry(wait, error)) {
            sbx_control_explain(sandbox->name, error);
            return FALSE;
        }
    }
    return TRUE;
}

gboolean sbx_control_trace(const char *name, SbxMessage *message)
{
    gboolean is_trace = sbx_message_is(message, SBX_MSG_TRACE);
    if (is_trace)
        sbx_trace("supervisor of %s: %s", name, sbx_message_get_text(message, SBX_KEY_TEXT));
    else
        sbx_trace("from %s: %s", name, sbx_message_get_text(message, SBX_KEY_TYPE));
    return is_trace;
}

SbxMessage *sbx_control_receive(const SbxSandbox *sandbox, SbxChannel *channel, SbxWait wait,
                                GError **error)
{
    for (;;) {
        g_autoptr(SbxMessage) answer = sbx_channel_receive(channel, wait, error);
        if (!answer)
            sbx_control_explain(sandbox->name, error);
        if (answer && sbx_control_trace(sandbox->name, answer))
            continue;
        if (!answer || !sbx_message_is(answer, SBX_MSG_NOTICE))
            return g_steal_pointer(&answer);
        sbx_client_emit(sandbox->client,
                        (SbxEvent){.kind = SBX_EVENT_NOTICE,
                                   .message = sbx_message_get_text(answer, SBX_KEY_TEXT),
                                   .sandbox = sandbox->name});
    }
}

gboolean sbx_control_send(const SbxSandbox *sandbox, SbxChannel *channel, SbxMessage *request,
                          const int *fds, guint fd_count, SbxWait wait, GError **error)
{
    g_autoptr(SbxMessage) owned = request;
    sbx_message_set_number(owned, SBX_KEY_VERSION, SBX_PROTOCOL_VERSION);
    sbx_message_set_text(owned, SBX_KEY_SANDBOX, sandbox->id);
    sbx_message_set_number(owned, SBX_KEY_TRACE, sbx_trace_is_on());
    sbx_trace("to %s: %s", sandbox->name, sbx_message_get_text(owned, SBX_KEY_TYPE));
    return sbx_channel_send(channel, owned, fds, fd_count, wait, error);
}

SbxMessage *sbx_control_ask(const SbxSandbox *sandbox, SbxChannel *channel, SbxMessage *request,
                            const int *streams, SbxWait wait, GError **error)
{
    g_autoptr(GError) failure = NULL;
    sbx_control_send(sandbox, channel, request, streams, streams ? SBX_STREAMS_PER_COMMAND : 0,
                     wait, &failure);
    /* A supervisor that has hung up may have said why. */
    if (!failure || sbx_channel_is_hang_up(failure))
        return sbx_control_receive(sandbox, channel, wait, error);
    g_propagate_error(error, g_steal_pointer(&failure));
    sbx_control_explain(sandbox->name, error);
    return NULL;
}

SbxChannel *sbx_control_reach(const SbxSandbox *sandbox, SbxCancel *cancel, SbxWait *wait,
                              GError **error)
{
    g_autoptr(SbxSettings) settings = sbx_settings_load(sandbox->client->paths, error);
    SbxChannel *channel = NULL;
    *wait = settings ? sbx_settings_wait(settings, SBX_SETTING_TIMEOUT_REQUEST, cancel)
                     : sbx_wait_for(cancel, 0);
    if (settings && sbx_control_connect(sandbox, *wait, &channel, error) && !channel)
        sbx_error_set(error, SBX_ERROR_STOPPED, "sandbox '%s' is stopped", sandbox->name);
    return channel;
}

gboolean sbx_control_request(const SbxSandbox *sandbox, SbxMessage *request, int fd,
                             SbxCancel *cancel, GError **error)
{
    SbxWait wait;
    g_autoptr(SbxMessage) owned = request;
    g_autoptr(SbxChannel) channel = sbx_control_reach(sandbox, cancel, &wait, error);
    g_autoptr(SbxMessage) answer =
        channel && sbx_control_send(sandbox, channel, g_steal_pointer(&owned), &fd, fd >= 0, wait,
                                    error)
            ? sbx_control_receive(sandbox, channel, wait, error)
            : NULL;
    return answer != NULL;
}

static void tell_silence(const SbxSandbox *sandbox, const GError *cause, const char *consequence)
{
    if (!cause || sbx_error_is(cause, SBX_ERROR_STOPPED) ||
        sbx_error_is(cause, SBX_ERROR_NOT_FOUND) || sbx_error_is(cause, SBX_ERROR_CANCELLED) ||
        sbx_channel_is_hang_up(cause))
        return;
    g_autofree char *text =
        g_strdup_printf("sandbox '%s' %s: %s", sandbox->name, consequence, cause->message);
    sbx_client_emit(
        sandbox->client,
        (SbxEvent){.kind = SBX_EVENT_NOTICE, .message = text, .sandbox = sandbox->name});
}

GPtrArray *sbx_control_ask_each(const GPtrArray *sandboxes, const char *type,
                                const char *consequence, SbxCancel *cancel)
{
    SbxWait wait = sbx_wait_for(cancel, EACH_TIMEOUT_MS);
    g_autofree SbxChannel **channels = g_new0(SbxChannel *, sandboxes->len + 1);
    for (guint i = 0; i < sandboxes->len; i++) {
        g_autoptr(GError) error = NULL;
        if (sbx_control_connect(sandboxes->pdata[i], wait, &channels[i], &error) && channels[i] &&
            !sbx_control_send(sandboxes->pdata[i], channels[i], sbx_message_new(type), NULL, 0,
                              wait, &error))
            g_clear_pointer(&channels[i], sbx_channel_free);
        tell_silence(sandboxes->pdata[i], error, consequence);
    }
    GPtrArray *answers = g_ptr_array_new_with_free_func((GDestroyNotify)g_variant_dict_unref);
    for (guint i = 0; i < sandboxes->len; i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(SbxChannel) channel = channels[i];
        SbxMessage *answer =
            channel ? sbx_control_receive(sandboxes->pdata[i], channel, wait, &error) : NULL;
        if (answer)
            g_ptr_array_add(answers, answer);
        tell_silence(sandboxes->pdata[i], error, consequence);
    }
    return answers;
}

gboolean sbx_control_ping(const SbxSandbox *sandbox, SbxWait wait, GError **error)
{
    g_autoptr(SbxChannel) channel = NULL;
    if (!sbx_control_connect(sandbox, wait, &channel, error))
        return FALSE;
    g_autoptr(SbxMessage) answer =
        channel
            ? sbx_control_ask(sandbox, channel, sbx_message_new(SBX_MSG_PING), NULL, wait, error)
            : NULL;
    return !channel || answer;
}

SbxChannel *sbx_control_spawn(const SbxPaths *paths, const char *name, const char *accel,
                              const GPtrArray *environment, SbxWait wait, GError **error)
{
    g_autofree char *program = sbx_find_helper("sbx-supervisor", error);
    int ours = -1;
    int theirs = -1;
    if (!program || !sbx_fd_socketpair(&ours, &theirs, error))
        return NULL;
    g_autoptr(SbxChannel) channel = sbx_channel_new(ours, SBX_FRAME_MAX);
    g_autoptr(SbxLaunch) launch = sbx_launch_new(program);
    sbx_launch_take_fd(launch, theirs);
    sbx_strings_add(launch->argv, name, accel, NULL);
    sbx_paths_to_arguments(paths, launch->argv);
    sbx_strings_add_all(launch->environment, sbx_strv(environment));
    g_autoptr(SbxChild) detacher = sbx_launch_start(launch, error);
    g_autoptr(SbxMessage) listening = detacher ? sbx_channel_receive(channel, wait, error) : NULL;
    /* Though the call is given up, the next must find this supervisor, and not start a second. */
    if (detacher && !listening && !sbx_wait_check(wait, NULL))
        sbx_wait_fd(sbx_wait_for(NULL, FIRST_WORD_MS), ours, POLLIN, NULL);
    return listening ? g_steal_pointer(&channel) : NULL;
}
