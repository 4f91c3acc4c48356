#include "programs/keeper/broker/caller.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

#include "base/fd.h"
#include "ipc/child.h"

enum {
    CALLERS_MAX = 61,
    PAGE_BYTES = 4096,
    FIRST_READ = 256,
    STATUS_MAX = 16384,
};

struct SbxCaller {
    pid_t thread;
    int folder; /* in /proc, or 0 */
    gboolean is_checked;
    guint umask_known_at;
    mode_t umask;
};

static SbxCaller callers[CALLERS_MAX];
static guint umask_changes = 1;

static void forget(SbxCaller *caller, pid_t thread)
{
    if (caller->folder > 0)
        close(caller->folder);
    *caller = (SbxCaller){thread};
}

SbxCaller *sbx_caller_get(pid_t thread)
{
    SbxCaller *caller = &callers[(guint)thread % CALLERS_MAX];
    if (caller->thread != thread)
        forget(caller, thread);
    caller->is_checked = FALSE;
    return caller;
}

/* The folder of a thread that has ended stays empty, even when another gets its id. */
static int get_folder(SbxCaller *caller)
{
    if (caller->folder > 0 && !caller->is_checked && faccessat(caller->folder, "stat", F_OK, 0) < 0)
        forget(caller, caller->thread);
    caller->is_checked = TRUE;
    if (caller->folder <= 0) {
        char path[32];
        (void)snprintf(path, sizeof path, "/proc/%d", caller->thread);
        caller->folder = open(path, O_PATH | O_CLOEXEC);
    }
    return caller->folder;
}

gboolean sbx_caller_read(const SbxCaller *caller, guint64 address, void *into, gsize size)
{
    struct iovec ours = {into, size};
    struct iovec theirs = {(void *)address, size};
    ssize_t done = size ? process_vm_readv(caller->thread, &ours, 1, &theirs, 1, 0) : 0;
    errno = EFAULT;
    return done == (ssize_t)size;
}

gboolean sbx_caller_read_text(const SbxCaller *caller, guint64 address, char *into, gsize size)
{
    for (gsize done = 0; done < size;) {
        gsize part = MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        part = done == 0 ? MIN(part, FIRST_READ) : part;
        if (!sbx_caller_read(caller, address + done, into + done, part))
            return FALSE;
        if (memchr(into + done, '\0', part))
            return TRUE;
        done += part;
    }
    errno = ENAMETOOLONG;
    return FALSE;
}

static const char *read_file(SbxCaller *caller, const char *name)
{
    static char text[STATUS_MAX];
    sbx_autofd int fd = openat(get_folder(caller), name, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(fd, text, sizeof text - 1);
    text[MAX(size, 0)] = '\0';
    return text;
}

/* A line of ids ends with the one in the innermost namespace. The kernel escapes the thread's name,
 * so that cannot pass for a line. */
static long find_last_number(const char *status, const char *key, int base)
{
    const char *line = strstr(status, key);
    const char *end = line ? strchrnul(line + 1, '\n') : NULL;
    const char *tab = line ? memrchr(line, '\t', (gsize)(end - line)) : NULL;
    return tab ? strtol(tab, NULL, base) : -1;
}

int sbx_caller_borrow(SbxCaller *caller, int fd)
{
    sbx_autofd int process = sbx_pidfd_open(caller->thread);
    if (process < 0)
        process =
            sbx_pidfd_open((pid_t)find_last_number(read_file(caller, "status"), "\nTgid:", 10));
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

static SbxFdLink name_fd(int fd)
{
    SbxFdLink name;
    (void)snprintf(name.path, sizeof name.path, fd == AT_FDCWD ? "cwd" : "fd/%d", fd);
    return name;
}

int sbx_caller_reach(SbxCaller *caller, int fd)
{
    int reached =
        caller->folder > 0 ? openat(caller->folder, name_fd(fd).path, O_PATH | O_CLOEXEC) : -1;
    caller->is_checked |= reached >= 0;
    if (reached < 0)
        reached = openat(get_folder(caller), name_fd(fd).path, O_PATH | O_CLOEXEC);
    if (reached >= 0 || fd == AT_FDCWD)
        return reached;
    /* A process that guards its memory, such as gpg, also shuts that folder. */
    sbx_autofd int borrowed = sbx_caller_borrow(caller, fd);
    return borrowed < 0 ? -1 : open(sbx_fd_link(borrowed).path, O_PATH | O_CLOEXEC);
}

mode_t sbx_caller_get_access(SbxCaller *caller, int fd)
{
    struct stat info;
    if ((caller->folder > 0 &&
         fstatat(caller->folder, name_fd(fd).path, &info, AT_SYMLINK_NOFOLLOW) == 0) ||
        fstatat(get_folder(caller), name_fd(fd).path, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return info.st_mode & (S_IRUSR | S_IWUSR);
    sbx_autofd int borrowed = sbx_caller_borrow(caller, fd);
    int flags = borrowed < 0 ? O_PATH : fcntl(borrowed, F_GETFL);
    return flags & O_PATH ? 0 : (flags & O_ACCMODE) == O_RDONLY ? S_IRUSR : S_IWUSR;
}

mode_t sbx_caller_get_umask(SbxCaller *caller)
{
    get_folder(caller);
    if (caller->umask_known_at != umask_changes)
        caller->umask = (mode_t)find_last_number(read_file(caller, "status"), "\nUmask:", 8) & 0777;
    caller->umask_known_at = umask_changes;
    return caller->umask;
}

void sbx_callers_forget_umasks(void)
{
    umask_changes++;
}

char *sbx_caller_dup_self(SbxCaller *caller, gboolean is_thread)
{
    const char *status = read_file(caller, "status");
    long process = find_last_number(status, "\nNStgid:", 10);
    return is_thread
               ? g_strdup_printf("%ld/task/%ld", process, find_last_number(status, "\nNSpid:", 10))
               : g_strdup_printf("%ld", process);
}

char *sbx_caller_dup_terminal(SbxCaller *caller)
{
    /* The state, the parent, the group and the session come between the name and the terminal. */
    const char *rest = strrchr(read_file(caller, "stat"), ')');
    g_auto(GStrv) fields = g_strsplit(rest ? rest : "", " ", 7);
    dev_t device = g_strv_length(fields) == 7 ? strtoul(fields[5], NULL, 10) : 0;
    return device ? g_strdup_printf("/dev/pts/%u", minor(device)) : NULL;
}
