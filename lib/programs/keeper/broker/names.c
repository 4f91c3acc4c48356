/* Making, linking, removing and renaming names. Where a path leads nowhere, the kernel is left to
 * say why. */
#include <stdio.h>

#include "base/fd.h"
#include "programs/keeper/broker/resolve.h"

/* For a name that has to be new. Returns TRUE if the gate is next, and otherwise sets the result.
 */
static gboolean resolve_new(const SbxCall *call, int folder, guint64 path, SbxResolved *resolved,
                            int *result)
{
    *result = SBX_LEAVE_TO_KERNEL;
    return sbx_resolve(call, folder, path, SBX_RESOLVE_NAME, resolved) == 0 && resolved->fd < 0 &&
           resolved->error_number == ENOENT;
}

static int make(const SbxCall *call, mode_t mode, const char *target)
{
    g_auto(SbxResolved) new = SBX_UNRESOLVED;
    g_auto(SbxHostName) host = SBX_NO_HOST_NAME;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = 0;
    if (!resolve_new(call, call->folder, call->path, &new, &result) ||
        (new.has_slash && !S_ISDIR(mode)))
        return result;
    mode_t mask = S_ISLNK(mode) ? 0 : sbx_caller_get_umask(call->caller);
    if (!sbx_broker_admit(&(SbxFileChange){SBX_OP_MAKE, mode & ~mask, 0, new.path->str, target},
                          FALSE, &outcome, &result))
        return result;
    if (!sbx_host_name_open(&host, &new))
        return errno;
    sbx_broker_take_umask(call->caller);
    result = S_ISDIR(mode)   ? mkdirat(host.folder, host.name, mode & ALLPERMS)
             : S_ISLNK(mode) ? symlinkat(target, host.folder, host.name)
                             : mknodat(host.folder, host.name, mode, 0);
    sbx_broker_take_umask(NULL);
    return result < 0 ? errno : 0;
}

int sbx_serve_mkdir(const SbxCall *call)
{
    return make(call, S_IFDIR | (call->values[0] & (ACCESSPERMS | S_ISVTX)), "");
}

/* As in the kernel, a folder that cannot be written is the first reason against a device. */
static int refuse_device(const SbxCall *call)
{
    g_auto(SbxResolved) new = SBX_UNRESOLVED;
    g_auto(SbxHostName) host = SBX_NO_HOST_NAME;
    int result = 0;
    if (!resolve_new(call, call->folder, call->path, &new, &result))
        return result;
    SbxTarget target = sbx_target_decide(new.path->str, SBX_USE_CHANGE);
    if (!sbx_target_is_writable(&target) || target.is_held)
        return target.is_held ? EOPNOTSUPP : SBX_LEAVE_TO_KERNEL;
    return sbx_host_name_open(&host, &new) && faccessat(host.folder, ".", W_OK, 0) == 0 ? EPERM
                                                                                        : errno;
}

int sbx_serve_mknod(const SbxCall *call)
{
    mode_t mode = (mode_t)call->values[0] & (S_IFMT | ALLPERMS);
    mode |= mode & S_IFMT ? 0 : S_IFREG;
    if (S_ISCHR(mode) || S_ISBLK(mode))
        return refuse_device(call);
    return S_ISREG(mode) || S_ISFIFO(mode) || S_ISSOCK(mode) ? make(call, mode, "")
                                                             : SBX_LEAVE_TO_KERNEL;
}

int sbx_serve_symlink(const SbxCall *call)
{
    char target[PATH_MAX];
    return sbx_caller_read_text(call->caller, call->values[0], target, sizeof target) && *target
               ? make(call, S_IFLNK | ACCESSPERMS, target)
               : SBX_LEAVE_TO_KERNEL;
}

