/* Copying between a process and the caller's descriptors. Those may be blocking and shared with
 * other programs, so their flags are left alone, and each write is one that cannot block. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/fd.h"
#include "client/process.h"

typedef struct {
    int from;
    int to;     /* -1 drops the bytes */
    int socket; /* whichever of the two is the process's */
    gboolean done;
    gboolean may_block;
    gsize start;
    gsize end;
    char buffer[SBX_FRAME_DATA_MAX];
} Flow;

static void finish(Flow *flow)
{
    flow->done = TRUE;
    shutdown(flow->socket, flow->socket == flow->to ? SHUT_WR : SHUT_RDWR);
}

static void begin(Flow *flow, int from, int to, int socket)
{
    struct stat info;
    flow->from = from;
    flow->to = to;
    flow->socket = socket;
    flow->may_block = to != socket && !(fstat(to, &info) == 0 && S_ISREG(info.st_mode));
    if (from < 0)
        finish(flow);
}

static struct pollfd wanted(const Flow *flow)
{
    if (flow->done)
        return (struct pollfd){-1, 0, 0};
    return flow->start < flow->end ? (struct pollfd){flow->to, POLLOUT, 0}
                                   : (struct pollfd){flow->from, POLLIN, 0};
}

/* poll() promises room for PIPE_BUF bytes. Some kinds of file can be asked not to wait for more. */
static ssize_t write_without_waiting(int fd, const void *data, gsize size)
{
    struct iovec bytes = {(void *)data, size};
    ssize_t count = size > PIPE_BUF ? pwritev2(fd, &bytes, 1, -1, RWF_NOWAIT) : 0;
    return count > 0 ? count : write(fd, data, MIN(size, PIPE_BUF));
}

/* The caller's program may have SIGPIPE at its default, which kills. */
static ssize_t write_without_signal(int fd, const void *data, gsize size, gboolean may_block)
{
    sigset_t pipe_signal;
    sigset_t previous;
    sigemptyset(&pipe_signal);
    sigaddset(&pipe_signal, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_signal, &previous);
    ssize_t count = may_block ? write_without_waiting(fd, data, size) : write(fd, data, size);
    int saved = errno;
    if (count < (ssize_t)size && !sigismember(&previous, SIGPIPE))
        sigtimedwait(&pipe_signal, NULL, &(struct timespec){0, 0});
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    errno = saved;
    return count;
}

gboolean sbx_write_to_caller(int fd, const char *data, gsize size, SbxWait wait, GError **error)
{
    while (size > 0 && sbx_wait_fd(wait, fd, POLLOUT, error)) {
        ssize_t count = write_without_signal(fd, data, size, TRUE);
        if (count < 0 && errno == EPIPE)
            return sbx_fail(error, SBX_ERROR_CLOSED, "nobody reads the output");
        if (count < 0 && !sbx_errno_is_transient())
            return sbx_fail_errno(error, "cannot write the output");
        data += MAX(count, 0);
        size -= (gsize)MAX(count, 0);
    }
    return size == 0;
}

static gboolean step(Flow *flow, GError **error)
{
    gboolean writing = flow->start < flow->end;
    ssize_t count = writing ? write_without_signal(flow->to, flow->buffer + flow->start,
                                                   flow->end - flow->start, flow->may_block)
                            : read(flow->from, flow->buffer, sizeof flow->buffer);
    if (count > 0 && writing) {
        flow->start += (gsize)count;
    } else if (count > 0) {
        flow->start = 0;
        flow->end = flow->to < 0 ? 0 : (gsize)count;
    } else if (count == 0 || errno == EPIPE || errno == ECONNRESET ||
               (!writing && (errno == EIO || errno == EBADF))) {
        /* As in a pipeline: a reader that has gone gives the writer SIGPIPE. A terminal that has
         * hung up reads as EIO, and the input that nohup leaves as EBADF. */
        finish(flow);
    } else if (!sbx_errno_is_transient()) {
        return sbx_fail_errno(error, writing ? "cannot write the command's output"
                                             : "cannot read the command's input");
    }
    return TRUE;
}

int sbx_process_relay(SbxProcess *process, int input_fd, int output_fd, int error_fd,
                      SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxWait wait = sbx_wait_unlimited(cancel);
    g_autofree Flow *flows = g_new0(Flow, SBX_STREAMS_PER_COMMAND);
    const int *streams = process->streams;
    begin(&flows[0], input_fd, streams[0], streams[0]);
    begin(&flows[1], streams[1], output_fd, streams[1]);
    begin(&flows[2], streams[2], error_fd, streams[2]);
    while (!flows[1].done || !flows[2].done || !sbx_process_has_ended(process)) {
        gboolean ended = sbx_process_has_ended(process);
        flows[0].done |= ended;
        struct pollfd fds[] = {wanted(&flows[0]),
                               wanted(&flows[1]),
                               wanted(&flows[2]),
                               {ended ? -1 : sbx_channel_get_fd(process->control), POLLIN, 0}};
        if (!sbx_wait_poll(wait, fds, G_N_ELEMENTS(fds), error))
            return -1;
        /* Both outputs may be one pipe, where the first write can use up the room. */
        if (fds[1].revents & fds[2].revents & POLLOUT)
            fds[2].revents = 0;
        for (int i = 0; i < SBX_STREAMS_PER_COMMAND; i++)
            if (fds[i].revents && !step(&flows[i], error))
                return -1;
        /* Output that is already here came before any notice. */
        if (fds[SBX_PROCESS_CONTROL].revents && !fds[1].revents && !fds[2].revents)
            sbx_process_take_messages(process);
    }
    return sbx_process_await(process, wait, error);
}
