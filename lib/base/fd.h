/* Descriptors. Each has one owner and is close-on-exec; -1 means none. */
#pragma once

#include <errno.h>
#include <glib.h>
#include <unistd.h>

static inline void sbx_fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

#define sbx_autofd __attribute__((cleanup(sbx_fd_close)))

/* Whether the call that just failed should be tried again later. */
static inline gboolean sbx_errno_is_transient(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* The link in /proc to a descriptor, for the calls that take no O_PATH descriptor. */
typedef struct {
    char path[32];
} SbxFdLink;

SbxFdLink sbx_fd_link(int fd);

/* Whether a program has the file open or mapped for writing. `fd` itself counts. If the answer is
 * no, errno is 0 unless the kernel would not tell. */
gboolean sbx_fd_has_writer(int fd);

/* Copies a whole file into an empty one. It shares the blocks where the file system can, and keeps
 * holes. It sets errno on failure. */
gboolean sbx_fd_copy(int from, int to);

void sbx_fd_set_nonblocking(int fd);

/* This is for files, which never ask a writer to wait. It sets errno on failure. */
gboolean sbx_fd_write_all(int fd, const void *data, gsize size);

gboolean sbx_fd_pipe(int *read_end, int *write_end, GError **error);
gboolean sbx_fd_socketpair(int *first, int *second, GError **error);

/* A file in memory that holds `data`, positioned at its start. */
int sbx_fd_from_data(const void *data, gsize size, GError **error);

/* Raises the soft limit on descriptors to the hard one. For our own programs only. */
void sbx_fd_raise_limit(void);
