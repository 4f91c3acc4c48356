/* Keeps a process sandbox from the host's UNIX sockets, and makes its own in a shared folder.
 *
 * A read-only mount does not stop connect(). So that call is never left to the kernel: the broker
 * copies the address, decides, and connects the caller's socket itself. */
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/landlock.h"
#include "programs/keeper/broker/resolve.h"
#include "programs/keeper/runs.h"

/* This ioctl opens the file that a socket is bound to. We define it because linux/un.h clashes with
 * sys/un.h. */
#define OPEN_SOCKET_FILE 0x89E0

enum {
    OWN_SOCKETS_MAX = 512
};

typedef struct {
    guint64 id;
    int socket;
    int target; /* the socket file that the address names, or -1 */
    socklen_t size;
    union {
        struct sockaddr generic;
        struct sockaddr_un local;
        char room[sizeof(struct sockaddr_storage) + 1];
    } address;
} Attempt;

/* The files of the sockets that listen inside. Each is kept open, so that no other gets its inode.
 */
static struct {
    int fd;
    dev_t device;
    ino_t inode;
} own[OWN_SOCKETS_MAX];
static guint own_count;

static void free_attempt(Attempt *attempt)
{
    sbx_fd_close(&attempt->socket);
    sbx_fd_close(&attempt->target);
    g_free(attempt);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Attempt, free_attempt)

static Attempt *read_attempt(const SbxCall *call)
{
    g_autoptr(Attempt) attempt = g_new(Attempt, 1);
    *attempt = (Attempt){call->id, sbx_caller_borrow(call->caller, call->folder), -1,
                         (socklen_t)call->values[1], .address.room = ""};
    if (attempt->socket < 0)
        return NULL;
    errno = EINVAL;
    if (attempt->size > sizeof(struct sockaddr_storage) ||
        !sbx_caller_read(call->caller, call->values[0], &attempt->address, attempt->size))
        return NULL;
    errno = EINVAL;
    return attempt->address.generic.sa_family != AF_UNIX ||
                   attempt->size <= sizeof(struct sockaddr_un)
               ? g_steal_pointer(&attempt)
               : NULL;
}

/* An abstract name belongs to the network namespace, and so to the sandbox. */
static const char *get_path(const Attempt *attempt)
{
    const char *path = attempt->address.room + offsetof(struct sockaddr_un, sun_path);
    return attempt->address.generic.sa_family == AF_UNIX && *path ? path : NULL;
}

static gboolean is_own(const struct stat *file)
{
    for (guint i = 0; i < own_count; i++)
        if (own[i].device == file->st_dev && own[i].inode == file->st_ino)
            return TRUE;
    return FALSE;
}

static void forget_removed(void)
{
    struct stat file;
    for (guint i = own_count; i-- > 0;) {
        if (fstat(own[i].fd, &file) == 0 && file.st_nlink > 0)
            continue;
        close(own[i].fd);
        own[i] = own[--own_count];
    }
}

/* A listen() may go through, since whichever socket it then reaches, it only listens. */
int sbx_serve_listen(const SbxCall *call)
{
    sbx_autofd int socket = sbx_caller_borrow(call->caller, call->folder);
    int domain = 0;
    getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    sbx_autofd int bound = domain == AF_UNIX ? ioctl(socket, OPEN_SOCKET_FILE) : -1;
    struct stat file;
    if (bound < 0 || fstat(bound, &file) < 0 || is_own(&file) || !sbx_call_is_waiting(call))
        return SBX_LEAVE_TO_KERNEL;
    forget_removed();
    if (own_count == OWN_SOCKETS_MAX)
        return ENOBUFS;
    own[own_count].device = file.st_dev;
    own[own_count].inode = file.st_ino;
    own[own_count++].fd = g_steal_fd(&bound);
    return SBX_LEAVE_TO_KERNEL;
}

static gboolean is_allowed(const char *path)
{
    for (char **allowed = keeper.sockets; *allowed; allowed++)
        if (sbx_path_is_within(path, *allowed))
            return sbx_target_decide(path, SBX_USE_READ).verdict.effect != SBX_FILE_HIDE;
    return FALSE;
}

