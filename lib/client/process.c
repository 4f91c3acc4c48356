#include "client/process.h"
#include "base/error.h"
#include "base/fd.h"
#include "base/trace.h"
#include "client/control.h"
#include "state/command.h"

#include <signal.h>

enum {
    /* A small message waits only if the supervisor has stopped reading for a long time. */
    SEND_TIMEOUT_MS = 2000
};

SbxProcess *sbx_process_ref(SbxProcess *process)
{
    return g_atomic_rc_box_acquire(process);
}

static void clear_process(void *data)
{
    SbxProcess *process = data;
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        sbx_fd_close(&process->streams[i]);
    g_clear_pointer(&process->control, sbx_channel_free);
    g_clear_error(&process->failure);
    g_mutex_clear(&process->send_lock);
    g_mutex_clear(&process->receive_lock);
    sbx_client_free(process->client);
    g_free(process->sandbox_name);
    g_free(process->job);
}

void sbx_process_unref(SbxProcess *process)
{
    g_atomic_rc_box_release_full(process, clear_process);
}

void sbx_process_free(SbxProcess *process)
{
    if (!process)
        return;
    sbx_process_unwatch(process);
    sbx_process_unref(process);
}

static SbxProcess *new_process(const SbxSandbox *sandbox)
{
    SbxProcess *process = g_atomic_rc_box_new0(SbxProcess);
    process->client = sbx_client_ref(sandbox->client);
    process->sandbox_name = g_strdup(sandbox->name);
    g_mutex_init(&process->send_lock);
    g_mutex_init(&process->receive_lock);
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        process->streams[i] = -1;
    return process;
}

static gboolean send_request(SbxProcess *process, const SbxSandbox *sandbox, SbxMessage *request,
                             SbxWait wait, GError **error)
{
    int theirs[] = {-1, -1, -1};
    gboolean paired = TRUE;
    for (int i = 0; paired && i < SBX_STREAMS_PER_COMMAND; i++)
        paired = sbx_fd_socketpair(&process->streams[i], &theirs[i], error);
    g_autoptr(SbxMessage) started =
        paired ? sbx_control_ask(sandbox, process->control, g_variant_dict_ref(request), theirs,
                                 wait, error)
               : NULL;
    for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
        sbx_fd_close(&theirs[i]);
    if (started && sbx_message_get_number(started, SBX_KEY_JOB))
        process->job = g_strdup_printf("%ld", sbx_message_get_number(started, SBX_KEY_JOB));
    return started != NULL;
}

SbxProcess *sbx_process_new(const SbxSandbox *sandbox, SbxChannel *control, SbxMessage *request,
                            SbxWait wait, GError **error)
{
    g_autoptr(SbxProcess) process = new_process(sandbox);
    process->control = control;
    return send_request(process, sandbox, request, wait, error) ? g_steal_pointer(&process) : NULL;
}

SbxProcess *sbx_process_request(SbxSandbox *sandbox, SbxMessage *request, SbxCancel *cancel,
                                GError **error)
{
    SbxWait wait;
    SbxChannel *control = sbx_control_reach(sandbox, cancel, &wait, error);
    return control ? sbx_process_new(sandbox, control, request, wait, error) : NULL;
}

gboolean sbx_process_has_ended(const SbxProcess *process)
{
    return g_atomic_int_get(&process->ended);
}

/* Returns the next message that is not the end. */
static SbxMessage *next_message(SbxProcess *process)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&process->receive_lock);
    g_autoptr(SbxMessage) message = NULL;
    if (sbx_process_has_ended(process) ||
        sbx_channel_read_message(process->control, &message, &process->failure) == SBX_READ_PENDING)
        return NULL;
    if (message && !sbx_message_is(message, SBX_MSG_EXIT))
        return g_steal_pointer(&message);
    if (message) {
        process->signal = (int)(sbx_message_get_number(message, SBX_KEY_SIGNAL) & 0x7f);
        process->status = (int)(sbx_message_get_number(message, SBX_KEY_STATUS) & 0xff);
        process->exit_flags = (guint32)sbx_message_get_number(message, SBX_KEY_FLAGS);
    }
    sbx_control_explain(process->sandbox_name, &process->failure);
    g_atomic_int_set(&process->ended, TRUE);
    return NULL;
}

