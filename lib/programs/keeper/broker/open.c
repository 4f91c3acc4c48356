/* Opening a file. For reading, the broker is asked only under a rule that hides by name. It then
 * opens every such file itself, since no read-only mount would stop a caller that changes its path.
 */
#include <sys/statvfs.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "base/file.h"
#include "ipc/git-thread.h"
#include "programs/keeper/broker/resolve.h"
#include "programs/keeper/release/lockers.h"

enum {
    TRIES_MAX = 3,
    LEASE_PATIENCE_MS = 1000,
    /* These have done their work by the time that a descriptor's link is opened. */
    OF_LOOKUP = O_CREAT | O_EXCL | O_NOFOLLOW,
    TTY_MAJOR = 5,
};

typedef struct {
    guint64 id;
    int fd;
    int flags;
} PipeOpening;

static int hand_over(const SbxCall *call, int taken)
{
    sbx_autofd int fd = taken;
    return sbx_call_answer_with(call->id, fd, (call->flags & O_CLOEXEC) != 0);
}

/* It must not wait for long, as it would for a program of the host's that has a lease on the file.
 */
static int reopen(int path_fd, int flags)
{
    for (int waited_ms = 0; path_fd >= 0; waited_ms++) {
        int fd = open(sbx_fd_link(path_fd).path,
                      (flags & ~OF_LOOKUP) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd >= 0 && !(flags & O_NONBLOCK))
            fcntl(fd, F_SETFL, flags);
        if (fd >= 0 || errno != EWOULDBLOCK || waited_ms == LEASE_PATIENCE_MS)
            return fd;
        poll(NULL, 0, 1);
    }
    return -1;
}

static void open_pipe(void *data)
{
    g_autofree PipeOpening *opening = data;
    sbx_autofd int path_fd = opening->fd;
    sbx_autofd int fd = open(sbx_fd_link(path_fd).path, (opening->flags & ~OF_LOOKUP) | O_CLOEXEC);
    sbx_call_answer(opening->id,
                    sbx_call_answer_with(opening->id, fd, (opening->flags & O_CLOEXEC) != 0));
}

/* A named pipe waits for its other end. */
static int open_as_it_is(const SbxCall *call, SbxResolved *file)
{
    if (!S_ISFIFO(file->info.st_mode) || call->flags & O_NONBLOCK)
        return hand_over(call, reopen(file->fd, call->flags));
    g_autofree PipeOpening *opening =
        g_memdup2(&(PipeOpening){call->id, file->fd, call->flags}, sizeof(PipeOpening));
    if (!sbx_call_run_in_thread(open_pipe, opening))
        return EAGAIN;
    g_steal_pointer(&opening);
    g_steal_fd(&file->fd);
    return SBX_ANSWERED;
}

static int open_terminal(const SbxCall *call)
{
    g_autofree char *path = sbx_caller_dup_terminal(call->caller);
    sbx_autofd int fd = path ? sbx_open_beneath(keeper.jail_root, path + 1, O_PATH) : -1;
    return fd < 0 ? ENXIO : hand_over(call, reopen(fd, call->flags));
}

/* The folder may be the empty one that is mounted there. */
static int read_hidden(const SbxCall *call, const SbxResolved *file, const SbxFileVerdict *verdict)
{
    if (verdict->mark->kind == SBX_MARK_MASK) {
        g_autoptr(GMappedFile) copy = g_mapped_file_new(verdict->mark->label, FALSE, NULL);
        sbx_autofd int fd = copy ? sbx_fd_from_data(g_mapped_file_get_contents(copy),
                                                    g_mapped_file_get_length(copy), NULL)
                                 : -1;
        return fd < 0 ? EACCES : hand_over(call, reopen(fd, call->flags));
    }
    if (verdict->is_within_hidden && !verdict->has_openings)
        return ENOENT;
    if (S_ISDIR(file->info.st_mode)) {
        g_autoptr(GArray) entries = sbx_list_beneath(file->fd, "", FALSE);
        return verdict->has_openings || (entries && entries->len == 0)
                   ? hand_over(call, reopen(file->fd, call->flags))
                   : EACCES;
    }
    sbx_autofd int empty = verdict->is_quiet ? sbx_fd_from_data("", 0, NULL) : -1;
    return empty < 0 ? EACCES : hand_over(call, reopen(empty, call->flags));
}

