#include "base/fd.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/error.h"

void sbx_fd_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

gboolean sbx_fd_write_all(int fd, const void *data, gsize size)
{
    for (gsize done = 0; done < size;) {
        ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0 && errno != EINTR)
            return FALSE;
        done += (gsize)MAX(written, 0);
    }
    return TRUE;
}

gboolean sbx_fd_pipe(int *read_end, int *write_end, GError **error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return sbx_fail_errno(error, "cannot make a pipe");
    *read_end = ends[0];
    *write_end = ends[1];
    return TRUE;
}

gboolean sbx_fd_socketpair(int *first, int *second, GError **error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return sbx_fail_errno(error, "cannot make a socket pair");
    *first = ends[0];
    *second = ends[1];
    return TRUE;
}

int sbx_fd_from_data(const void *data, gsize size, GError **error)
{
    sbx_autofd int fd = memfd_create("sbx", MFD_CLOEXEC);
    if (fd < 0 || !sbx_fd_write_all(fd, data, size) || lseek(fd, 0, SEEK_SET) < 0) {
        sbx_error_set_errno(error, "cannot make a file in memory");
        return -1;
    }
    return g_steal_fd(&fd);
}

void sbx_fd_raise_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}
