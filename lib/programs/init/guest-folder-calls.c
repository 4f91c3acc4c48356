#include "programs/init/guest-folder-calls.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/error.h"
#include "base/fd.h"
#include "programs/init/guest-folders.h"
#include "programs/init/share.h"
#include "programs/init/trap.h"

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
/* These two calls exist only in their newer forms here. */
#define SYS_rmdir SYS_unlinkat
#define SYS_rename SYS_renameat2
#endif

enum {
    PASS = -1,
    /* A program that looks at the folder meanwhile has it mounted again. */
    REMOVAL_TRIES = 20,
    DEPTH_MAX = 128,
};

/* One of a call's paths. */
typedef struct {
    int base;
    char text[PATH_MAX];
    const char *name; /* its last part */
    int folder;
} Path;

static gboolean read_path(const struct seccomp_notif *call, int base, guint64 address, Path *path)
{
    struct iovec ours = {path->text, sizeof path->text - 1};
    struct iovec theirs = {(void *)address, sizeof path->text - 1};
    ssize_t size = process_vm_readv((pid_t)call->pid, &ours, 1, &theirs, 1, 0);
    path->text[MAX(size, 0)] = '\0';
    for (gsize end = strlen(path->text); end > 1 && path->text[end - 1] == '/';)
        path->text[--end] = '\0';
    const char *slash = strrchr(path->text, '/');
    path->base = base;
    path->name = slash ? slash + 1 : path->text;
    path->folder = -1;
    return sbx_guest_folder_has_name(path->name);
}