static int read_file(const SbxCall *call, SbxResolved *file)
{
    mode_t mode = file->info.st_mode;
    if (file->fd < 0)
        return file->error_number;
    if (call->flags & O_CREAT && (call->flags & O_EXCL || S_ISDIR(mode)))
        return call->flags & O_EXCL ? EEXIST : EISDIR;
    SbxFileVerdict verdict = sbx_target_decide(file->path->str, SBX_USE_READ).verdict;
    if (verdict.effect == SBX_FILE_HIDE && !file->is_writable_already)
        return read_hidden(call, file, &verdict);
    if (!S_ISDIR(mode) && (file->has_slash || call->flags & O_DIRECTORY))
        return ENOTDIR;
    if (S_ISCHR(mode) && file->info.st_rdev == makedev(TTY_MAJOR, 0))
        return open_terminal(call);
    return open_as_it_is(call, file);
}

static int open_new(const SbxCall *call, int folder, const char *name, int flags)
{
    sbx_broker_take_umask(call->caller);
    int fd = openat(folder, name, flags | O_CLOEXEC,
                    (mode_t)call->values[0] & ALLPERMS & ~(mode_t)S_ISUID);
    sbx_broker_take_umask(NULL);
    return hand_over(call, fd);
}

/* A new file can be written through its first descriptor, whatever its mode. */
static int open_new_private(const SbxCall *call, const SbxResolved *file)
{
    SbxTarget target = sbx_target_locate(file->path->str);
    g_auto(SbxPlace) place = SBX_NO_PLACE;
    if (!sbx_place_open(&place, target.holds->root->private_fd, target.relative, FALSE))
        return errno;
    sbx_place_lend(&place, S_IRUSR | S_IWUSR);
    int fd = openat(place.folder, place.name, (call->flags & ~OF_LOOKUP) | O_NOFOLLOW | O_CLOEXEC);
    sbx_place_close(&place);
    return hand_over(call, fd);
}

static int create(const SbxCall *call, const SbxResolved *file, gboolean must_serve)
{
    g_auto(SbxHostName) host = SBX_NO_HOST_NAME;
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = 0;
    mode_t mode = (mode_t)call->values[0] & ACCESSPERMS & ~sbx_caller_get_umask(call->caller);
    const SbxFileChange change = {SBX_OP_MAKE, S_IFREG | mode, 0, file->path->str, ""};
    if (file->has_slash)
        return EISDIR;
    if (sbx_file_change_takes_lock(&change))
        sbx_lockers_add(call->thread);
    if (!sbx_broker_admit(&change, TRUE, &outcome, &result))
        return must_serve && result == SBX_LEAVE_TO_KERNEL
                   ? open_new(call, file->folder, sbx_relative_get_name(file->path->str),
                              call->flags | O_EXCL)
                   : result;
    if (outcome == SBX_OUTCOME_DONE)
        return open_new_private(call, file);
    return sbx_host_name_open(&host, file)
               ? open_new(call, host.folder, host.name, call->flags | O_EXCL)
               : errno;
}

static int create_nameless(const SbxCall *call, const SbxResolved *folder)
{
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = SBX_LEAVE_TO_KERNEL;
    g_autofree char *path = sbx_path_join(folder->path->str, "nameless");
    if (!S_ISDIR(folder->info.st_mode) ||
        !sbx_broker_admit(&(SbxFileChange){SBX_OP_MAKE_NAMELESS, 0, 0, path, ""}, FALSE, &outcome,
                          &result))
        return result;
    sbx_autofd int fd = sbx_reach_admitted(folder, outcome);
    return fd < 0 ? errno : open_new(call, fd, ".", call->flags);
}

