#include "programs/keeper/broker/resolve.h"

#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/file.h"
#include "programs/keeper/gate.h"
#include "programs/keeper/moves.h"

#define DELETED " (deleted)"

enum {
    LINKS_MAX = 40,
    BY_PATH = O_PATH | O_NOFOLLOW | O_CLOEXEC,
};

typedef struct {
    SbxCaller *caller;
    SbxResolved *out; /* Its descriptor and path are those of the folder that has been reached. */
    char *rest;       /* the text that is left, which `next` points into */
    const char *next;
    guint links;
} Walk;

void sbx_resolved_clear(SbxResolved *resolved)
{
    if (resolved->path)
        g_string_free(resolved->path, TRUE);
    sbx_fd_close(&resolved->folder);
    sbx_fd_close(&resolved->fd);
    *resolved = SBX_UNRESOLVED;
}

/* Takes `fd`. The root's path is empty until the end. */
static int jump(SbxResolved *out, int fd, gboolean is_root)
{
    char path[PATH_MAX];
    if (fd < 0)
        return errno;
    sbx_fd_close(&out->fd);
    sbx_fd_close(&out->folder);
    out->fd = fd;
    ssize_t size = is_root ? 1 : sbx_keeper_read_path(fd, path);
    if (size < 0)
        return ENAMETOOLONG;
    g_string_append_len(g_string_truncate(out->path, 0), path, size > 1 ? size : 0);
    return 0;
}

static int jump_to_root(SbxResolved *out)
{
    return jump(out, fcntl(keeper.jail_root, F_DUPFD_CLOEXEC, 0), TRUE);
}

/* A file that the host has replaced is still to be judged by the name that it had. */
static int arrive_by_descriptor(SbxResolved *out, int fd)
{
    struct statvfs system;
    int failure = jump(out, fd, FALSE);
    if (failure || fstat(fd, &out->info) < 0)
        return failure ? failure : errno;
    out->is_writable_already = fstatvfs(fd, &system) < 0 || !(system.f_flag & ST_RDONLY);
    if (!S_ISDIR(out->info.st_mode) && g_str_has_suffix(out->path->str, DELETED)) {
        g_string_truncate(out->path, out->path->len - strlen(DELETED));
        out->info.st_nlink = 0;
    }
    return 0;
}

static void append_name(GString *path, const char *name, gsize length)
{
    const char *slash = strrchr(path->str, '/');
    if (length == 2 && name[0] == '.' && name[1] == '.')
        g_string_truncate(path, slash ? (gsize)(slash - path->str) : 0);
    else if (length > 1 || (length == 1 && *name != '.'))
        g_string_append_len(g_string_append_c(path, '/'), name, (gssize)length);
}

/* Most paths have no symlink among their folders, and then one call gets past them all. */
static int skip_folders(Walk *walk)
{
    const char *end = strchr(walk->next, '\0');
    while (end > walk->next && end[-1] == '/')
        end--;
    end = memrchr(walk->next, '/', (gsize)(end - walk->next));
    if (!end)
        return 0;
    g_autofree char *folders = g_strndup(walk->next, (gsize)(end - walk->next));
    int fd = sbx_open_beneath(walk->out->fd, folders, O_PATH | O_DIRECTORY);
    if (fd < 0)
        return errno == ENOENT ? ENOENT : 0;
    sbx_fd_close(&walk->out->fd);
    walk->out->fd = fd;
    for (gsize length = 0; walk->next < end; walk->next += length + 1)
        append_name(walk->out->path, walk->next, length = strcspn(walk->next, "/"));
    return 0;
}

static int go_on_with(Walk *walk, const char *target)
{
    g_autofree char *old = walk->rest;
    walk->rest = g_strconcat(target, walk->next, NULL);
    walk->next = walk->rest + strspn(walk->rest, "/");
    int failure = *target == '/' ? jump_to_root(walk->out) : 0;
    return failure ? failure : skip_folders(walk);
}