int sbx_serve_link(const SbxCall *call)
{
    g_auto(SbxResolved) old = SBX_UNRESOLVED;
    g_auto(SbxResolved) new = SBX_UNRESOLVED;
    g_auto(SbxHostName) host = SBX_NO_HOST_NAME;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = SBX_LEAVE_TO_KERNEL;
    SbxResolveFlags how =
        (call->flags & AT_SYMLINK_FOLLOW ? SBX_RESOLVE_FOLLOW : SBX_RESOLVE_NO_FOLLOW) |
        (call->flags & AT_EMPTY_PATH ? SBX_RESOLVE_MAY_BE_EMPTY : 0);
    if (call->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH) ||
        sbx_resolve(call, call->folder, call->path, how, &old) || old.fd < 0 ||
        (old.has_slash && !S_ISDIR(old.info.st_mode)) ||
        !resolve_new(call, call->to_folder, call->to_path, &new, &result) || new.has_slash)
        return result;
    /* The kernel lets only a file that has never had a name get one from nothing. */
    gboolean is_nameless = old.info.st_nlink == 0;
    struct stat info;
    if (is_nameless && (fstat(old.fd, &info) < 0 || info.st_nlink > 0))
        return ENOENT;
    if (!sbx_broker_admit(
            &(SbxFileChange){SBX_OP_LINK, 0, 0, new.path->str, is_nameless ? "" : old.path->str},
            FALSE, &outcome, &result))
        return result;
    sbx_autofd int source = is_nameless ? g_steal_fd(&old.fd) : sbx_reach_admitted(&old, outcome);
    return source >= 0 && sbx_host_name_open(&host, &new) &&
                   linkat(AT_FDCWD, sbx_fd_link(source).path, host.folder, host.name,
                          AT_SYMLINK_FOLLOW) == 0
               ? 0
               : errno;
}

/* On a read-only mount, the kernel would complain of that before it looked for the name. */
static int report_absence(const SbxResolved *absent)
{
    return sbx_target_locate(absent->path->str).holds ? absent->error_number : SBX_LEAVE_TO_KERNEL;
}

int sbx_serve_unlink(const SbxCall *call)
{
    g_auto(SbxResolved) old = SBX_UNRESOLVED;
    g_auto(SbxHostName) host = SBX_NO_HOST_NAME;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = 0;
    if (call->flags & ~AT_REMOVEDIR ||
        sbx_resolve(call, call->folder, call->path, SBX_RESOLVE_NAME, &old) || old.is_dot)
        return SBX_LEAVE_TO_KERNEL;
    if (old.fd < 0)
        return report_absence(&old);
    SbxFileOperation operation = call->flags ? SBX_OP_REMOVE_FOLDER : SBX_OP_REMOVE;
    if (!sbx_broker_admit(&(SbxFileChange){operation, 0, 0, old.path->str, ""}, FALSE, &outcome,
                          &result))
        return result;
    return sbx_host_name_open(&host, &old) && unlinkat(host.folder, host.name, call->flags) == 0
               ? 0
               : errno;
}

int sbx_serve_rename(const SbxCall *call)
{
    g_auto(SbxResolved) old = SBX_UNRESOLVED;
    g_auto(SbxResolved) new = SBX_UNRESOLVED;
    g_auto(SbxHostName) from = SBX_NO_HOST_NAME;
    g_auto(SbxHostName) to = SBX_NO_HOST_NAME;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = 0;
    if (sbx_resolve(call, call->folder, call->path, SBX_RESOLVE_NAME, &old) ||
        sbx_resolve(call, call->to_folder, call->to_path, SBX_RESOLVE_NAME, &new) || old.is_dot ||
        new.is_dot)
        return SBX_LEAVE_TO_KERNEL;
    if (old.fd < 0)
        return report_absence(&old);
    if (!sbx_broker_admit(
            &(SbxFileChange){SBX_OP_RENAME, 0, (guint32)call->flags, old.path->str, new.path->str},
            FALSE, &outcome, &result))
        return result;
    return sbx_host_name_open(&from, &old) && sbx_host_name_open(&to, &new) &&
                   renameat2(from.folder, from.name, to.folder, to.name, (guint)call->flags) == 0
               ? 0
               : errno;
}
