#include "ipc/socket.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/fd.h"

/* An address holds 108 bytes, so the socket's folder is named by a descriptor. */
static int open_at(const char *path, gboolean listening)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    sbx_autofd int folder = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -1;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", folder, name);
    const struct sockaddr *generic = (struct sockaddr *)&address;
    sbx_autofd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    gboolean ready = listening
                         ? bind(fd, generic, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0
                         : connect(fd, generic, sizeof address) == 0;
    return ready ? g_steal_fd(&fd) : -1;
}

int sbx_socket_listen(const char *path, GError **error)
{
    unlink(path);
    int fd = open_at(path, TRUE);
    if (fd < 0)
        sbx_error_set_errno(error, "cannot listen on %s", path);
    return fd;
}

int sbx_socket_connect(const char *path)
{
    return open_at(path, FALSE);
}

gboolean sbx_socket_peer_is_us(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 || peer.uid != geteuid())
        return FALSE;
    g_autofree char *path = g_strdup_printf("/proc/%d/ns/user", peer.pid);
    struct stat theirs;
    struct stat ours;
    return stat(path, &theirs) == 0 && stat("/proc/self/ns/user", &ours) == 0 &&
           theirs.st_dev == ours.st_dev && theirs.st_ino == ours.st_ino;
}

void sbx_socket_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
}

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} Address;

static int open_tcp(const char *text, guint16 port, Address *address)
{
    *address = (Address){.six = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, text, &address->six.sin6_addr) != 1)
        address->four = (struct sockaddr_in){AF_INET, htons(port), {inet_addr(text)}};
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

int sbx_socket_listen_tcp(const char *text, guint16 *port)
{
    Address address;
    sbx_autofd int fd = open_tcp(text, *port, &address);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, &address.any, sizeof address) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, &address.any, &(socklen_t){sizeof address}) < 0)
        return -1;
    *port = ntohs(address.four.sin_port);
    return g_steal_fd(&fd);
}

int sbx_socket_connect_tcp(const char *const *addresses, guint16 port)
{
    for (; *addresses; addresses++) {
        Address address;
        sbx_autofd int fd = open_tcp(*addresses, port, &address);
        struct pollfd outcome = {fd, POLLOUT};
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (fd >= 0 && (connect(fd, &address.any, sizeof address) == 0 || errno == EINPROGRESS) &&
            poll(&outcome, 1, 0) >= 0 && !(outcome.revents & POLLERR))
            return g_steal_fd(&fd);
    }
    return -1;
}