/* The kernel keeps init's memory map and its links from the sandbox, but it would let us in. */
static gboolean is_private_to_init(const SbxResolved *out)
{
    return g_str_has_prefix(out->path->str, "/proc/1/") &&
           (S_ISLNK(out->info.st_mode) || strstr(out->path->str, "maps") ||
            strstr(out->path->str, "/fd"));
}

/* We are no process of the sandbox's /proc, so its "self" has to be supplied. The links of a
 * process there lead straight to a file, whatever their text says. */
static int follow_link(Walk *walk, const char *name)
{
    SbxResolved *out = walk->out;
    char target[PATH_MAX] = "";
    gboolean is_self = g_str_equal(out->path->str, "/proc/self");
    if (++walk->links > LINKS_MAX)
        return ELOOP;
    if (g_str_has_prefix(out->path->str, "/proc/") &&
        strchr(out->path->str + strlen("/proc/"), '/'))
        return arrive_by_descriptor(out, openat(out->folder, name, O_PATH | O_CLOEXEC));
    g_autofree char *self = is_self || g_str_equal(out->path->str, "/proc/thread-self")
                                ? sbx_caller_dup_self(walk->caller, !is_self)
                                : NULL;
    if (!self && readlinkat(out->fd, "", target, sizeof target - 1) < 0)
        return errno;
    append_name(out->path, "..", 2);
    sbx_fd_close(&out->fd);
    out->fd = g_steal_fd(&out->folder);
    out->info.st_mode = S_IFDIR;
    return go_on_with(walk, self ? self : target);
}

/* A rule that hides a symlink also hides what is behind it. */
static gboolean stops_at_link(const SbxResolved *out)
{
    if (!(keeper.flags & SBX_KEEPER_BROKERS_READS))
        return FALSE;
    g_autoptr(GString) path = g_string_new(out->path->str);
    sbx_moves_reverse(path);
    return sbx_target_decide(path->str, SBX_USE_READ).verdict.effect == SBX_FILE_HIDE;
}

static int take_step(Walk *walk, SbxResolveFlags how)
{
    SbxResolved *out = walk->out;
    gsize length = strcspn(walk->next, "/");
    g_autofree char *name = g_strndup(walk->next, length);
    walk->next += length;
    gboolean is_last = !walk->next[strspn(walk->next, "/")];
    out->has_slash = is_last && *walk->next;
    out->is_dot = g_str_equal(name, ".") || g_str_equal(name, "..");
    out->is_writable_already = FALSE;
    sbx_fd_close(&out->folder);
    out->folder = g_steal_fd(&out->fd);
    out->fd = openat(out->folder, out->is_dot && out->path->len == 0 ? "." : name, BY_PATH);
    append_name(out->path, name, length);
    if (out->fd < 0 || fstat(out->fd, &out->info) < 0) {
        out->error_number = errno;
        out->info = (struct stat){0};
        return is_last && !out->is_dot && errno != ENOTDIR ? 0 : errno;
    }
    if (is_private_to_init(out))
        return EACCES;
    gboolean follows =
        !is_last || how == SBX_RESOLVE_FOLLOW || (how == SBX_RESOLVE_NO_FOLLOW && out->has_slash);
    if (!S_ISLNK(out->info.st_mode) || !follows)
        return 0;
    if (!stops_at_link(out))
        return follow_link(walk, name);
    return is_last ? 0 : ENOENT;
}

/* A process that guards its memory shuts its folder of descriptors to all but itself. */
static void start_at_own_descriptor(int *folder, const char **path, SbxResolveFlags *flags)
{
    static const char prefix[] = "/proc/self/fd/";
    const char *number = g_str_has_prefix(*path, prefix) ? *path + strlen(prefix) : "";
    char *end = NULL;
    guint64 fd = g_ascii_isdigit(*number) ? g_ascii_strtoull(number, &end, 10) : G_MAXUINT64;
    if (fd > G_MAXINT || (*end ? *end != '/' || !end[strspn(end, "/")]
                               : (*flags & ~SBX_RESOLVE_MAY_BE_EMPTY) != SBX_RESOLVE_FOLLOW))
        return;
    *folder = (int)fd;
    *path = end + strspn(end, "/");
    *flags |= SBX_RESOLVE_MAY_BE_EMPTY;
}

