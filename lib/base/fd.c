#include "base/fd.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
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

SbxFdLink sbx_fd_link(int fd)
{
    SbxFdLink link;
    (void)snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

gboolean sbx_fd_has_writer(int fd)
{
    /* A writer that comes just now would otherwise end us with SIGIO. */
    fcntl(fd, F_SETSIG, SIGURG);
    /* The kernel grants a read lease only on a file that has no writer. */
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    errno = 0;
    return fcntl(fd, F_SETLEASE, F_UNLCK) < 0;
}

gboolean sbx_fd_copy(int from, int to)
{
    if (ioctl(to, FICLONE, from) == 0)
        return TRUE;
    off_t size = lseek(from, 0, SEEK_END);
    for (off_t at = 0; at < size;) {
        if ((at = lseek(from, at, SEEK_DATA)) < 0)
            return errno == ENXIO && ftruncate(to, size) == 0;
        off_t end = lseek(from, at, SEEK_HOLE);
        ssize_t sent = end < 0 || lseek(to, at, SEEK_SET) < 0
                           ? -1
                           : sendfile(to, from, &at, (gsize)(end - at));
        if (sent <= 0)
            return sent == 0;
    }
    return size >= 0;
}