/* Judges the file that the address leads to, and points the address at that very file. */
static int vet_path(const SbxCall *call, Attempt *attempt)
{
    struct sockaddr_un *address = &attempt->address.local;
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    int failure =
        sbx_resolve_text(call->caller, AT_FDCWD, get_path(attempt), SBX_RESOLVE_FOLLOW, &file);
    if (failure || !S_ISSOCK(file.info.st_mode))
        return failure ? failure : file.fd < 0 ? file.error_number : ECONNREFUSED;
    attempt->target = g_steal_fd(&file.fd);
    g_strlcpy(address->sun_path, sbx_fd_link(attempt->target).path, sizeof address->sun_path);
    attempt->size = sizeof *address;
    if (is_own(&file.info) || is_allowed(file.path->str))
        return 0;
    SbxMessage *message = sbx_message_new(SBX_MSG_SOCKET_REFUSED);
    sbx_message_set_text(message, SBX_KEY_PATH, file.path->str);
    if (sbx_runs_is_news(file.path->str))
        sbx_keeper_tell(message);
    else
        g_variant_dict_unref(message);
    /* As for a socket that nobody listens on, which is what one left by an earlier run is. */
    return ECONNREFUSED;
}

static void connect_and_answer(void *data)
{
    Attempt *attempt = data;
    guint64 id = attempt->id;
    int result = connect(attempt->socket, &attempt->address.generic, attempt->size) < 0 ? errno : 0;
    free_attempt(attempt);
    sbx_call_answer(id, result);
}

int sbx_serve_connect(const SbxCall *call)
{
    g_autoptr(Attempt) attempt = read_attempt(call);
    int failure = !attempt ? errno : get_path(attempt) ? vet_path(call, attempt) : 0;
    if (failure || !sbx_call_is_waiting(call))
        return failure ? failure : ESRCH;
    /* The kernel would grant this to the owner of the sandbox's namespace, whom we are. */
    int domain = 0;
    getsockopt(attempt->socket, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){sizeof domain});
    static const char kernel[8];
    if (domain == AF_NETLINK && memcmp(attempt->address.room + 4, kernel, sizeof kernel) != 0)
        return EPERM;
    if (!sbx_call_run_in_thread(connect_and_answer, attempt))
        return EAGAIN;
    g_steal_pointer(&attempt);
    return SBX_ANSWERED;
}

typedef struct {
    Attempt *attempt;
    SbxHostName host;
    int start; /* the host's folder from which the caller's own text leads there, or -1 */
    mode_t umask;
    int result;
} Binding;

/* A socket tells the address that it was given, so that is used if it means the same on the host.
 * Landlock sees to it that no symlink which appears on the way leads it elsewhere. */
static void *bind_in_place(void *data)
{
    Binding *binding = data;
    struct sockaddr_un *address = &binding->attempt->address.local;
    gboolean is_set_up = unshare(CLONE_FS) == 0;
    SbxLandlockGrant grant = {LANDLOCK_ACCESS_FS_MAKE_SOCK, binding->host.folder};
    gboolean keeps_text =
        binding->start >= 0 && sbx_landlock_confine(grant.allowed_access, &grant, 1);
    if (!keeps_text) {
        g_strlcpy(address->sun_path, binding->host.name, sizeof address->sun_path);
        binding->attempt->size = sizeof *address;
    }
    if (is_set_up)
        umask(binding->umask);
    is_set_up = is_set_up && fchdir(keeps_text ? binding->start : binding->host.folder) == 0;
    binding->result = is_set_up && bind(binding->attempt->socket, (struct sockaddr *)address,
                                        binding->attempt->size) == 0
                          ? 0
                          : errno;
    return NULL;
}

static int open_start(const char *given, const char *path)
{
    SbxTarget target = sbx_target_locate(path);
    g_autofree char *root = sbx_keeper_dup_host_path(target.holds->root);
    g_autofree char *host = sbx_path_join(root, target.relative);
    given += g_str_has_prefix(given, "./") ? 2 : 0;
    if (!g_str_has_suffix(host, given))
        return -1;
    g_autofree char *start = g_strndup(host, MAX(strlen(host) - strlen(given), 1));
    return g_str_has_suffix(start, "/") && (*given != '/' || !start[1]) ? sbx_path_open(start) : -1;
}

int sbx_serve_bind(const SbxCall *call)
{
    g_autoptr(Attempt) attempt = read_attempt(call);
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = SBX_LEAVE_TO_KERNEL;
    if (!attempt || !get_path(attempt) ||
        sbx_resolve_text(call->caller, AT_FDCWD, get_path(attempt), SBX_RESOLVE_NAME, &file) ||
        file.fd >= 0 || !sbx_call_is_waiting(call) ||
        !sbx_broker_admit(&(SbxFileChange){SBX_OP_MAKE, S_IFSOCK, 0, file.path->str, ""}, FALSE,
                          &outcome, &result))
        return result;
    sbx_autofd int start = open_start(get_path(attempt), file.path->str);
    Binding binding = {attempt, SBX_NO_HOST_NAME, start, sbx_caller_get_umask(call->caller)};
    if (sbx_host_name_open(&binding.host, &file))
        g_thread_join(g_thread_new("bind", bind_in_place, &binding));
    else
        binding.result = errno;
    sbx_host_name_clear(&binding.host);
    return binding.result;
}