int sbx_resolve_text(SbxCaller *caller, int folder, const char *path, SbxResolveFlags flags,
                     SbxResolved *out)
{
    *out = (SbxResolved){g_string_sized_new(256), -1, -1, .info.st_mode = S_IFDIR, .is_dot = TRUE};
    start_at_own_descriptor(&folder, &path, &flags);
    if (!*path && !(flags & SBX_RESOLVE_MAY_BE_EMPTY))
        return ENOENT;
    Walk walk = {caller, out, g_strdup(""), NULL};
    walk.next = walk.rest;
    int start = *path == '/' ? -1 : sbx_caller_reach(caller, folder);
    int failure = *path == '/' ? 0
                  : *path      ? jump(out, start, FALSE)
                               : arrive_by_descriptor(out, start);
    if (!failure && *path)
        failure = go_on_with(&walk, path);
    while (!failure && *(walk.next += strspn(walk.next, "/")))
        failure = take_step(&walk, flags & ~SBX_RESOLVE_MAY_BE_EMPTY);
    g_free(walk.rest);
    if (out->path->len == 0)
        g_string_assign(out->path, "/");
    sbx_moves_reverse(out->path);
    return failure ? failure : out->path->len >= PATH_MAX ? ENAMETOOLONG : 0;
}

int sbx_resolve(const SbxCall *call, int folder, guint64 path, SbxResolveFlags flags,
                SbxResolved *resolved)
{
    char text[PATH_MAX];
    *resolved = SBX_UNRESOLVED;
    if (!sbx_caller_read_text(call->caller, path, text, sizeof text))
        return errno;
    int failure = sbx_resolve_text(call->caller, folder, text, flags, resolved);
    return failure || sbx_call_is_waiting(call) ? failure : ESRCH;
}

gboolean sbx_host_name_open(SbxHostName *name, const SbxResolved *resolved)
{
    SbxTarget target = sbx_target_locate(resolved->path->str);
    g_autofree char *folder = sbx_relative_dup_folder(target.relative);
    name->name =
        g_strconcat(sbx_relative_get_name(target.relative), resolved->has_slash ? "/" : "", NULL);
    name->folder = sbx_open_beneath(target.holds->root->fd, folder, O_PATH | O_DIRECTORY);
    return name->folder >= 0;
}

void sbx_host_name_clear(SbxHostName *name)
{
    sbx_fd_close(&name->folder);
    g_free(name->name);
}

int sbx_reach_admitted(const SbxResolved *resolved, SbxFileOutcome outcome)
{
    SbxTarget target = sbx_target_locate(resolved->path->str);
    const SbxWorkRoot *root = target.holds->root;
    if (!*target.relative && outcome != SBX_OUTCOME_DONE)
        return fcntl(root->fd, F_DUPFD_CLOEXEC, 0);
    return sbx_open_beneath(outcome == SBX_OUTCOME_DONE ? root->private_fd : root->fd,
                            target.relative, O_PATH);
}

gboolean sbx_broker_admit(const SbxFileChange *change, gboolean may_be_done,
                          SbxFileOutcome *outcome, int *result)
{
    *result = sbx_gate_admit(change, outcome);
    if (!*result && *outcome == SBX_OUTCOME_OWN)
        *result = SBX_LEAVE_TO_KERNEL;
    return !*result &&
           (*outcome == SBX_OUTCOME_GO_AHEAD || (may_be_done && *outcome == SBX_OUTCOME_DONE));
}

void sbx_broker_take_umask(SbxCaller *caller)
{
    int saved = errno;
    umask(caller ? sbx_caller_get_umask(caller) : 022);
    errno = saved;
}