/* 0 if it is no event. */
static SbxEventKind kind_of(SbxMessage *message)
{
    static const struct {
        const char *type;
        SbxEventKind kind;
    } kinds[] = {
        {SBX_MSG_NOTICE, SBX_EVENT_NOTICE},          {SBX_MSG_DENIED, SBX_EVENT_NETWORK_DENIED},
        {SBX_MSG_REFUSED, SBX_EVENT_CHANGE_REFUSED}, {SBX_MSG_HELD, SBX_EVENT_FILE_HELD},
        {SBX_MSG_CHANGED, SBX_EVENT_FILES_CHANGED},  {SBX_MSG_ASKED, SBX_EVENT_APPROVAL_NEEDED},
        {SBX_MSG_SUSPENDED, SBX_EVENT_SUSPENDED}};
    for (gsize i = 0; i < G_N_ELEMENTS(kinds); i++)
        if (sbx_message_is(message, kinds[i].type))
            return kinds[i].kind;
    return 0;
}

static const char *find_text(SbxMessage *message, const char *key)
{
    const char *text = sbx_message_get_text(message, key);
    return *text ? text : NULL;
}

void sbx_process_take_messages(SbxProcess *process)
{
    for (SbxMessage *next; (next = next_message(process));) {
        g_autoptr(SbxMessage) message = next;
        sbx_control_trace(process->sandbox_name, message);
        SbxEvent event = {.kind = kind_of(message),
                          .message = sbx_message_get_text(message, SBX_KEY_TEXT),
                          .sandbox = process->sandbox_name,
                          .destination = find_text(message, SBX_KEY_DESTINATION),
                          .path = find_text(message, SBX_KEY_PATH),
                          .id = find_text(message, SBX_KEY_ID),
                          .run = find_text(message, SBX_KEY_RUN),
                          .files = find_text(message, SBX_KEY_FILES),
                          .held = find_text(message, SBX_KEY_HELD)};
        if (!event.kind)
            continue;
        g_autoptr(SbxHandler) handler = sbx_handler_ref(process->handler);
        if (handler)
            sbx_handler_call(handler, event);
        else
            sbx_client_emit(process->client, event);
    }
}

int sbx_process_await(SbxProcess *process, SbxWait wait, GError **error)
{
    for (sbx_process_take_messages(process); !sbx_process_has_ended(process);
         sbx_process_take_messages(process))
        if (!sbx_wait_fd(wait, sbx_channel_get_fd(process->control), POLLIN, error))
            return -1;
    if (!process->failure)
        sbx_trace("a command in %s has ended: status %d, signal %d", process->sandbox_name,
                  process->status, process->signal);
    if (process->failure) {
        g_propagate_error(error, g_error_copy(process->failure));
        return -1;
    }
    return process->signal ? 128 + process->signal : process->status;
}

int sbx_process_wait(SbxProcess *process, SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    return sbx_process_await(process, sbx_wait_unlimited(cancel), error);
}

int sbx_process_get_signal(const SbxProcess *process)
{
    return sbx_process_has_ended(process) ? process->signal : 0;
}

uint32_t sbx_process_get_exit_flags(const SbxProcess *process)
{
    return sbx_process_has_ended(process) ? process->exit_flags : 0;
}

/* Frees the message. Telling a process that has ended is no error. */
static gboolean tell(SbxProcess *process, SbxMessage *message, GError **error)
{
    g_autoptr(SbxMessage) owned = message;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&process->send_lock);
    g_autoptr(GError) failure = NULL;
    if (sbx_channel_send(process->control, owned, NULL, 0, sbx_wait_for(NULL, SEND_TIMEOUT_MS),
                         &failure) ||
        sbx_channel_is_hang_up(failure))
        return TRUE;
    g_propagate_error(error, g_steal_pointer(&failure));
    sbx_control_explain(process->sandbox_name, error);
    return FALSE;
}

bool sbx_process_signal(SbxProcess *process, int signal_number, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if (signal_number < 1 || signal_number >= NSIG)
        return sbx_fail(error, SBX_ERROR_INVALID, "%d is not a signal", signal_number);
    SbxMessage *message = sbx_message_new(SBX_MSG_SIGNAL);
    sbx_message_set_number(message, SBX_KEY_NUMBER, signal_number);
    return tell(process, message, error);
}

bool sbx_process_resize(SbxProcess *process, uint16_t rows, uint16_t columns, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxMessage *message = sbx_message_new(SBX_MSG_RESIZE);
    sbx_message_set_number(message, SBX_KEY_ROWS, rows);
    sbx_message_set_number(message, SBX_KEY_COLUMNS, columns);
    return tell(process, message, error);
}