static int write_file(const SbxCall *call, SbxResolved *file, gboolean is_scratch)
{
    SbxFileOutcome outcome = SBX_OUTCOME_OWN;
    int result = SBX_LEAVE_TO_KERNEL;
    struct stat info;
    gboolean is_pipe = S_ISFIFO(file->info.st_mode);
    if (!(is_pipe || S_ISREG(file->info.st_mode)) || file->has_slash || call->flags & O_DIRECTORY ||
        (call->flags & O_CREAT && call->flags & O_EXCL))
        return result;
    if (is_scratch)
        return open_as_it_is(call, file);
    /* A write to a pipe changes no file, and Landlock refuses all that are not opened here. */
    if (is_pipe) {
        SbxTarget target = sbx_target_decide(file->path->str, SBX_USE_CHANGE);
        return sbx_target_is_writable(&target) ? open_as_it_is(call, file) : result;
    }
    if (file->info.st_nlink == 0 ||
        (file->is_writable_already && !sbx_target_locate(file->path->str).holds) ||
        !sbx_broker_admit(&(SbxFileChange){SBX_OP_WRITE, 0, 0, file->path->str, ""}, TRUE, &outcome,
                          &result))
        return result;
    sbx_autofd int fd = sbx_reach_admitted(file, outcome);
    if (fd < 0 || fstat(fd, &info) < 0)
        return errno;
    return S_ISREG(info.st_mode) ? hand_over(call, reopen(fd, call->flags)) : ENOENT;
}

/* All that the host has in such a folder is on a read-only mount. */
static gboolean is_in_scratch(const SbxResolved *file)
{
    struct statvfs system;
    for (char **folder = keeper.scratch; *folder; folder++)
        if (sbx_path_is_within(file->path->str, *folder))
            return fstatvfs(file->fd < 0 ? file->folder : file->fd, &system) == 0 &&
                   !(system.f_flag & ST_RDONLY) &&
                   sbx_target_decide(file->path->str, SBX_USE_READ).verdict.effect == SBX_FILE_OWN;
    return FALSE;
}

static int open_once(const SbxCall *call, gboolean *has_raced)
{
    int flags = call->flags;
    gboolean writes = (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    gboolean must_serve =
        keeper.flags & SBX_KEEPER_BROKERS_READS && (flags & O_ACCMODE) == O_RDONLY;
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    int failure = sbx_resolve(call, call->folder, call->path,
                              flags & O_CREAT && flags & O_EXCL ? SBX_RESOLVE_NAME
                              : flags & O_NOFOLLOW              ? SBX_RESOLVE_NO_FOLLOW
                                                                : SBX_RESOLVE_FOLLOW,
                              &file);
    if (failure)
        return must_serve ? failure : SBX_LEAVE_TO_KERNEL;
    gboolean is_scratch = is_in_scratch(&file);
    if ((flags & O_TMPFILE) == O_TMPFILE)
        return (flags & O_ACCMODE) == O_RDONLY ? EINVAL
               : is_scratch && file.fd >= 0    ? open_new(call, file.fd, ".", flags)
                                               : create_nameless(call, &file);
    gboolean creates = file.fd < 0 && file.error_number == ENOENT && flags & O_CREAT;
    int result = creates  ? create(call, &file, must_serve || is_scratch)
                 : writes ? write_file(call, &file, is_scratch)
                          : SBX_LEAVE_TO_KERNEL;
    *has_raced = flags & O_CREAT && !(flags & O_EXCL) && result == (creates ? EEXIST : ENOENT);
    return must_serve && result == SBX_LEAVE_TO_KERNEL ? read_file(call, &file) : result;
}

int sbx_serve_open(const SbxCall *call)
{
    /* Such a descriptor gives no access, and opening its link comes here again. */
    int result = SBX_LEAVE_TO_KERNEL;
    gboolean has_raced = !(call->flags & O_PATH);
    for (guint i = 0; has_raced && i < TRIES_MAX; i++) {
        has_raced = FALSE;
        result = open_once(call, &has_raced);
    }
    return result;
}

/* The caller may have written the program just now. It is served only after the broker has closed
 * its own copy of that descriptor, so it does not get ETXTBSY. */
int sbx_serve_exec(const SbxCall *call)
{
    g_auto(SbxResolved) file = SBX_UNRESOLVED;
    return keeper.flags & SBX_KEEPER_BROKERS_READS &&
                   sbx_resolve(call, call->folder, call->path,
                               SBX_RESOLVE_FOLLOW | SBX_RESOLVE_MAY_BE_EMPTY, &file) == 0 &&
                   file.fd >= 0 &&
                   sbx_target_decide(file.path->str, SBX_USE_READ).verdict.effect == SBX_FILE_HIDE
               ? EACCES
               : SBX_LEAVE_TO_KERNEL;
}
