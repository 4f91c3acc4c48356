/* The calls that change a file's attributes or size, and the one that asks whether they could. */
#include <linux/limits.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

#include "base/fd.h"
#include "programs/keeper/broker/resolve.h"

enum {
    KNOWN_FLAGS = AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH
};

/* Returns FALSE if the kernel is to make the call. It can through a descriptor that the broker has
 * opened for writing, whose file is in the history already. */
static gboolean resolve_file(const SbxCall *call, SbxResolved *file)
{
    SbxResolveFlags how =
        (call->flags & AT_SYMLINK_NOFOLLOW ? SBX_RESOLVE_NO_FOLLOW : SBX_RESOLVE_FOLLOW) |
        (call->flags & AT_EMPTY_PATH ? SBX_RESOLVE_MAY_BE_EMPTY : 0);
    if (call->path
            ? sbx_resolve(call, call->folder, call->path, how, file) != 0
            : call->folder < 0 || sbx_caller_get_access(call->caller, call->folder) != S_IRUSR ||
                  sbx_resolve_text(call->caller, call->folder, "", SBX_RESOLVE_MAY_BE_EMPTY,
                                   file) != 0)
        return FALSE;
    if (file->fd < 0 || (file->has_slash && !S_ISDIR(file->info.st_mode)))
        return FALSE;
    return !file->is_writable_already ||
           (file->info.st_nlink > 0 && sbx_target_locate(file->path->str).holds);
}

/* Returns the file to change, opened with O_PATH, or else sets the call's result. */
static int admit(const SbxCall *call, SbxFileOperation operation, mode_t mode, int *result)
{
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    *result = SBX_LEAVE_TO_KERNEL;
    if (call->flags & ~KNOWN_FLAGS || !resolve_file(call, &file) ||
        (operation == SBX_OP_WRITE && !S_ISREG(file.info.st_mode)))
        return -1;
    /* It has no name any more, and another file may have the one that it had. */
    if (file.info.st_nlink == 0 && sbx_target_locate(file.path->str).holds) {
        *result = operation == SBX_OP_WRITE ? ENOENT : 0;
        return -1;
    }
    if (!sbx_broker_admit(&(SbxFileChange){operation, mode, 0, file.path->str, ""}, TRUE, &outcome,
                          result))
        return -1;
    int fd = sbx_reach_admitted(&file, outcome);
    *result = errno;
    return fd;
}

static int as_result(int returned)
{
    return returned < 0 ? errno : 0;
}

int sbx_serve_access(const SbxCall *call)
{
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    if (!call->path || call->flags & ~(KNOWN_FLAGS | AT_EACCESS) || !resolve_file(call, &file))
        return SBX_LEAVE_TO_KERNEL;
    SbxTarget target = sbx_target_decide(
        file.path->str, SBX_USE_CHANGE | (S_ISDIR(file.info.st_mode) ? SBX_USE_FOLDER : 0));
    if (!sbx_target_is_writable(&target))
        return SBX_LEAVE_TO_KERNEL;
    gboolean is_private =
        target.is_held && sbx_holds_look(target.holds, target.relative, NULL) == SBX_PRIVATE_FILE;
    sbx_autofd int fd =
        sbx_reach_admitted(&file, is_private ? SBX_OUTCOME_DONE : SBX_OUTCOME_GO_AHEAD);
    return fd < 0 ? errno : as_result(access(sbx_fd_link(fd).path, (int)call->values[0]));
}

int sbx_serve_truncate(const SbxCall *call)
{
    int result = 0;
    sbx_autofd int fd = admit(call, SBX_OP_WRITE, 0, &result);
    return fd < 0 ? result : as_result(truncate(sbx_fd_link(fd).path, (off_t)call->values[0]));
}