static gboolean open_folder(const struct seccomp_notif *call, Path *path)
{
    char whole[PATH_MAX + 64];
    int length = (int)(path->name - path->text);
    if (*path->text == '/' || path->base == AT_FDCWD)
        (void)snprintf(whole, sizeof whole, "/proc/%u/%s/%.*s", call->pid,
                       *path->text == '/' ? "root" : "cwd", length, path->text);
    else
        (void)snprintf(whole, sizeof whole, "/proc/%u/fd/%d/%.*s", call->pid, path->base, length,
                       path->text);
    path->folder = open(whole, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return path->folder >= 0;
}

/* Returns FALSE for a caller in a container, whose mounts are not ours to change. */
static gboolean act_as(const struct seccomp_notif *call)
{
    char path[64];
    struct stat theirs;
    struct stat ours;
    (void)snprintf(path, sizeof path, "/proc/%u/ns/mnt", call->pid);
    if (stat(path, &theirs) < 0 || stat("/proc/self/ns/mnt", &ours) < 0 ||
        theirs.st_ino != ours.st_ino || lstat(path, &theirs) < 0)
        return FALSE;
    setfsgid(theirs.st_gid);
    setfsuid(theirs.st_uid);
    return TRUE;
}

/* The folders on the disk are within root's reach only. */
static int remove_guest_folder(const Path *path)
{
    char target[PATH_MAX + 64];
    (void)snprintf(target, sizeof target, "/proc/self/fd/%d/%s", path->folder, path->name);
    for (guint tries = 0; tries < REMOVAL_TRIES; tries++) {
        uid_t caller = (uid_t)setfsuid(0);
        const char *on_disk = sbx_guest_folder_find(path->folder, path->name);
        gboolean is_gone = on_disk && rmdir(on_disk) == 0 && umount2(target, MNT_DETACH) == 0;
        int failure = on_disk ? errno : PASS;
        setfsuid(caller);
        if (!is_gone)
            return failure;
        if (unlinkat(path->folder, path->name, AT_REMOVEDIR) == 0)
            return 0;
        if (errno != EBUSY)
            break;
    }
    return errno;
}

static gboolean move_entries(int from, int to, guint depth);

static gboolean copy_file(int from, int to, const char *name)
{
    sbx_autofd int source = openat(from, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    sbx_autofd int copy = openat(to, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t size = source < 0 || copy < 0 ? -1 : 1;
    while (size > 0)
        size = sendfile(copy, source, NULL, G_MAXINT);
    return size == 0;
}

static gboolean copy_link(int from, int to, const char *name)
{
    static char target[PATH_MAX];
    ssize_t size = readlinkat(from, name, target, sizeof target - 1);
    target[MAX(size, 0)] = '\0';
    return size > 0 && symlinkat(target, to, name) == 0;
}

static gboolean move_folder(int from, const char *name, int to, const char *to_name, guint depth)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    sbx_autofd int source = openat(from, name, flags);
    sbx_autofd int copy =
        source < 0 || mkdirat(to, to_name, 0755) < 0 ? -1 : openat(to, to_name, flags);
    return copy >= 0 && move_entries(g_steal_fd(&source), copy, depth);
}

/* Each entry is removed only once its copy is whole. */
static gboolean move_entry(int from, int to, const char *name, guint depth)
{
    struct stat info;
    if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return FALSE;
    gboolean is_copied = S_ISDIR(info.st_mode)   ? move_folder(from, name, to, name, depth + 1)
                         : S_ISREG(info.st_mode) ? copy_file(from, to, name)
                         : S_ISLNK(info.st_mode) ? copy_link(from, to, name)
                                                 : mknodat(to, name, info.st_mode, 0) == 0;
    return is_copied &&
           (S_ISLNK(info.st_mode) || fchmodat(to, name, info.st_mode & ALLPERMS, 0) == 0) &&
           utimensat(to, name, (struct timespec[]){info.st_atim, info.st_mtim},
                     AT_SYMLINK_NOFOLLOW) == 0 &&
           unlinkat(from, name, S_ISDIR(info.st_mode) ? AT_REMOVEDIR : 0) == 0;
}

/* Takes `from`. */
static gboolean move_entries(int from, int to, guint depth)
{
    DIR *entries = fdopendir(from);
    if (!entries) {
        close(from);
        return FALSE;
    }
    int failure = depth > DEPTH_MAX ? ELOOP : 0;
    for (const struct dirent *entry = NULL; !failure && (entry = readdir(entries));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, "..") &&
            !move_entry(from, to, entry->d_name, depth))
            failure = errno;
    closedir(entries);
    errno = failure;
    return !failure;
}

/* Some tools, such as cargo, prepare a folder under another name and then rename it. */
static int rename_to_guest_folder(const Path *from, const Path *to, guint flags)
{
    struct stat info;
    if (flags & ~(guint)RENAME_NOREPLACE ||
        fstatat(from->folder, from->name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(info.st_mode) || !sbx_share_has_device(info.st_dev))
        return PASS;
    int failure = flags ? PASS : remove_guest_folder(to);
    if (failure > 0)
        return failure;
    return move_folder(from->folder, from->name, to->folder, to->name, 0) &&
                   unlinkat(from->folder, from->name, AT_REMOVEDIR) == 0
               ? 0
               : errno;
}

static int serve_rename(const struct seccomp_notif *call, Path *from, Path *to)
{
    const __u64 *args = call->data.args;
    gboolean has_bases = call->data.nr == SYS_renameat || call->data.nr == SYS_renameat2;
    gboolean may_leave =
        read_path(call, has_bases ? (int)args[0] : AT_FDCWD, args[has_bases], from);
    gboolean may_arrive =
        read_path(call, has_bases ? (int)args[2] : AT_FDCWD, args[has_bases ? 3 : 1], to);
    if (!(may_leave || may_arrive) || !open_folder(call, from) || !open_folder(call, to))
        return PASS;
    /* After EXDEV, mv copies the folder and removes it. */
    if (sbx_guest_folder_find(from->folder, from->name))
        return EXDEV;
    return sbx_guest_folder_belongs_at(to->folder, to->name) && act_as(call)
               ? rename_to_guest_folder(from, to,
                                        call->data.nr == SYS_renameat2 ? (guint)args[4] : 0)
               : PASS;
}

static int serve_rmdir(const struct seccomp_notif *call, Path *path)
{
    gboolean has_base = call->data.nr == SYS_unlinkat;
    int base = has_base ? (int)call->data.args[0] : AT_FDCWD;
    return read_path(call, base, call->data.args[has_base], path) && open_folder(call, path) &&
                   act_as(call)
               ? remove_guest_folder(path)
               : PASS;
}

static void serve(const struct seccomp_notif *call)
{
    static Path first;
    static Path second;
    first.folder = second.folder = -1;
    int result = call->data.nr == SYS_unlinkat || call->data.nr == SYS_rmdir
                     ? serve_rmdir(call, &first)
                     : serve_rename(call, &first, &second);
    if (first.folder >= 0) {
        setfsuid(0);
        setfsgid(0);
    }
    sbx_fd_close(&first.folder);
    sbx_fd_close(&second.folder);
    if (result == PASS)
        sbx_trap_pass(call->id);
    else
        sbx_trap_answer(call->id, result);
}

gboolean sbx_guest_folder_calls_trap(GError **error)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 0, 9),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_unlinkat, 0, 2),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, AT_REMOVEDIR, 4, 5),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rmdir, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rename, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_renameat, 1, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_renameat2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    return sbx_trap_start((struct sock_fprog){G_N_ELEMENTS(code), code}, serve) ||
           sbx_fail_errno(error, "cannot watch over the guest folders");
}
