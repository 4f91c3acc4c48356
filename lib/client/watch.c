/* A process as a series of events, for callers that have their own loop. */
#include <sys/epoll.h>

#include "base/error.h"
#include "base/fd.h"
#include "client/process.h"

static int source_fd(const SbxProcess *process, int index)
{
    return index == SBX_PROCESS_CONTROL ? sbx_channel_get_fd(process->control)
                                        : process->streams[index];
}

static gboolean poll_source(SbxProcess *process, int index, guint32 events, GError **error)
{
    return sbx_client_poll(process->client, source_fd(process, index), events,
                           &process->sources[index].source, error);
}

static void emit(SbxProcess *process, SbxEventKind kind, const void *data, gsize size)
{
    g_autoptr(SbxHandler) handler = sbx_handler_ref(process->handler);
    sbx_handler_call(
        handler,
        (SbxEvent){.kind = kind, .sandbox = process->sandbox_name, .data = data, .size = size});
}

static void serve_output(SbxProcess *process, int stream)
{
    char buffer[SBX_FRAME_DATA_MAX];
    ssize_t count = read(process->streams[stream], buffer, sizeof buffer);
    if (count > 0) {
        emit(process, stream == SBX_STDOUT ? SBX_EVENT_STDOUT : SBX_EVENT_STDERR, buffer,
             (gsize)count);
    } else if (count == 0 || !sbx_errno_is_transient()) {
        poll_source(process, stream, 0, NULL);
        process->open_outputs &= ~(guint)stream;
    }
}

static void serve(void *data)
{
    SbxProcessSource *source = data;
    SbxProcess *process = sbx_process_ref(source->process);
    if (source->index == STDIN_FILENO) {
        poll_source(process, STDIN_FILENO, 0, NULL);
        emit(process, SBX_EVENT_WRITABLE, NULL, 0);
    } else if (source->index == SBX_PROCESS_CONTROL) {
        sbx_process_take_messages(process);
        if (sbx_process_has_ended(process))
            poll_source(process, SBX_PROCESS_CONTROL, 0, NULL);
    } else {
        serve_output(process, source->index);
    }
    if (sbx_process_has_ended(process) && process->open_outputs == 0) {
        emit(process, SBX_EVENT_EXIT, NULL, 0);
        sbx_process_unwatch(process);
    }
    sbx_process_unref(process);
}

bool sbx_process_watch(SbxProcess *process, SbxEventFunc function, void *user_data,
                       SbxDestroyFunc destroy, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    g_autoptr(SbxHandler) handler = sbx_handler_new(function, user_data, destroy);
    if (!function || process->handler)
        return sbx_fail(error, SBX_ERROR_INVALID, "a process takes exactly one handler");
    process->handler = g_steal_pointer(&handler);
    process->open_outputs = SBX_STDOUT | SBX_STDERR;
    for (int i = 0; i < SBX_PROCESS_SOURCES; i++)
        process->sources[i] = (SbxProcessSource){{serve, &process->sources[i]}, process, i};
    for (int i = STDOUT_FILENO; i < SBX_PROCESS_SOURCES; i++) {
        if (!poll_source(process, i, EPOLLIN, error)) {
            sbx_process_unwatch(process);
            return false;
        }
    }
    return true;
}

bool sbx_process_set_paused(SbxProcess *process, SbxStream stream, bool paused, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (stream != SBX_STDOUT && stream != SBX_STDERR)
        return sbx_fail(error, SBX_ERROR_INVALID, "only an output stream can be paused");
    if (!process->sources[stream].process)
        return sbx_fail(error, SBX_ERROR_INVALID, "only a watched process can be paused");
    return !process->handler || !(process->open_outputs & stream) ||
           poll_source(process, (int)stream, paused ? 0 : EPOLLIN, error);
}

gboolean sbx_process_watch_input(SbxProcess *process, GError **error)
{
    return !process->handler || poll_source(process, STDIN_FILENO, EPOLLOUT, error);
}

void sbx_process_unwatch(SbxProcess *process)
{
    g_autoptr(SbxHandler) handler = g_steal_pointer(&process->handler);
    for (int i = 0; handler && i < SBX_PROCESS_SOURCES; i++)
        poll_source(process, i, 0, NULL);
}
