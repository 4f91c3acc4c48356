/* Reading and writing a process's streams directly. */
#include <sys/socket.h>

#include "base/error.h"
#include "base/fd.h"
#include "client/process.h"

int64_t sbx_process_read(SbxProcess *process, SbxStream stream, void *buffer, size_t size,
                         SbxCancel *cancel, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    if ((stream != SBX_STDOUT && stream != SBX_STDERR) || !buffer || size == 0) {
        sbx_error_set(error, SBX_ERROR_INVALID, "reading needs an output stream and a buffer");
        return -1;
    }
    SbxWait wait = sbx_wait_unlimited(cancel);
    while (sbx_wait_fd(wait, process->streams[stream], POLLIN, error)) {
        ssize_t count = read(process->streams[stream], buffer, size);
        if (count >= 0 || !sbx_errno_is_transient())
            return MAX(count, 0);
    }
    return -1;
}

static gssize write_some(SbxProcess *process, const void *data, gsize size, GError **error)
{
    ssize_t count = send(process->streams[STDIN_FILENO], data, size, MSG_NOSIGNAL);
    if (count >= 0 || sbx_errno_is_transient())
        return MAX(count, 0);
    if (errno == EPIPE || errno == ECONNRESET)
        sbx_error_set(error, SBX_ERROR_CLOSED, "the process's input is closed");
    else
        sbx_error_set_errno(error, "cannot write to the process");
    return -1;
}

bool sbx_process_write(SbxProcess *process, const void *data, size_t size, SbxCancel *cancel,
                       SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    SbxWait wait = sbx_wait_unlimited(cancel);
    for (gsize done = 0; done < size;) {
        gssize count = write_some(process, (const char *)data + done, size - done, error);
        if (count < 0 ||
            (count == 0 && !sbx_wait_fd(wait, process->streams[STDIN_FILENO], POLLOUT, error)))
            return false;
        done += (gsize)count;
    }
    return true;
}

int64_t sbx_process_try_write(SbxProcess *process, const void *data, size_t size, SbxError **out)
{
    SBX_ERROR_SCOPE(out);
    gssize count = write_some(process, data, size, error);
    if (count >= 0 && (gsize)count < size && !sbx_process_watch_input(process, error))
        return -1;
    return count;
}

void sbx_process_close_input(SbxProcess *process)
{
    shutdown(process->streams[STDIN_FILENO], SHUT_WR);
}
