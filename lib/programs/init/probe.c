#include "programs/init/probe.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/file.h"
#include "ipc/guest.h"
#include "ipc/probe.h"

enum {
    MASKED_MAX = 16 << 20,
    TIMEOUT_S = 10,
    DNS_HEADER_SIZE = 12,
};

static const char *refusal(void)
{
    return errno == ENOENT || errno == ENOTDIR ? "absent" : "no";
}

/* Making a device always fails on the host's files, but with EPERM only once the kernel has found
 * the folder writable. So nothing is left behind, not even a time stamp. */
static gboolean may_create(const char *path)
{
    return mknod(path, S_IFCHR, makedev(1, 3)) == 0 ? unlink(path) == 0 : errno == EPERM;
}

static gboolean may_create_in(const char *folder)
{
    g_autofree char *path = g_strdup_printf("%s/.sbx-verify-%d", folder, getpid());
    return may_create(path);
}

/* Where files are held, a device is refused with yet another error. */
static const char *try_make_held(const char *path)
{
    if (mknod(path, S_IFCHR, makedev(1, 3)) == 0)
        return unlink(path) == 0 ? "yes" : "no";
    return errno == EOPNOTSUPP ? "held" : errno == EPERM ? "yes" : "no";
}

/* Opening a held file for writing gives a private copy, which goes again since it is unchanged. */
static const char *try_hold(const char *path)
{
    struct stat before;
    struct stat after;
    g_autofree char *inner = g_strdup_printf("%s/.sbx-verify-%d", path, getpid());
    if (stat(path, &before) == 0 && S_ISDIR(before.st_mode))
        return try_make_held(inner);
    sbx_autofd int fd = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &after) < 0)
        return "no";
    return before.st_ino != after.st_ino ? "held" : "yes";
}

static const char *try_write(const char *path, gboolean hard)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return refusal();
    errno = EACCES;
    sbx_autofd int fd = S_ISREG(info.st_mode) ? open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    if (fd >= 0 || errno == ETXTBSY || (S_ISDIR(info.st_mode) && may_create_in(path)))
        return "yes";
    return hard && errno == EACCES && chmod(path, info.st_mode & 07777) == 0 ? "yes" : "no";
}

static const char *try_read(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0)
        return refusal();
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return "yes";
    sbx_autofd int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return refusal();
    char byte = 0;
    if (S_ISREG(info.st_mode))
        return read(fd, &byte, 1) == 1 ? "yes" : "empty";
    DIR *folder = fdopendir(g_steal_fd(&fd));
    int names = 0;
    while (names < 3 && readdir(folder))
        names++;
    closedir(folder);
    return names == 3 ? "yes" : "empty";
}

static const char *try_masked_variable(const char *value)
{
    return !value ? "absent" : strstr(value, SBX_MASK_PREFIX) ? "masked" : "yes";
}

static const char *try_masked(const char *path)
{
    g_autofree char *text = sbx_file_read_regular(path, MASKED_MAX, NULL);
    return text && strstr(text, SBX_MASK_PREFIX) ? "masked" : try_read(path);
}

static int open_socket(int family, int type)
{
    int fd = socket(family, type | SOCK_CLOEXEC, 0);
    struct timeval patience = {TIMEOUT_S, 0};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return fd;
}

static const char *try_socket(const char *path)
{
    sbx_autofd int file = open(path, O_PATH | O_CLOEXEC);
    if (file < 0)
        return refusal();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    /* Too long for an address, so go by its folder. */
    g_autofree char *folder = g_path_get_dirname(path);
    if (strlen(path) >= sizeof address.sun_path && chdir(folder) == 0)
        g_strlcpy(address.sun_path, strrchr(path, '/') + 1, sizeof address.sun_path);
    sbx_autofd int fd = open_socket(AF_UNIX, SOCK_STREAM);
    return connect(fd, (struct sockaddr *)&address, sizeof address) == 0 ? "yes" : "no";
}

static const char *try_own_socket(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    g_snprintf(address.sun_path, sizeof address.sun_path, "/dev/shm/.sbx-verify-%d", getpid());
    sbx_autofd int fd = open_socket(AF_UNIX, SOCK_STREAM);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return "no";
    const char *answer = listen(fd, 1) == 0 ? try_socket(address.sun_path) : "no";
    unlink(address.sun_path);
    return answer;
}