int sbx_serve_chmod(const SbxCall *call)
{
    int result = 0;
    struct stat info;
    mode_t mode = (mode_t)call->values[0] & ALLPERMS & ~(mode_t)S_ISUID;
    sbx_autofd int fd = admit(call, SBX_OP_SET_MODE, mode, &result);
    if (fd >= 0 && fstat(fd, &info) == 0 && S_ISLNK(info.st_mode))
        return EOPNOTSUPP;
    return fd < 0 ? result : as_result(chmod(sbx_fd_link(fd).path, mode));
}

int sbx_serve_chown(const SbxCall *call)
{
    uid_t user = (uid_t)call->values[0];
    gid_t group = (gid_t)call->values[1];
    int result = 0;
    sbx_autofd int fd = admit(call, SBX_OP_SET_ATTRIBUTES, 0, &result);
    /* The sandbox knows no other ids. */
    if (fd >= 0 &&
        ((user != (uid_t)-1 && user != getuid()) || (group != (gid_t)-1 && group != getgid())))
        return EINVAL;
    return fd < 0 ? result : as_result(fchownat(fd, "", user, group, AT_EMPTY_PATH));
}

static int set_times(const SbxCall *call, const struct timespec *times)
{
    int result = 0;
    sbx_autofd int fd = admit(call, SBX_OP_SET_TIMES, 0, &result);
    return fd < 0 ? result
                  : as_result(utimensat(AT_FDCWD, sbx_fd_link(fd).path,
                                        call->values[0] ? times : NULL, 0));
}

static gboolean read_times(const SbxCall *call, void *times, gsize size)
{
    return !call->values[0] || sbx_caller_read(call->caller, call->values[0], times, size);
}

int sbx_serve_utimensat(const SbxCall *call)
{
    struct timespec times[2];
    /* Unpacking does this for every file, so it is spared the reading. */
    if (!call->path && sbx_caller_get_access(call->caller, call->folder) != S_IRUSR)
        return SBX_LEAVE_TO_KERNEL;
    return read_times(call, times, sizeof times) ? set_times(call, times) : EFAULT;
}

int sbx_serve_utimes(const SbxCall *call)
{
    struct timeval given[2] = {{0}};
    struct timespec times[2];
    if (!read_times(call, given, sizeof given))
        return EFAULT;
    for (gsize i = 0; i < G_N_ELEMENTS(times); i++) {
        if (given[i].tv_usec < 0 || given[i].tv_usec >= G_USEC_PER_SEC)
            return EINVAL;
        TIMEVAL_TO_TIMESPEC(&given[i], &times[i]);
    }
    return set_times(call, times);
}

int sbx_serve_utime(const SbxCall *call)
{
    struct utimbuf given = {0};
    return read_times(call, &given, sizeof given)
               ? set_times(call, (struct timespec[]){{given.actime, 0}, {given.modtime, 0}})
               : EFAULT;
}

int sbx_serve_setxattr(const SbxCall *call)
{
    static char value[XATTR_SIZE_MAX];
    char name[XATTR_NAME_MAX + 1];
    gsize size = call->values[2];
    if (size > sizeof value ||
        !sbx_caller_read_text(call->caller, call->values[0], name, sizeof name) ||
        !sbx_caller_read(call->caller, call->values[1], value, size))
        return SBX_LEAVE_TO_KERNEL;
    int result = 0;
    sbx_autofd int fd = admit(call, SBX_OP_SET_ATTRIBUTES, 0, &result);
    return fd < 0
               ? result
               : as_result(setxattr(sbx_fd_link(fd).path, name, value, size, (int)call->values[3]));
}

int sbx_serve_removexattr(const SbxCall *call)
{
    char name[XATTR_NAME_MAX + 1];
    if (!sbx_caller_read_text(call->caller, call->values[0], name, sizeof name))
        return SBX_LEAVE_TO_KERNEL;
    int result = 0;
    sbx_autofd int fd = admit(call, SBX_OP_SET_ATTRIBUTES, 0, &result);
    return fd < 0 ? result : as_result(removexattr(sbx_fd_link(fd).path, name));
}