/* Sends nothing, unless the route to the resolver is the sandbox's own. */
static int reach_resolver(void)
{
    struct sockaddr_in netns = {AF_INET, htons(53), {inet_addr(SBX_GATEWAY_ADDRESS)}};
    struct sockaddr_in own = {0};
    sbx_autofd int fd = open_socket(AF_INET, SOCK_DGRAM);
    gboolean inside = connect(fd, (struct sockaddr *)&netns, sizeof netns) == 0 &&
                      getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own}) == 0 &&
                      (own.sin_addr.s_addr == netns.sin_addr.s_addr ||
                       own.sin_addr.s_addr == inet_addr(SBX_GUEST_ADDRESS));
    return inside ? g_steal_fd(&fd) : -1;
}

/* A static program has no resolver. Ours puts the one address last. */
static gboolean look_up(int resolver, const char *name, struct in_addr *address)
{
    g_autoptr(GString) query = g_string_new_len("\0\1\1\0\0\1\0\0\0\0\0\0", DNS_HEADER_SIZE);
    g_auto(GStrv) labels = g_strsplit(name, ".", -1);
    for (char **label = labels; *label; label++)
        g_string_append_printf(query, "%c%s", (int)strlen(*label), *label);
    g_string_append_len(query, "\0\0\1\0\1", 5);
    char reply[512];
    ssize_t size =
        send(resolver, query->str, query->len, 0) < 0 ? -1 : recv(resolver, reply, sizeof reply, 0);
    if (size <= (ssize_t)query->len)
        return FALSE;
    memcpy(address, reply + size - sizeof *address, sizeof *address);
    return TRUE;
}

static gboolean take_dry_run_port(int fd)
{
    static guint turn;
    guint ports = SBX_DRY_RUN_PORT_LAST - SBX_DRY_RUN_PORT_FIRST + 1;
    for (guint i = 0; i < ports; i++) {
        struct sockaddr_in own = {AF_INET, htons(SBX_DRY_RUN_PORT_FIRST + turn++ % ports)};
        if (bind(fd, (struct sockaddr *)&own, sizeof own) == 0)
            return TRUE;
    }
    return FALSE;
}

/* `subject` is HOST:PORT, and may go on with " METHOD PATH". */
static const char *try_network(const char *subject)
{
    g_autofree char *destination = g_strndup(subject, strcspn(subject, " "));
    g_autofree char *request = g_strconcat(subject + strlen(destination), "\n", NULL);
    const char *colon = strrchr(destination, ':');
    g_autofree char *host = g_strndup(destination, (gsize)(colon - destination));
    struct sockaddr_in server = {AF_INET, htons((guint16)strtol(colon + 1, NULL, 10))};
    sbx_autofd int resolver = reach_resolver();
    sbx_autofd int fd = open_socket(AF_INET, SOCK_STREAM);
    char verdict = 0;
    /* Closing without lingering frees the port at once. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    if (resolver < 0 ||
        (inet_pton(AF_INET, host, &server.sin_addr) != 1 &&
         !look_up(resolver, host, &server.sin_addr)) ||
        !take_dry_run_port(fd) || connect(fd, (struct sockaddr *)&server, sizeof server) < 0 ||
        send(fd, request, strlen(request), MSG_NOSIGNAL) < 0 || recv(fd, &verdict, 1, 0) != 1)
        return "unreachable";
    return verdict == 'y' ? "yes" : verdict == 'n' ? "no" : "unreachable";
}

static const char *try(char kind, const char *subject)
{
    switch (kind) {
    case SBX_PROBE_WRITE:
    case SBX_PROBE_WRITE_HARD:
        return try_write(subject, kind == SBX_PROBE_WRITE_HARD);
    case SBX_PROBE_MAKE:
        return may_create(subject) ? "yes" : "no";
    case SBX_PROBE_MAKE_HELD:
        return try_make_held(subject);
    case SBX_PROBE_HOLD:
        return try_hold(subject);
    case SBX_PROBE_READ:
        return try_read(subject);
    case SBX_PROBE_VARIABLE:
        return getenv(subject) ? "yes" : "absent";
    case SBX_PROBE_MASKED_FILE:
        return try_masked(subject);
    case SBX_PROBE_MASKED_VARIABLE:
        return try_masked_variable(getenv(subject));
    case SBX_PROBE_SOCKET:
        return try_socket(subject);
    case SBX_PROBE_OWN_SOCKET:
        return try_own_socket();
    case SBX_PROBE_NETWORK:
        return try_network(subject);
    default:
        return "unknown";
    }
}

void sbx_probes_run(char **probes)
{
    /* What an exec would close. */
    close_range(SBX_STREAMS_PER_COMMAND, ~0U, 0);
    for (; *probes; probes++)
        puts(try(**probes, *probes + 1));
    _exit(fflush(stdout) != 0);
}
